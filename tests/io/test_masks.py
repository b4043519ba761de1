"""A mask means what its maker drew."""

import cv2
import numpy as np
import pytest
import tifffile
from PIL import Image

from trackjax.errors import InputError
from trackjax.io.given.masks import read_mask, read_regions, read_zones

WIDTH, HEIGHT = 120, 90
CENTRES = [(25, 22), (62, 40), (97, 65)]
WHITE, COLOURS = [(255, 255, 255)] * 3, [(255, 0, 0), (0, 0, 110), (250, 250, 90)]


def discs(paints, paper=(0, 0, 0), line=cv2.LINE_8, dtype=np.uint8):
    image = np.full((HEIGHT, WIDTH, len(paper)), paper, dtype)
    for centre, paint in zip(CENTRES, paints, strict=True):
        cv2.circle(image, centre, 15, paint, cv2.FILLED, line)
    return image.squeeze()


LABELS = discs([1, 2, 3], [0])
INSIDE = LABELS > 0


def alpha(colour, opacity):
    return np.dstack([np.full((HEIGHT, WIDTH, len(colour)), colour), opacity]).astype(np.uint8)


EXACT = {
    "white": discs(WHITE),
    "boolean": INSIDE,
    "labels": LABELS,
    "labels far apart": discs([1, 255, 40000], [0], dtype=np.uint16),
    "labels over 1": LABELS + 1,
    "colours": discs(COLOURS),
    "colours on white": discs(COLOURS, (255, 255, 255)),
    "white on dark grey": discs(WHITE, (30, 30, 30)),
    "white on clear": alpha([255] * 3, 255 * INSIDE),
    "faint red on clear": alpha([200, 0, 0], 60 * INSIDE),
    "grey with alpha": alpha([255], 255 * INSIDE),
    "black round clear": alpha([0] * 3, 255 * ~INSIDE),
    "ink round clear": alpha([35, 31, 32], 255 * ~INSIDE),
}


@pytest.mark.parametrize("suffix", [None, ".png", ".npy"])
@pytest.mark.parametrize("kind", EXACT)
def test_every_way_of_drawing_gives_the_same_areas(tmp_path, kind, suffix):
    drawing = EXACT[kind] if suffix is None else tmp_path / f"mask{suffix}"
    if suffix == ".png":
        Image.fromarray(EXACT[kind]).save(drawing)
    elif suffix:
        np.save(drawing, EXACT[kind])
    np.testing.assert_array_equal(read_mask(drawing, WIDTH, HEIGHT), INSIDE)
    regions = read_regions(drawing, WIDTH, HEIGHT)
    np.testing.assert_array_equal(np.searchsorted(np.unique(regions), regions), LABELS)


@pytest.mark.parametrize("quality", [None, 95, 75, 40])
@pytest.mark.parametrize(
    ("paints", "paper"),
    [(WHITE, (0, 0, 0)), (COLOURS, (0, 0, 0)), (COLOURS[:2] * 2, (255, 255, 255))],
)
def test_blended_edges_and_ripples_make_no_regions(tmp_path, paints, paper, quality):
    path = tmp_path / ("mask.jpg" if quality else "mask.png")
    Image.fromarray(discs(paints[:3], paper, cv2.LINE_AA)).save(path, quality=quality)
    regions = read_regions(path, WIDTH, HEIGHT)
    assert len(np.unique(regions)) == 4
    assert len({regions[y, x] for x, y in CENTRES} - {0}) == 3
    assert ((regions > 0) != INSIDE).mean() < 0.04


def test_a_feathered_edge_is_cut_halfway():
    soft = cv2.GaussianBlur(discs([255] * 3, [0]), (0, 0), 3)
    assert (read_mask(soft, WIDTH, HEIGHT) != (soft > 127)).mean() < 0.005
    assert read_regions(soft, WIDTH, HEIGHT).max() == 3


def test_touching_labels_keep_their_numbers_and_a_thin_wall_parts_one_paint(tmp_path):
    labels = np.repeat([[7, 2, 3]], 40, 1).repeat(HEIGHT, 0).astype(np.uint16)
    tifffile.imwrite(tmp_path / "labels.tif", labels)
    np.testing.assert_array_equal(read_regions(tmp_path / "labels.tif", WIDTH, HEIGHT), labels)
    walled = cv2.line(np.full((HEIGHT, WIDTH), 255, np.uint8), (10, 0), (99, 89), 0)
    regions = read_regions(walled, WIDTH, HEIGHT)
    assert (regions[80, 5], regions[5, 110], regions.max()) == (1, 2, 2)


def test_a_palette_with_a_clear_entry(tmp_path):
    image = Image.fromarray(LABELS).convert("P")
    image.putpalette([255, 255, 255, *np.ravel(COLOURS).tolist()])
    image.save(tmp_path / "mask.png", transparency=0)
    np.testing.assert_array_equal(read_regions(tmp_path / "mask.png", WIDTH, HEIGHT), LABELS)


@pytest.mark.parametrize("line", [cv2.LINE_8, cv2.LINE_AA])
@pytest.mark.parametrize(
    ("rim", "centre", "numbers"),
    [([100], [200], (100, 200)), ([200], [100], (200, 100)), ((0, 0, 255), (255, 255, 0), (1, 2))],
)
def test_a_zone_may_lie_all_round_another(rim, centre, numbers, line):
    zones = read_zones(discs([centre] * 3, rim, line), WIDTH, HEIGHT)
    assert set(np.unique(zones)) == set(numbers)
    assert (zones != np.where(INSIDE, numbers[1], numbers[0])).mean() < 0.03


def test_the_three_masks_of_one_quarter_agree(shared_data):
    for path in (shared_data / "awkward/mask-alpha").glob("*.png"):
        mask = read_mask(path, 256, 256)
        assert mask[:128, :128].all() and mask.sum() == 128**2


@pytest.mark.parametrize(
    ("drawing", "message"),
    [
        (np.ones((5, 6)), "is 6x5, but the frames are 120x90"),
        (np.zeros((HEIGHT, WIDTH)), "all black"),
        (np.ones(7), "not an image"),
        ("missing.png", "no such file"),
    ],
)
def test_a_bad_mask_is_named(drawing, message):
    with pytest.raises(InputError, match=message):
        read_mask(drawing, WIDTH, HEIGHT)
