import numpy as np

from trackjax.filters.patches import draw_patches


def test_patches_are_normalised_and_come_from_where_the_contrast_is():
    random = np.random.default_rng(0)
    image = np.zeros((40, 60), "f4")
    image[20, 30] = 5
    patches = draw_patches(random, image, 1000, 8)
    assert patches.shape == (1000, 8, 8)
    np.testing.assert_allclose(patches.mean((1, 2)), 0, atol=1e-6)
    np.testing.assert_allclose(patches.std((1, 2)), 1, atol=1e-5)
    assert len(set(patches.reshape(1000, -1).argmax(1))) == 64


def test_a_blank_image_gives_no_patches():
    assert draw_patches(np.random.default_rng(0), np.zeros((9, 9)), 5, 8).shape == (0, 8, 8)
