import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import ndimage

from trackjax.multi import background, camera
from trackjax.multi.background import Background
from trackjax.multi.settings import Hparams

HPARAMS = Hparams()
EVERYWHERE = np.ones((60, 80), bool)
GROUND = (
    120 + 200 * ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(3, 60, 80)), 3)
).astype("f4")


def with_square(image):
    image = image.copy()
    image[:, 20:35, 30:45] = 10
    return image


def differs(image, behind=GROUND):
    return background.differs(HPARAMS, image, behind, jnp.float32(4), jnp.float32(120))


def test_shadows_are_forgiven_but_objects_and_tints_are_not():
    assert not differs(0.82 * GROUND).any()
    assert differs(0.5 * GROUND).all()
    assert differs(GROUND + np.array([12, 0, -12])[:, None, None]).all()


def test_light_is_matched_in_spite_of_an_object():
    matched = background.match_light(
        with_square(0.6 * GROUND + 20), GROUND, EVERYWHERE, jnp.float32(0.5)
    )
    assert_allclose(matched[:, 40:], GROUND[:, 40:], atol=2)


@pytest.mark.parametrize("size", [9, 10])
def test_the_median_is_numpys_over_any_number_of_usable_places(size):
    random = np.random.default_rng(size)
    values = random.normal(size=(3, size)).astype("f4")
    for count in range(size + 1):
        usable = random.permutation(size) < count
        expected = np.median(values[:, usable], 1) if count else 0
        assert_allclose(background.median(values, usable), expected)


@pytest.mark.parametrize("is_ghost", [True, False])
def test_a_ghost_fades_but_a_stopped_object_stays(is_ghost):
    behind, image = (with_square(GROUND), GROUND) if is_ghost else (GROUND, with_square(GROUND))

    def advance(_, model):
        crowded = background.crowding(differs(image, model.image), 3)
        return background.learn(HPARAMS, model, image, EVERYWHERE, crowded, 3, 2.0, 0.1)

    first = Background(behind, np.full((60, 80), 4, "f4"), EVERYWHERE, jnp.zeros((20, 27)))
    last = jax.lax.fori_loop(0, 10 if is_ghost else 600, advance, first)
    remaining = background.crowding(differs(image, last.image), 3) > HPARAMS.vote
    assert remaining.sum() == pytest.approx(0 if is_ghost else 225, abs=15)


@pytest.mark.parametrize("pose", [(0, 0, 0), (0.4, -0.7, 0), (9.3, -5.6, 0.01)])
def test_the_cameras_pose_is_found(pose):
    noise = np.random.default_rng(1).normal(size=(120, 160))
    scene = (120 + 300 * ndimage.gaussian_filter(noise, 2)).astype("f4")
    seen, _ = camera.align(scene[None], jnp.array(pose, float))
    found = jax.jit(camera.locate)(0.9 * scene, seen[0], np.ones_like(scene, bool), jnp.zeros(3))
    assert_allclose(found[:2], pose[:2], atol=0.15)
    assert found[2] == pytest.approx(pose[2], abs=0.002)
