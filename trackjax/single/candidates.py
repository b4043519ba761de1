"""The places where the target may be in a frame, and the evidence for each."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from trackjax.branching import when
from trackjax.frame import Frame
from trackjax.gated.vggm import Params
from trackjax.geometry.boxes import Box
from trackjax.single import search
from trackjax.single.distractors import affinity, explained
from trackjax.single.features import pixel_step
from trackjax.single.motion import predict
from trackjax.single.patches import Example, cut, describe, no_example
from trackjax.single.peaks import highest_cell
from trackjax.single.settings import Hparams, Spec
from trackjax.single.state import State
from trackjax.single.template import match_widely

# Steps whose multiples, modulo 1, cover a square evenly: the R2 sequence.
_EVEN_COVER = (0.7548777, 0.5698403)
_SURE_REACH = 1.3  # target sizes from its centre, within which one search region sees a target
_EAGER_FRAMES = 6  # a lost target is sought elsewhere in so many frames, and then in every other
_NEAR_SHARE = 0.25  # of the reach, within which spots are searched without the template
_OVERHANG = 0.2  # how far beyond the frame a peak may lie, in boxes


class Candidates(NamedTuple):
    """The location head's peaks in one search region. Centres are in the image's pixels."""

    centres: Float[Array, "peaks 2"]
    scores: Float[Array, " peaks"]
    """The higher of the location head's and the long-term filters'."""
    long_term_scores: Float[Array, " peaks"]
    evidence: Float[Array, " peaks"]
    """The scores, less what a jump costs and what a distractor explains."""
    merits: Float[Array, " peaks"]
    """The same from a weighted mean of the two scores. The highest is taken for the target."""
    example: Example


def find_candidates(
    spec: Spec, hparams: Hparams, weights: Params, state: State, frame: Frame
) -> Candidates:
    """Those round the expected box, unless they are weak and a distant region has a strong one."""
    expected, lost = predict(state.motion, state.box), state.frames_lost
    distance = jnp.abs(expected - state.last_found)[:2].max() + _reach(hparams, state)
    may_be_far = distance > _SURE_REACH * jnp.sqrt(state.last_found[2:].prod())
    looks_further = may_be_far & ((lost < _EAGER_FRAMES) | (lost % 2 == 0)) & spec.recover

    def attempt(turn: Array, kept: Candidates) -> Candidates:
        first = turn == 0

        def keep_better() -> Candidates:
            box = when(~first, lambda: distant_region(hparams, state, frame), expected)
            new = _search_round(spec, hparams, weights, state, frame, box)
            better = first | (new.evidence.max() > hparams.regain_score)
            return jax.tree.map(lambda *both: jnp.where(better, *both), new, kept)

        missing = kept.evidence.max() < hparams.learn_score
        return when(first | (missing & looks_further), keep_better, kept)

    # The two attempts are a loop, so that the network is compiled once.
    zeros = jnp.zeros(search.peak_count(spec))
    nothing = Candidates(jnp.stack([zeros, zeros], 1), zeros, zeros, zeros, zeros, no_example(spec))
    return jax.lax.fori_loop(0, 2, attempt, nothing)


def distant_region(hparams: Hparams, state: State, frame: Frame) -> Box:
    """The box round which to seek a target that is not where it was expected.

    In time, spots cover a widening square round where it was last found. The early spots, and then
    every other one, move to the template's best match near them. The rest see less, and so keep to
    a smaller square.
    """
    lost, centre, size = state.frames_lost, state.last_found[:2], state.last_found[2:]
    turn = jnp.minimum(lost, _EAGER_FRAMES) + lost // 2
    by_template = (lost < _EAGER_FRAMES) | (turn % 2 == 0)
    reach = _reach(hparams, state) * jnp.where(by_template, 1, _NEAR_SHARE)
    low, high = jnp.maximum(centre - reach, 0), jnp.minimum(centre + reach, state.frame_size)
    spot = low + (high - low) * ((0.5 + turn * jnp.array(_EVEN_COVER)) % 1)

    likenesses, lines = match_widely(state.template, frame, jnp.concatenate([spot, size]))
    allowed = (lines >= low[:, None]) & (lines <= high[:, None])
    expected = predict(state.motion, state.box)[:2, None]
    searched = jnp.abs(lines - expected) < jnp.sqrt(size.prod())
    wanted = jnp.outer(allowed[1], allowed[0]) & ~jnp.outer(searched[1], searched[0])
    row, column = highest_cell(jnp.where(wanted, likenesses, -jnp.inf))
    match = jnp.stack([lines[0, column], lines[1, row]])
    return jnp.concatenate([jnp.where(by_template & wanted.any(), match, spot), size])


def claim_sigma(hparams: Hparams, state: State) -> Float[Array, "2"]:
    """The error allowed in a predicted centre. It is halfway from the box's shape to round."""
    size = state.box[2:]
    unit = jnp.sqrt(size * jnp.sqrt(size.prod()))
    return jnp.hypot(hparams.claim_sigma * unit, hparams.sigma_weight * state.motion.sigma)


def _search_round(
    spec: Spec, hparams: Hparams, weights: Params, state: State, frame: Frame, box: Box
) -> Candidates:
    """Runs the network round a box of the image."""
    centre, scale = box[:2], pixel_step(hparams, box)
    patch = cut(frame, centre, scale, spec.patch_size)
    pyramid = describe(spec, hparams, weights, patch[None], state.histograms())
    size, filters = box[2:] / scale, [state.location.filters, state.long_term]
    places, (recent, long_term) = search.locate(spec, hparams, filters, pyramid, size)
    centres, length = centre + places * scale, jnp.sqrt(size.prod())

    # Beyond the frame the patch shows only the streaks of its repeated border.
    beyond = jnp.abs(centres - state.frame_size / 2) - state.frame_size / 2
    in_frame = (beyond < _OVERHANG * box[2:]).all(1)
    recent, long_term = jnp.where(in_frame, recent, -1), jnp.where(in_frame, long_term, -1)

    window = affinity(places, jnp.zeros(2), hparams.window_sigma * length)
    expected = predict(state.motion, state.box)[:2]
    taken = explained(state.distractors, centres, expected, claim_sigma(hparams, state))
    costs = _jump_costs(hparams, state, centres, length * scale) + hparams.distractor_weight * taken
    scores = jnp.maximum(recent, long_term)
    mean = recent + hparams.long_term_weight * (long_term - recent)
    return Candidates(
        centres=centres,
        scores=scores,
        long_term_scores=long_term,
        evidence=scores * window - costs,
        merits=mean * window - costs,
        example=Example(pyramid, patch, jnp.concatenate([centre, scale])),
    )


def _jump_costs(hparams: Hparams, state: State, centres: Array, unit: Array) -> Array:
    """A peak off the target's path is more likely a neighbour. `unit` is the target's size."""
    motion, expected = state.motion, predict(state.motion, state.box)[:2]
    sigma = jnp.hypot(hparams.jump_sigma * unit, hparams.sigma_weight * motion.sigma)
    sigma *= jnp.sqrt(1 + motion.coasted)
    kept_course = affinity(centres, expected, sigma)
    stopped = affinity(centres, expected - motion.velocity, sigma)
    kept_in_frame = affinity(centres, state.last_found[:2], sigma)
    on_path = jnp.maximum(kept_course, hparams.halt_share * jnp.maximum(stopped, kept_in_frame))
    # A path that has led to something unfamiliar may well be another object's.
    belief = jnp.where(state.frames_lost > 0, 1, (1 + state.last_full_search.familiarity) / 2)
    return hparams.jump_cost * belief * (1 - on_path)


def _reach(hparams: Hparams, state: State) -> Float[Array, ""]:
    """How far the target may be from where it was last found, in the image's pixels."""
    speed = hparams.widening * jnp.sqrt(state.last_found[2:].prod())
    speed += hparams.frame_widening * state.frame_size.max() + 2 * state.motion.sigma
    return speed * (state.frames_lost + 1)
