import dataclasses
import itertools

import numpy as np
import pytest
from scipy.spatial.distance import pdist

from trackjax.errors import InputError
from trackjax.io.annotations import read_objects
from trackjax.io.frames import open_frames
from trackjax.io.runs.results import upright
from trackjax.io.scenes import cell_scene, demo_scene, mixed_size_scene, swarm_scene, write_scene


def frame_at(scene, index):
    return next(itertools.islice(scene.frames(), index, None))


@pytest.mark.parametrize("make", [demo_scene, mixed_size_scene, swarm_scene, cell_scene])
def test_a_seed_fixes_pictures_and_truth(make):
    scene, same, other = make(seed=1), make(seed=1), make(seed=2)
    image, truth = frame_at(scene, 2), scene.truth()
    assert (image.shape, image.dtype) == ((scene.height, scene.width, 3), np.uint8)
    assert (image == frame_at(scene, 2)).all() and (image == frame_at(same, 2)).all()
    assert (image != frame_at(other, 2)).any()
    assert truth.equals(same.truth()) and not truth.equals(other.truth())
    assert truth.cx.between(0, scene.width).all() and truth.cy.between(0, scene.height).all()
    assert truth.angle_deg.between(-45, 45, inclusive="left").all()
    assert truth.frame.is_monotonic_increasing and truth.frame.max() == scene.length - 1


def test_street_objects_fill_their_true_boxes():
    scene = demo_scene()
    poses = next(itertools.islice(scene.motion(), 30, None))
    changed = np.abs(scene.paint(30, poses) - scene.paint(30, poses - 999)).max(2) > 12
    y, x = np.nonzero(changed)
    claimed = np.zeros(len(x), bool)
    for box in scene.truth().query("frame == 30").itertuples():
        local = (x + 0.5 - box.cx + 1j * (y + 0.5 - box.cy)) / np.exp(
            1j * np.radians(box.angle_deg)
        )
        inside = (abs(local.real) < box.width / 2 + 1) & (abs(local.imag) < box.height / 2 + 1)
        extent = np.ptp(local.real[inside]), np.ptp(local.imag[inside])
        np.testing.assert_allclose(extent, (box.width, box.height), atol=2)
        claimed |= inside
    assert claimed.all()


def test_an_animals_moments_match_its_true_box():
    scene = swarm_scene(1, 200, 64)
    darkness = np.array([scene.paint(0, poses) for poses in itertools.islice(scene.motion(), 200)])
    darkness = 1 - darkness / darkness.max(0)
    y, x = np.mgrid[:64, :64].reshape(2, -1) + 0.5
    for box in upright(scene.truth())[::20].itertuples():
        weights = darkness[box.frame].ravel()
        centre = np.average([x, y], axis=1, weights=weights)
        extent = 4 * np.sqrt(np.cov([x, y], aweights=weights, ddof=0).diagonal())
        np.testing.assert_allclose(centre, (box.cx, box.cy), atol=0.35)
        np.testing.assert_allclose(extent, (box.width, box.height), rtol=0.1)


def test_cells_are_darker_than_their_halos():
    scene = cell_scene()
    image = frame_at(scene, 0)[..., 0]
    y, x = np.mgrid[: scene.height, : scene.width] + 0.5
    for cell in scene.truth().query("frame == 0").itertuples():
        outside = np.hypot(x - cell.cx, y - cell.cy) - cell.width / 2
        assert 20 < image[abs(outside - 2) < 1].mean() - image[outside < -2].mean() < 40


def test_the_demo_has_entries_exits_stops_and_a_crossing():
    truth = demo_scene().truth()
    tracks = truth.groupby("id")
    assert (tracks.frame.min() > 0).any() and (tracks.frame.max() < 199).any()
    still = np.hypot(tracks.cx.diff(), tracks.cy.diff()) < 1e-9
    assert (still.groupby(truth.id).sum() >= 25).sum() == 2
    beetles = truth[truth.id >= 9].groupby("frame")[["cx", "cy"]].diff().dropna()
    assert np.hypot(beetles.cx, beetles.cy).min() < 20


def test_mixed_sizes_differ_fivefold():
    lengths = mixed_size_scene().truth()[["width", "height"]].max(axis=1)
    assert lengths.max() >= 5 * lengths.min()


def test_a_swarm_stays_in_view_and_touches_only_sometimes():
    scene = swarm_scene(20, 600)
    positions = scene.truth()[["cx", "cy"]].to_numpy().reshape(600, 20, 2)
    nearest = np.array([pdist(frame).min() for frame in positions])
    assert nearest.min() > 4 and 0 < (nearest < 8).mean() < 0.15
    assert frame_at(swarm_scene(500, 10**9, 800), 1).shape == (800, 800, 3)
    with pytest.raises(InputError, match="500"):
        swarm_scene(500, 10, 160)


def test_a_written_scene_reads_back(tmp_path):
    scene = dataclasses.replace(demo_scene(), length=5)
    write_scene(scene, tmp_path)
    source = open_frames(tmp_path / "video.mp4")
    assert (source.length, source.fps) == (5, 25)
    assert np.abs(source.sample(2)[1].image - frame_at(scene, 4).astype(int)).mean() < 4
    columns = ["frame", "id", "cx", "cy", "width", "height"]
    found = read_objects(tmp_path / "gt" / "gt.txt")
    np.testing.assert_allclose(found[columns], upright(scene.truth())[columns], atol=0.01)
    assert "name=synthetic-demo" in (tmp_path / "seqinfo.ini").read_text()
