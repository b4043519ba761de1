"""Weights in and out, a network of one's own, and learning as a pure function and in lanes."""

import functools
import logging

import chex
import flax.linen as nn
import jax
import numpy as np
import pandas as pd
import pytest

import trackjax
from tests.multi.test_track import ACROSS, BACK, BLUE, RED, render
from trackjax import InputError, detector, tracker
from trackjax.io.runs.encoding import write_video
from trackjax.multi.detector import files, lanes, network, training
from trackjax.multi.detector.blocks import Blocks
from trackjax.multi.detector.footage import Footage
from trackjax.multi.examples import discovery
from trackjax.multi.settings import Spec

pytestmark = pytest.mark.xdist_group("small scenes")
BRIEFLY = {"outlines": "blobs", "steps": 5}


class Tiny(nn.Module):
    stride: int = 2

    @nn.compact
    def __call__(self, inputs):
        return detector.to_maps(nn.Conv(8, (4, 4), self.stride)(inputs))


class Normalised(nn.Module):
    @nn.compact
    def __call__(self, inputs):
        return Tiny()(nn.BatchNorm(use_running_average=True)(inputs))


@pytest.fixture(scope="module")
def video():
    return render((RED, ACROSS), (BLUE, BACK))[:48]


@pytest.mark.slow
@pytest.mark.scores
def test_weights_that_are_given_back_track_as_the_run_that_learned_them(video, tmp_path):
    preset = tracker.load_preset("default", BRIEFLY)
    weights = tracker.calibrate(*preset, video).weights
    data = detector.gather(preset.spec, video)
    chex.assert_trees_all_equal(detector.learn(*preset, data, jax.random.key(0)), weights)
    trackjax.save_weights(path := tmp_path / "weights.safetensors", weights)
    chex.assert_trees_all_equal(trackjax.load_weights(path), weights)
    learned = trackjax.track(video, changes=BRIEFLY)
    for given in (weights, path):
        tracks = trackjax.track(video, detector=given, changes=BRIEFLY | {"steps": 9})
        pd.testing.assert_frame_equal(tracks.to_dataframe(), learned.to_dataframe())
        assert tracks.files[files.DETECTOR] == learned.files[files.DETECTOR] and len(tracks) == 2
        tracks.save(tmp_path / type(given).__name__)


@pytest.mark.parametrize(("command", "name"), [("track", "paper"), ("follow", "paper")])
def test_other_presets_take_their_weights_back(command, name, tmp_path):
    load = functools.partial(tracker.load_preset, name, command=command)
    halved = jax.tree.map(lambda leaf: np.asarray(leaf) / 2, load().weights)
    trackjax.save_weights(path := tmp_path / "weights.safetensors", halved)
    for given in (halved, path, trackjax.load_weights(path)):
        chex.assert_trees_all_equal(load(weights=given).weights, halved)


def test_wrong_weights_and_networks_are_refused(video, tmp_path):
    ours = tracker.load_preset().weights
    own = tracker.load_preset("default", {"network": Tiny()}).weights
    spoiled = ours._replace(params=jax.tree.map(lambda leaf: leaf * np.nan, ours.params))
    for keywords, message in [
        ({"detector": ours.params}, "a file or a detector's Weights, not dict"),
        ({"detector": own}, "is not ours, and no `network` is set"),
        ({"detector": spoiled}, "holds NaN"),
        ({"detector": ours, "changes": {"network": Tiny()}}, "is not the `network` that is set"),
        ({"changes": {"network": Tiny}}, "takes a Flax module"),
        ({"changes": {"network": Tiny(1)}}, "Tiny must give Maps whose cells are 2 by 2"),
        ({"changes": {"network": Normalised()}}, "no other variables"),
    ]:
        with pytest.raises(InputError, match=message):
            trackjax.track(video, **keywords)
    with pytest.raises(InputError, match="NaN"):
        trackjax.save_weights(tmp_path / "weights.safetensors", spoiled)
    with pytest.raises(InputError, match="not this preset's: there is no"):
        tracker.load_preset("paper", command="follow", weights={"conv1": np.zeros(3)})


def test_a_network_of_ones_own_sees_blocks_as_the_whole_image():
    own, blocks = network.choose_network(Spec(network=Tiny())), Blocks.every((2, 3))
    variables = {"params": network.init_params(jax.random.key(0), own)}
    image = np.random.default_rng(0).normal(size=(32, 48, 7)).astype(np.float32)
    whole = Tiny().apply(variables, image[None])
    parts = jax.jit(own.apply)(variables, jax.vmap(blocks.cut, -1, -1)(image), blocks)[0]
    np.testing.assert_allclose(parts.foreground, blocks.cut(whole.foreground[0]), atol=1e-5)
    np.testing.assert_allclose(parts.offset[5], whole.offset[0, 8:, 16:], atol=1e-5)


@pytest.mark.slow
@pytest.mark.scores
def test_a_sweep_of_rates_and_seeds_compiles_its_training_once_and_equals_single_runs(
    video, tmp_path, caplog, monkeypatch
):
    write_video(path := tmp_path / "video.mp4", iter(video), 25)
    rates, found = [1e-4, 1e-3, 3e-3, 1e-2], []
    training.train_step.clear_cache()
    monkeypatch.setattr(
        "trackjax.multi.teaching.discover", lambda *a: found.append(1) or discovery.discover(*a)
    )
    vary = {"learning_rate": rates, "seed": [0, 1]}
    with jax.log_compiles(), caplog.at_level(logging.WARNING):
        table = trackjax.sweep("track", path, vary, tmp_path / "out", changes=BRIEFLY).table
    compiled = [line for line in caplog.messages if line.startswith("Compiling")]
    assert sum("train_step" in line for line in compiled) == 1 and len(found) == 2
    columns, results = ["frame", "id", "cx", "cy", "width", "height", "confidence"], []
    for lane in table.itertuples():
        (swept,) = (tmp_path / f"out/runs/{lane.setting}").rglob("tracks.csv")
        own = BRIEFLY | {"learning_rate": lane.learning_rate}
        alone = trackjax.track(path, changes=own, seed=lane.seed).to_dataframe()
        np.testing.assert_allclose(pd.read_csv(swept)[columns], alone[columns], atol=0.02)
        results.append(alone["confidence"].mean())
    assert len(set(results)) == 8


@pytest.mark.slow
def test_learning_is_the_same_under_vmap_and_under_jit(video):
    spec, hparams, start = tracker.load_preset("default", BRIEFLY | {"network": Tiny()})
    data = detector.gather(spec, video)
    footage = Footage(data, None, 0, False, 1, [])
    changes = [{}, {"learning_rate": 0.02}, {"paste_size_spread": 0.6}]
    wanted = [lanes.Lane(hparams._replace(**each), footage, 0) for each in changes]
    wanted.append(lanes.Lane(hparams, footage, 1))
    alone, together = (lanes.train(spec, start, wanted, together=way) for way in (False, True))
    chex.assert_trees_all_close(alone, together, atol=1e-4)
    kernels = [each.params["Conv_0"]["kernel"] for each in alone]
    assert all(np.abs(kernel - kernels[0]).max() > 1e-3 for kernel in kernels[1:])
    learn = jax.jit(functools.partial(detector.learn, spec, scan=True))
    scanned = learn(wanted[1].hparams, start, data, jax.random.key(0))
    chex.assert_trees_all_close(scanned, alone[1], atol=1e-4)
    given = [(each.hparams, start, data, jax.random.key(each.seed)) for each in wanted[2:]]
    chex.assert_trees_all_close(lanes.in_one_program(spec, given), alone[2:], atol=1e-4)
