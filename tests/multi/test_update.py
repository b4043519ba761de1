"""The filter, the competition and the life cycle, on evidence that is drawn to order."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import linear_sum_assignment

from trackjax.columns import BOX
from trackjax.io.runs.results import upright
from trackjax.multi import update
from trackjax.multi.evidence import given
from trackjax.multi.evidence.record import Evidence
from trackjax.multi.settings import Hparams, Spec
from trackjax.multi.subtrackers import bodies, competition, life_cycle, subtracker

pytestmark = pytest.mark.xdist_group("update")

SPEC = Spec(slots=6, sharers=4, divisions=True, upright=True)
SHAPE = (64, 128)
step = jax.jit(functools.partial(update.update, SPEC))


def thing(x, y=32, score=0.8, half=(8, 4), grey=60, label=None):
    """An ellipse. Those with the same `label` are detected as one."""
    return x, y, score, half, grey, label


def draw(things, usable=True, motion=(0, 0)):
    image, labels, scores = np.full((*SHAPE, 3), 200, np.uint8), np.zeros(SHAPE, int), {}
    rows, columns = np.indices(SHAPE) + 0.5
    for index, (x, y, score, half, grey, label) in enumerate(things, 1):
        inside = ((columns - x) / half[0]) ** 2 + ((rows - y) / half[1]) ** 2 < 1
        image[inside], labels[inside], scores[label or index] = grey, label or index, score
    labels, found, _ = given.from_labels(labels, SHAPE, 8)
    found.score[: len(scores)] = list(scores.values())
    moved = np.float32(np.c_[np.eye(2), motion])
    return Evidence(image, np.float32(labels > 0), np.int32(labels), found, moved, np.bool_(usable))


def run(frames, population=None, **changes):
    hparams, outputs = Hparams()._replace(**changes), []
    population = population or update.init(SPEC, hparams)
    for frame in frames:
        evidence = frame if isinstance(frame, Evidence) else draw(frame)
        population, output = step(hparams, population, evidence)
        outputs.append(output)
    return jax.tree.map(lambda *leaves: np.stack(leaves), *outputs)


def identities(outputs, frame):
    """From left to right."""
    seen = outputs.seen[frame]
    return outputs.identity[frame][seen][outputs.box[frame][seen, 0].argsort()].tolist()


def test_the_filter_is_the_textbook_kalman_filter():
    hparams = Hparams(gate=1000.0)
    start = update.init(SPEC, hparams, [[10, 20, 16, 8]]).subtrackers
    tracked, body = subtracker.take(start, 0), bodies.from_box(jnp.array([10.0, 20, 16, 8]))
    mean = np.array([[18.0, 24], [0, 0]])
    covariance = np.diag(np.array(tracked.uncertainty)[::2]).astype(float)
    move, noise = np.array([[1, 1], [0, 1]]), np.diag([hparams.wander, hparams.acceleration]) ** 2

    @jax.jit
    def both(tracked, offset):
        predicted = subtracker.predict(hparams, tracked, jnp.eye(2, 3))
        seen = body.moved(offset), tracked.appearance
        return subtracker.correct(hparams, predicted, *seen, 1.0, jnp.bool_(True))

    for offset in np.random.default_rng(0).normal(1, 1, (12, 2)).cumsum(0):
        tracked = both(tracked, offset)
        mean, covariance = move @ mean, move @ covariance @ move.T + noise
        gain = covariance[:, :1] / (covariance[0, 0] + 1)
        mean = mean + gain * (body.centre + offset - mean[0])
        covariance = covariance - gain * covariance[0]
        assert_allclose([tracked.body.centre, tracked.velocity], mean, atol=1e-3)
        assert_allclose(tracked.uncertainty, covariance.ravel()[[0, 1, 3]], rtol=1e-3)


def claims_of(odds):
    """Every subtracker on every detection, each in an order of its own."""
    near = np.random.default_rng(0).random(odds.shape).argsort(1)
    return competition.Claims(jnp.array(near), jnp.take_along_axis(odds, near, 1))


@jax.jit
def certainty(odds, won):
    return competition.certainty(claims_of(odds), won, odds.shape[1])


def test_the_competition_finds_the_best_assignment_and_doubts_a_tie():
    random = np.random.default_rng(0)

    @functools.partial(jax.jit, static_argnums=1)
    def assign(odds, rounds):
        return competition.assign(claims_of(odds), odds.shape[1], rounds)

    for _ in range(20):
        logs = random.uniform(-3, 3, (5, 7))
        logs[range(5), random.permutation(7)[:5]] += 7
        best = linear_sum_assignment(logs, maximize=True)[1]
        assert_array_equal(assign(np.exp(logs), 4), best)
    # The first likes the other's only detection a little better than its own.
    assert assign(np.array([[900.0, 1000], [0, 800]]), 4).tolist() == [0, 1]
    odds = np.array([[1e3, 1e3, 0], [1e3, 1e3, 0], [0, 0, 1e3]])
    assert_allclose(certainty(odds, np.arange(3)), [0.5, 0.5, 1], atol=0.01)


def test_certainty_weighs_every_exchange_with_one_other():
    random = np.random.default_rng(0)
    for _ in range(10):
        odds = np.exp(random.uniform(-3, 8, (5, 7))) * (random.random((5, 7)) > 0.3)
        won = np.append(random.permutation(7)[:4], -1)
        odds[range(4), won[:4]] += 2
        crossed = odds[:, won] * (won >= 0)
        own = np.where(won >= 0, crossed.diagonal(), 1)
        exchanges = (crossed.clip(1) * crossed.T.clip(1) - 1) / own * (1 - np.eye(5))
        spare = np.delete(odds, won[:4], 1).sum(1)
        plain = (won >= 0) * own / (own + exchanges.sum(1) + spare + 1)
        assert_allclose(certainty(odds, won), plain, rtol=1e-4)


def test_a_tilted_box_has_the_upright_bounds_of_its_mask():
    body = bodies.Body(None, jnp.array([[30.0, 14], [14, 12]]), None, jnp.array([4.0, 7, 29, 20]))
    rows = pd.DataFrame([np.array(jax.jit(bodies.to_box)(body))], columns=BOX)
    assert 15 < rows.loc[0, "angle_deg"] < 35
    assert_allclose(upright(rows).iloc[0], [16.5, 13.5, 25, 13, 0], atol=1e-3)


def test_a_weak_detection_continues_a_track_but_starts_none():
    frames = [
        [thing(20 + t, score=0.8 if t < 5 else 0.2), thing(100, score=0.2)] for t in range(12)
    ]
    outputs = run(frames)
    assert [identities(outputs, t) for t in range(12)] == [[1]] * 12


def test_a_newcomer_is_confirmed_once_its_scores_add_up_and_a_flicker_never():
    outputs = run([[], [thing(100)], [], [thing(20)], [thing(20)], [thing(20)]])
    assert [identities(outputs, t) for t in range(6)] == [[], [0], [], [0], [0], [1]]


@pytest.mark.parametrize(("memory", "usable", "last"), [(9, True, 1), (3, True, 0), (3, False, 1)])
def test_an_identity_outlasts_a_gap_within_its_memory_but_a_tracklet_does_not(memory, usable, last):
    frames = [draw([], usable) if 8 <= t < 14 else [thing(20 + 4 * t)] for t in range(15)]
    outputs = run(frames, memory=float(memory))
    assert identities(outputs, 14) == [last]
    assert outputs.tracklet[outputs.seen].tolist()[:8] == [1] * 8
    assert (outputs.tracklet[14][outputs.seen[14]] > 1) == usable


def test_a_fast_object_and_one_that_darts_from_rest_keep_their_identities():
    darting = [20] * 20 + [45, 75, 90, 90, 90]
    outputs = run([[thing(x)] for x in darting])
    assert {identities(outputs, t)[0] for t in range(25)} == {1}
    outputs = run([[thing(10 + 20 * t)] for t in range(6)])
    assert identities(outputs, 5) == [1]


def test_the_cameras_move_is_taken_out():
    frames = [[thing(20), thing(50)]] * 8 + [draw([thing(50), thing(80)], motion=(30, 0))]
    outputs = run(frames)
    assert identities(outputs, 8) == [1, 2]
    assert_allclose(outputs.pose[8, :, 2], [-30, 0])


def test_two_that_one_detection_covers_share_its_pixels():
    def frame(t):
        label = 1 if abs(t - 20) <= 6 else None
        return [thing(44 + t, 29, label=label), thing(84 - t, 35, grey=120, label=label)]

    outputs = run(map(frame, range(40)))
    assert identities(outputs, 39) == [2, 1]
    assert outputs.info["shared"][20].sum() == 2
    assert_allclose(outputs.box[20, :2, :4], [[64, 29, 16, 7], [64, 35, 16, 7]], atol=1.5)
    assert_array_equal(outputs.labels[20] > 0, draw(frame(20)).labels > 0)
    assert outputs.labels[20, [27, 37], 64].tolist() == [1, 2]


def test_one_that_was_hidden_behind_another_shares_their_detection_as_it_comes_out():
    def frame(t):
        label = 1 if abs(t - 30) <= 8 else None
        behind = [] if abs(t - 30) <= 4 else [thing(94 - t, grey=120, label=label)]
        return [thing(34 + t, label=label), *behind]

    outputs = run(map(frame, range(60)))
    assert not outputs.info["shared"][30].any()
    assert outputs.info["shared"][36].sum() == 2
    assert identities(outputs, 59) == [2, 1]


def test_a_weaker_detection_below_an_upright_one_is_a_part_unless_it_has_been_seen_apart():
    coat = thing(40, 20, half=(4, 8))
    outputs = run([[coat, thing(40, 32, score=0.5, half=(3, 4))]] * 3)
    assert outputs.seen.sum() == 3
    assert_allclose(outputs.box[2, 0, :4], [40, 24, 8, 24], atol=0.1)
    assert set(outputs.labels[2].ravel()) == {0, 1}
    nearing = (thing(40, max(50 - t, 32), score=0.5, half=(3, 4)) for t in range(25))
    assert sorted(identities(run([[coat, each] for each in nearing]), 24)) == [1, 2]


def test_a_weaker_detection_at_the_side_is_never_glued_on():
    outputs = run([[thing(40), thing(52, score=0.5, half=(4, 3))]] * 3)
    assert_allclose(outputs.box[2, :2, :4], [[40, 32, 16, 8], [52, 32, 8, 6]], atol=0.1)


def test_daughters_get_new_identities_and_their_mothers_as_parent():
    daughters = [thing(53, half=(6, 6)), thing(69, half=(6, 6))]
    outputs = run([[thing(60, half=(9, 9))]] * 5 + [daughters] * 3)
    assert sorted(identities(outputs, 7)) == [2, 3]
    assert outputs.parent[7][outputs.seen[7]].tolist() == [1, 1]


def test_no_identity_leaves_its_region_and_nothing_is_tracked_outside_them():
    regions = np.repeat([[1, 2, 2, 0]], 32, 1).repeat(64, 0)
    frames = [[thing(22 + 3 * t), thing(110)] for t in range(9)]
    outputs = run(frames, update.init(SPEC, Hparams(), regions=regions))
    assert [identities(outputs, t) for t in (0, 8)] == [[1], [2]]
    assert outputs.info["region"][outputs.seen].tolist() == [1] * 4 + [2] * 5


def test_a_marked_object_is_tracked_even_if_it_is_never_detected_or_only_weakly():
    population = update.init(SPEC, Hparams(), [[12, 28, 16, 8], [72, 28, 16, 8]])
    outputs = run([[thing(80 + t, score=0.15)] for t in range(20)] + [[]], population)
    assert [identities(outputs, t) for t in range(21)] == [[1, 2]] * 20 + [[1]]
    assert_allclose(outputs.box[19, :2, :4], [[20, 32, 16, 8], [99, 32, 16, 8]], atol=0.1)


def test_a_full_array_says_so_and_an_enlarged_one_holds_everything():
    crowd = draw([thing(16 + 32 * (k % 4), 16 + 32 * (k // 4)) for k in range(8)])
    population = update.init(SPEC, Hparams())
    assert step(Hparams(), population, crowd)[1].full
    output = step(Hparams(), life_cycle.enlarge(population), crowd)[1]
    assert not output.full
    assert sorted(output.identity[output.seen].tolist()) == list(range(1, 9))


def test_the_learned_mask_runs_along_the_body():
    mask = run([[thing(40, half=(14, 4))]] * 3).mask[2, 0]
    distance = np.hypot(*(np.indices((16, 16)) - 7.5)) * 0.4
    assert mask[distance < 1.5].min() > 0.9
    assert mask[distance > 2.4].max() < 0.1


def test_a_tracklet_ends_where_a_sister_may_have_sprung_away():
    def tracklets(x):
        mother, daughters = thing(30, half=(6, 6)), [thing(each, half=(6, 6)) for each in (28, x)]
        return set(run([[mother]] * 5 + [daughters] * 2).tracklet[:, 0].tolist())

    assert (tracklets(54), tracklets(110)) == ({1, 2}, {1})
