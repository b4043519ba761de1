import numpy as np
import pandas as pd
import pytest

from experiments.studies import paired
from experiments.training_clips import CELLS, cut_clip
from trackjax import InputError
from trackjax.filters.bank import FilterBank


def test_pairing_by_label_removes_what_the_sides_share():
    scores = pd.Series([0.1, 0.5, 0.9], list("abc"))
    assert f"{paired(scores + 0.02, scores[::-1]):.2f}" == "+0.02 [+0.02, +0.02]"
    with pytest.raises(InputError, match="both scores"):
        paired(scores, scores[:2])


@pytest.mark.parametrize("shape", [(100, 1), (1, 100)])
def test_the_interval_is_the_normal_one_over_units_and_over_seeds(shape):
    noise = np.random.default_rng(0).normal(size=shape)
    effect = paired(pd.DataFrame(noise), pd.Series(np.zeros(len(noise))))
    assert effect == pytest.approx(noise.mean() + noise.std() * np.r_[0, -0.196, 0.196], abs=0.01)


@pytest.mark.parametrize("seed", range(4))
def test_a_training_clip_keeps_its_boxes_on_the_object(seed):
    boxes = np.array([[140.0, 150, 40, 16], [170, 160, 40, 16]])
    y, x = np.indices((300, 300)) + 0.5
    take = [np.float32((abs(x - cx) < w / 2) & (abs(y - cy) < h / 2)) for cx, cy, w, h in boxes]
    cell_means = FilterBank(np.full((1, 4, 4, 1), 1 / 16, np.float32))
    clip = cut_clip(np.random.default_rng(seed), take, boxes, 1.0, cell_means)
    for cover, box in zip(np.float32(clip.responses[..., 0]), clip.boxes, strict=True):
        centres = [np.average(np.arange(CELLS) + 0.5, weights=cover.sum(axis)) for axis in (0, 1)]
        sides = [cover.sum(axis).max() for axis in (1, 0)]
        assert centres == pytest.approx(box[:2], abs=0.05)
        assert sides == pytest.approx(box[2:], abs=0.2)
