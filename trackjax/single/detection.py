"""The two ways of seeking the target in a frame: a fast search, and a full one."""

from typing import NamedTuple

import jax.numpy as jnp

from trackjax.branching import when
from trackjax.frame import Frame
from trackjax.gated.vggm import Params
from trackjax.geometry.boxes import Box
from trackjax.single import distractors
from trackjax.single.candidates import claim_sigma, find_candidates
from trackjax.single.fitting import fit_extent, resized
from trackjax.single.motion import predict
from trackjax.single.patches import Example
from trackjax.single.settings import Hparams, Spec
from trackjax.single.state import Detection, State
from trackjax.single.template import match_nearby

_LONG_TERM_SHARE = 0.9  # of the usual score, which the long-term filters give an unchanged target
_TINY = 1e-3


class Search(NamedTuple):
    """All that a full search made of one frame."""

    seen: Detection
    example: Example
    distractors: distractors.Distractors


def fast_search(spec: Spec, hparams: Hparams, state: State, frame: Frame) -> Detection:
    """Matches the template where the target is expected. It is reliable if little has changed."""
    box, likeness = match_nearby(state.template, frame, predict(state.motion, state.box))
    size = resized(hparams, state.box[2:], box[2:]) if spec.refine else state.box[2:]
    box, reliable = box.at[2:].set(size), likeness > hparams.fast_search_likeness
    return state.last_full_search._replace(box=box, reliable=reliable, gain=jnp.float32(1))


def full_search(
    spec: Spec, hparams: Hparams, weights: Params, state: State, frame: Frame
) -> Search:
    """Runs the network, and takes the best of its peaks for the target and others for distractors.

    `state` is what `tracker.enter_frame` gave for this frame.
    """
    candidates = find_candidates(spec, hparams, weights, state, frame)
    best, example = candidates.merits.argmax(), candidates.example
    score, evidence = jnp.maximum(candidates.scores[best], 0), candidates.evidence[best]
    long_term_score, expected = candidates.long_term_scores[best], predict(state.motion, state.box)
    peak = example.to_patch(expected.at[:2].set(candidates.centres[best]))

    # A sudden fall of the score is an occlusion, and a slow one is a change of appearance.
    clarity = score / jnp.maximum(state.usual_score, _TINY)
    needed = jnp.where(state.frames_lost > 0, hparams.regain_score, hparams.found_score)
    found = (evidence > needed) & (clarity > hparams.found_clarity)
    reliable = found & (evidence > hparams.learn_score) & (clarity > hparams.learn_clarity)
    moves = found | (evidence > hparams.hunch_score) | (not spec.recover)

    gain = moves * jnp.clip(clarity, 0, 1) ** 2
    box = jnp.where(moves, example.to_image(peak), expected)
    if reference := state.reference:

        def fit() -> Box:
            fitted, _ = fit_extent(hparams, weights, reference, example.pyramid, peak)
            return example.to_image(fitted)

        box = when(moves, fit, box)
    usual = jnp.maximum(_LONG_TERM_SHARE * jnp.maximum(state.usual_score, score), _TINY)
    seen = Detection(
        box=box,
        score=score,
        found=found,
        reliable=reliable,
        gain=gain,
        familiarity=jnp.clip(long_term_score / usual, 0, 1),
    )

    others = distractors.update(
        hparams,
        state.distractors,
        candidates.centres,
        candidates.scores.at[best].set(jnp.where(moves, 0, score)),
        claim_sigma(hparams, state),
        jnp.maximum(frame.index - state.last_full_index, 1),
        target_score=jnp.where(found, long_term_score + hparams.distractor_margin, 0),
    )
    return Search(seen, example, others)
