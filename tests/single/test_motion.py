"""The camera, the motion model, the template and the distractors, none of which needs a network."""

import cv2
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from trackjax import make_frame
from trackjax.single import camera, distractors, motion, peaks, template
from trackjax.single.candidates import distant_region
from trackjax.single.settings import Hparams, Spec
from trackjax.single.state import State

HPARAMS, SIZE = Hparams(), np.float32([320, 200])
ANY_COLOUR = np.full((2, 16**3), 1e-2, np.float32)
BOX = jnp.array([150.0, 100, 24, 32])


def scene(seed, shift=(0, 0)):
    cells = np.random.default_rng(seed).integers(0, 256, (50, 70, 3), np.uint8)
    world = cv2.resize(cells, (560, 400), interpolation=cv2.INTER_CUBIC)
    return cv2.warpAffine(world, np.c_[np.eye(2), np.subtract(shift, 100)], (320, 200))


@jax.jit
def shift_between(before, after):
    spectra = (camera.phase_spectrum(image, SIZE) for image in (before, after))
    return camera.measure_shift(*spectra, SIZE)


@pytest.mark.parametrize("shift", [(0, 0), (1.5, -0.5), (-47, 22.3)])
def test_the_cameras_shift_is_measured_whatever_the_padding(shift):
    padded = (np.pad(scene(0, each), [(0, 40), (0, 64), (0, 0)]) for each in ((0, 0), shift))
    measured, agreement = shift_between(*padded)
    np.testing.assert_allclose(measured, shift, atol=0.5)
    assert agreement > 0.4


def test_unrelated_or_blank_frames_do_not_agree():
    for after in (scene(1), 0 * scene(1)):
        shift, agreement = shift_between(scene(0), after)
        assert np.isfinite(shift).all() and agreement < 0.12


def test_a_steady_target_is_predicted_through_a_swing_and_then_coasts():
    now, box = motion.start_motion(Spec(camera=False), None, SIZE), BOX
    correct = jax.jit(motion.correct)
    for swing in [0.0, 30, -20, 5]:
        now, last = now._replace(camera=jnp.array([swing, 0])), box
        box = box + jnp.array([swing + 3, 1, 0, 0])
        if swing:
            np.testing.assert_allclose(motion.predict(now, last), box, atol=1e-4)
        now = correct(HPARAMS, now, last, box, 1.0)
    now = correct(HPARAMS, now, box, box + 50, 0.0)
    np.testing.assert_allclose(now.velocity, HPARAMS.coasting * np.array([3, 1]), atol=1e-4)


def test_local_maxima_are_ranked_apart_and_found_between_cells():
    y, x = np.indices((30, 40))
    bumps = [(10.3, 20.0, 1.0), (14.0, 20.0, 0.6), (30.0, 7.6, 0.5)]
    scores = np.max([h * np.exp(-((x - a) ** 2 + (y - b) ** 2) / 4) for a, b, h in bumps], 0)
    places, heights = peaks.local_maxima(jnp.asarray(scores), 2, jnp.array([5.0, 5]))
    np.testing.assert_allclose(places, [(10.3, 20), (30, 7.6)], atol=0.06)
    np.testing.assert_allclose(heights, [1, 0.5], atol=0.03)


def test_likenesses_equal_the_weighted_differences():
    random = np.random.default_rng(0)
    pixels, region = random.uniform(0, 255, (4, 4, 3)), random.uniform(0, 255, (9, 9, 3))
    weights = random.dirichlet(np.ones(16)).reshape(4, 4, 1)
    variance = (weights * (pixels - (weights * pixels).sum((0, 1))) ** 2).sum()
    errors = [
        (weights * (region[i : i + 4, j : j + 4] - pixels) ** 2).sum() for i, j in np.ndindex(6, 6)
    ]
    result = jax.jit(template._likenesses)(template.Template(pixels, weights), region)
    np.testing.assert_allclose(result.ravel(), 1 - np.array(errors) / (2 * variance + 9), atol=1e-3)


@pytest.fixture(scope="module")
def pixels():
    return jax.jit(template.cut_template)(make_frame(scene(0)), BOX, ANY_COLOUR)


def test_the_template_is_matched_nearby_and_nowhere_else(pixels):
    match = jax.jit(template.match_nearby)
    box, likeness = match(pixels, make_frame(scene(0, (3.4, -5.2))), BOX)
    np.testing.assert_allclose(box - BOX, [3.4, -5.2, 0, 0], atol=0.3)
    assert likeness > 0.95
    for other in (scene(1), scene(0, (10, 0))):
        assert match(pixels, make_frame(other), BOX)[1] < HPARAMS.fast_search_likeness


@pytest.mark.parametrize("zoom", [0.97, 1.03])
def test_the_template_follows_a_change_of_scale(pixels, zoom):
    matrix = cv2.getRotationMatrix2D((149.5, 99.5), 0, zoom)
    frame = make_frame(cv2.warpAffine(scene(0), matrix, (320, 200), flags=cv2.INTER_CUBIC))
    box, _ = jax.jit(template.match_nearby)(pixels, frame, BOX)
    np.testing.assert_allclose(box[2:] / BOX[2:], zoom, atol=0.01)


def test_a_lost_target_is_sought_first_at_its_match_and_in_time_everywhere(pixels):
    frame = make_frame(scene(0, (70, -30)))
    state = State(*[None] * len(State._fields))._replace(
        box=BOX,
        last_found=BOX,
        frame_size=SIZE,
        template=pixels,
        motion=motion.start_motion(Spec(camera=False), None, SIZE)._replace(sigma=40.0),
    )
    regions = jax.lax.map(
        lambda lost: distant_region(HPARAMS, state._replace(frames_lost=lost), frame),
        np.arange(0, 300, 2),
    )
    np.testing.assert_allclose(regions[0] - BOX, [70, -30, 0, 0], atol=2)
    assert np.histogram2d(*regions[:, :2].T, (5, 3), [(0, 320), (0, 200)])[0].all()


SIGMA = jnp.full(2, 6.0)


def one_distractor(x):
    return distractors.Distractors(jnp.array([[x, 0.0]]), jnp.zeros((1, 2)), jnp.array([0.3]))


def test_a_distractor_explains_its_own_peak_unless_the_target_is_expected_there_too():
    places = jnp.array([[0.0, 0], [30, 0], [60, 0]])
    apart = distractors.explained(one_distractor(30.0), places, places[0], SIGMA)
    together = distractors.explained(one_distractor(30.0), places, places[1], SIGMA)
    np.testing.assert_allclose([apart, together], [[0, 0.3, 0], [0, 0, 0]], atol=0.02)


@pytest.mark.parametrize(
    ("x", "score", "target_score", "expected"),
    [
        (34, 0.35, 0.5, (34, 2.4, 0.35)),  # it is followed
        (34, 0.35, 0.0, (34, 2.4, 0.3)),  # but does not grow while the target is unclear
        (90, 0.35, 0.5, (90, 0, 0.35)),  # a stronger newcomer takes the slot
        (90, 0.6, 0.5, (30, 0, 0.3 * HPARAMS.distractor_decay)),  # unless it may be the target
    ],
)
def test_distractors_are_updated_from_the_peaks(x, score, target_score, expected):
    given = jnp.array([[x, 0.0]]), jnp.array([score]), SIGMA, 1, target_score
    after = jax.jit(distractors.update)(HPARAMS, one_distractor(30.0), *given)
    result = after.centres[0, 0], after.velocities[0, 0], after.scores[0]
    np.testing.assert_allclose(result, expected, atol=1e-4)
