import numpy as np
import pandas as pd
import pytest

from experiments import paper_runs, sef_features
from experiments.studies import paired
from experiments.training_clips import CELLS, cut_clip
from trackjax import InputError
from trackjax.cactus.settings import Spec
from trackjax.columns import BOX
from trackjax.filters.bank import FilterBank
from trackjax.io.scenes import swarm_scene, write_scene
from trackjax.io.sequences import find_sequences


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


def test_information_is_a_bit_for_a_perfect_feature_and_none_for_a_blind_one():
    y, x = np.indices((40, 40)) + 0.5
    marks = np.hypot((x + y - 40) / 2**0.5 / 9.25, (x - y) / 2**0.5 / 4) < 1
    binned = np.uint8(np.dstack([15 * marks, x // 1 % 2, 0 * x]))
    boxes = pd.DataFrame([[80, 80, 74, 32, 45], [-200, 80, 74, 32, 0]], columns=BOX)
    perfect, blind = (
        sef_features.information(Spec(), binned[..., maps], boxes, 0.25)
        for maps in ([0, 2], [1, 2])
    )
    assert perfect == pytest.approx([0.984], abs=0.001)  # the histograms' floor costs the rest
    assert blind == pytest.approx([0], abs=0.02)


def test_a_rerun_tracks_only_with_the_variants_that_it_lacks(tmp_path, monkeypatch):
    write_scene(scene := swarm_scene(2, 3, 64), tmp_path / "scene")
    asked = []

    def track(sequence, variants, *_):
        asked.append(list(variants))
        return dict.fromkeys(variants, paper_runs.Run(scene.truth(), len(asked)))

    monkeypatch.setattr(paper_runs, "track", track)
    for names in ("a", "ba", "b", "ab"):
        variants = {(name, 0): None for name in names}
        table = paper_runs.scored(tmp_path, find_sequences(tmp_path / "scene"), variants, slice(3))
    assert asked == [[("a", 0)], [("b", 0)]]
    assert table["bank"].tolist() == ["a", "b", paper_runs.GRID]
    assert [scores["information"] for scores in table["scores"]] == [1, 2, 0]
