"""The parts that choose examples, against plain oracles, and the classifier's training."""

import numpy as np
import pytest
import scipy
from numpy.testing import assert_allclose

from experiments.held_out import FOLDS, classifier_without
from trackjax.io.scenes.menagerie import KINDS, render_menagerie
from trackjax.io.weights.tensors import load_tensors
from trackjax.multi.examples import classifier
from trackjax.multi.examples.choice import choose, widen
from trackjax.multi.examples.cues import Table
from trackjax.multi.examples.example import cut_example, find_overlaps, paint, without_thin_parts
from trackjax.training import classifier as training
from trackjax.training.outline_truth import kept, label_rendered


def test_overlaps_are_those_of_the_whole_masks():
    random, masks = np.random.default_rng(0), np.zeros((30, 40, 40), bool)
    for mask, (y, x) in zip(masks, random.integers(28, size=(30, 2)), strict=True):
        mask[y : y + 12, x : x + 9] = random.random((12, 9)) < 0.7
    samples = np.arange(30) % 2
    outlines = list(map(cut_example, samples, masks))
    first, second, shared = find_overlaps(outlines)
    found = np.zeros((30, 30))
    found[first, second] = shared
    plain = (masks[:, None] & masks).sum((2, 3)) * (samples[:, None] == samples)
    assert np.array_equal(found, plain - np.diag(np.diag(plain)))
    assert np.array_equal(paint((2, 40, 40), outlines)[1], masks[1::2].any(0))


def test_pruning_takes_the_tail_and_leaves_the_body():
    y, x = np.indices((30, 70))
    body, tail = np.hypot(y - 15, x - 15) < 10, (abs(y - 15) < 2) & (x > 20)
    pruned = without_thin_parts(body | tail, 3)
    assert pruned[body].mean() > 0.98 and not pruned[:, 30:].any()


def test_the_numpy_judge_is_the_flax_one():
    weights = classifier.load_classifier().chains[0][0]
    cues = np.random.default_rng(0).normal(
        weights["mean"], weights["deviation"], (9, len(weights["mean"]))
    )
    params = {name: weights[name] for name in ("hidden", "out")}
    log_odds = classifier.Judge(2).apply({"params": params}, classifier.standardise(weights, cues))
    assert_allclose(
        classifier.judge(weights, cues), scipy.special.expit(log_odds).mean(1), atol=1e-4
    )


def test_each_sequence_that_the_classifier_saw_has_a_fold_that_did_not():
    seen = load_tensors(classifier.SHIPPED, classifier.KIND)[1]["sequences"]
    assert len(seen) == 20
    for name in seen:
        others = load_tensors(FOLDS / classifier_without(name), classifier.KIND)[1]["sequences"]
        assert not any(other.split("-")[0] == name.split("-")[0] for other in others)


@pytest.mark.parametrize("seed", range(len(KINDS) - 1))
def test_a_rendered_object_lies_in_its_box(seed):
    footage = render_menagerie(seed)
    found = scipy.ndimage.find_objects(footage.labels[-1])
    shown = [(window, box) for window, box in zip(found, footage.boxes[-1], strict=False) if window]
    assert shown
    for (rows, columns), (left, top, right, bottom) in shown:
        assert (
            left <= columns.start < columns.stop <= right
            and top <= rows.start < rows.stop <= bottom
        )


def test_an_example_widens_to_its_wings_but_never_to_its_colony():
    areas, inner, outer = np.array([100.0, 150, 15_000]), np.array([0, 0, 1]), np.array([1, 2, 2])
    table = Table(None, None, None, areas, None, inner, outer, areas[inner])
    assert widen(table, np.array([0.9, 0.7, 0.05]), np.array([0])).tolist() == [1]


def test_a_classifier_learns_from_kept_scenes_and_comes_back_from_its_file(tmp_path, monkeypatch):
    for name, value in [("_PASSES", 2), ("_STEPS", 300), ("_ROWS", 20_000)]:
        monkeypatch.setattr(training, name, value)
    ovals = range(5, 200, len(KINDS))
    scenes = [
        kept(tmp_path / f"{n}.npz", lambda n=n: label_rendered(None, n, KINDS)) for n in ovals
    ]
    assert np.array_equal(kept(tmp_path / "5.npz", None).table.cues, scenes[0].table.cues)
    classifier.save_classifier(tmp_path / "c", training.train_classifier([], scenes[1:]), {})
    trained, unseen = classifier.load_classifier(tmp_path / "c"), scenes[0]
    chosen = choose(unseen.table, classifier.classify(trained, unseen.table)[:, 0])
    assert (unseen.overlap > 0.55).mean() < 0.3 and (unseen.overlap[chosen] > 0.55).mean() > 0.6
