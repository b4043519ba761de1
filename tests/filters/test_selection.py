import cv2
import jax
import numpy as np
import pytest

from tests.reference import filters as reference
from trackjax.filters.bank import FilterBank, correlate_at
from trackjax.filters.selection import Spec, score_filters, separation

pytestmark = pytest.mark.usefixtures("full_precision")
IDENTITY = FilterBank(np.float32([1, 0]).reshape(2, 1, 1, 1))


def bar(box):
    corners = cv2.boxPoints((np.subtract(box[:2], 0.5), box[2:4], box[4]))
    image = cv2.fillConvexPoly(np.zeros((200, 300), "f4"), np.int32(corners.round()), 1)
    return image[..., None]


def score(image, box):
    return np.asarray(score_filters(Spec(), IDENTITY, image, np.float32(box)))


@pytest.mark.parametrize("size", [4, 7])
def test_responses_at_points_equal_the_dense_maps(size):
    random = np.random.default_rng(0)
    image, filters = random.integers(0, 256, (9, 11, 3)), random.normal(size=(2, size, size, 3))
    pixels = np.array([[0, 0], [10, 8], [3, 5]])
    actual = jax.jit(correlate_at)(filters, reference.preprocess(image, 3), pixels)
    expected = reference.respond(filters, image)[pixels[:, 1], pixels[:, 0]]
    np.testing.assert_allclose(actual, expected, atol=1e-4)


def test_separation_by_hand_whatever_the_classes_sizes():
    values = np.float32([0, 1, 2, 2, 3, 3, 99])
    inside, outside = np.bool_([1, 1, 0, 0, 0, 0, 0]), np.bool_([0, 0, 1, 1, 1, 1, 0])
    assert jax.jit(separation, static_argnums=3)(values, inside, outside, 4) == pytest.approx(2 / 3)


def test_the_score_follows_the_boxs_orientation():
    image = bar((150, 100, 140, 40, 30))
    assert score(image, (150, 100, 140, 40, 30)) == pytest.approx([1, 0], abs=0.07)
    assert score(image, (150, 100, 140, 40, -30))[0] < 0.2


def test_only_what_is_in_the_image_counts():
    assert score(bar((0, 100, 80, 80, 0)), (0, 100, 80, 80, 0))[0] > 0.9
    for box in [(-500, 100, 80, 80, 0), (150, 100, 300, 200, 0)]:
        assert np.isnan(score(bar(box), box)).all()
