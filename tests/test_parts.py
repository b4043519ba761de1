"""The papers' parts refuse wrong arrays in a plain sentence. Their examples are in the docs."""

import jax
import numpy as np
import pytest

from trackjax import InputError
from trackjax.cactus import competition, paper, sef
from trackjax.filters import crbm
from trackjax.filters.bank import FilterBank, correlate, respond
from trackjax.filters.patches import draw_patches
from trackjax.gated import adaptation, mmd, sampling, settings
from trackjax.gated.vggm import Activations, GatedVggM
from trackjax.networks import sam
from trackjax.shapes import require_shape

GREY, RGB = np.zeros((32, 40), np.uint8), np.zeros((32, 40, 3), np.uint8)
BANK = FilterBank(np.ones((2, 4, 4, 1), np.float32))
HPARAMS, POINTS, LABELS = paper.Hparams(), np.zeros((1, 2, 2)), np.ones((1, 2), int)
LAYERS = Activations(np.zeros((4, 8)), np.zeros((4, 2)))


def train(*shape, size=8):
    key, hparams = jax.random.key(0), crbm.Hparams()
    state = jax.eval_shape(lambda: crbm.init(crbm.Spec(size=8), hparams, key))
    crbm.train.trace(crbm.Spec(size=size), hparams, key, state, np.zeros(shape), 1)


def step(module, starter, centres, image):
    jax.eval_shape(lambda: module.step(HPARAMS, starter.init(HPARAMS, centres), image))


def update(features):
    spec, maps = paper.Spec(), np.zeros((9, 9, features))
    jax.eval_shape(
        lambda: paper.update(spec, HPARAMS, paper.on_a_grid(spec, HPARAMS, (9, 9, 24)), maps)
    )


MISTAKES = {
    "an RGB image must have the shape (height, width, 3), not (32, 40)": lambda: respond(
        BANK, GREY
    ),
    "filters must have the shape (count, size, size, 1 or 3), not (2, 1, 4, 4)": lambda: respond(
        FilterBank(np.ones((2, 1, 4, 4))), RGB
    ),
    "stride must be at least 1": lambda: respond(BANK, RGB, 0),
    "the image for this bank must have": lambda: correlate(BANK.filters, RGB),
    "grey patches must have the shape (count, side, side), not (5, 16, 16, 3)": lambda: train(
        5, 16, 16, 3
    ),
    "not (5, 16, 20)": lambda: train(5, 16, 20),
    "not (0, 16, 16)": lambda: train(0, 16, 16),
    "filters of 8 px need patches of 9 px, not 8": lambda: train(5, 8, 8),
    "this spec's filters must have the shape (24, 4, 4)": lambda: train(5, 16, 16, size=4),
    "grey image must have": lambda: draw_patches(np.random.default_rng(0), RGB, 2, 8),
    "smaller than a patch": lambda: draw_patches(np.random.default_rng(0), GREY, 2, 36),
    "a SEF's centre must have": lambda: sef.init(HPARAMS, (1, 2, 3, 4)),
    "max_speed must be at least 1": lambda: sef.init(HPARAMS, (1, 2), max_speed=0),
    "a detection map must have": lambda: step(sef, sef, (1, 2), RGB),
    "(rows, columns), not (32, 40, 3)": lambda: step(competition, competition, [(1, 2)], RGB),
    "a lone SEF's centre": lambda: step(sef, competition, [(1, 2)], GREY),
    "the SEFs' centres must have": lambda: step(competition, sef, (1, 2), GREY),
    "(count, 2), not (2,)": lambda: competition.init(HPARAMS, (1, 2)),
    "the claims' centres": lambda: competition.compete(np.ones((3, 5, 5)), POINTS[0], (9, 9), 0.0),
    "the feature maps must have the shape (rows, columns, 24)": lambda: update(3),
    "crops must have the shape (batch, 96, 96, 3)": lambda: GatedVggM().run({}, RGB[None]),
    "the boxes must have": lambda: sampling.cut_crops(RGB, np.ones(4)),
    "reference features must have": lambda: mmd.linear_mmd(np.ones(4), LAYERS.fc7),
    "adapted features must have the shape (examples, 8)": lambda: mmd.gaussian_mmd(*LAYERS),
    "the labels must have the shape (4)": lambda: adaptation.loss(
        settings.Spec(), settings.Hparams(), LAYERS, LAYERS, np.ones((4, 1))
    ),
    "(side, side, 3), not (32, 40, 3)": lambda: sam.embed({}, RGB),
    "a multiple of 32, not 30": lambda: sam.embed({}, RGB[:30, :30]),
    "a multiple of 32, not 100": lambda: sam.segment_image({}, RGB, POINTS, LABELS, 100),
    "SAM's image must have": lambda: sam.segment_image({}, RGB.T, POINTS, LABELS),
    "from 0 to 1, not uint16": lambda: sam.segment_image({}, np.uint16(RGB), POINTS, LABELS),
    "this image reaches 255": lambda: sam.segment_image({}, RGB + 255.0, POINTS, LABELS),
    "SAM's points must have": lambda: sam.segment_image({}, RGB, POINTS[0], LABELS),
    "points must have the shape (1, 2), not (2,)": lambda: sam.segment({}, None, POINTS, LABELS[0]),
    "whole numbers": lambda: sam.segment_image({}, RGB, POINTS, 1.0 * LABELS),
}


@pytest.mark.parametrize("words", MISTAKES)
def test_a_mistake_gets_one_sentence_that_names_it(words):
    with pytest.raises(InputError) as caught:
        MISTAKES[words]()
    assert words in str(caught.value).splitlines()[0]


def test_a_word_stands_for_one_length():
    require_shape("it", np.zeros((4, 4, 3)), "side", "side", (1, 3))
    with pytest.raises(InputError, match=r"it must have the shape \(side, side\), not \(4, 5\)"):
        require_shape("it", np.zeros((4, 5)), "side", "side")
