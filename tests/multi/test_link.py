"""The linker, on raw rows that are written to order."""

import dataclasses
import itertools

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from trackjax.analysis.crossings import Crossings
from trackjax.analysis.lineage import Lineage
from trackjax.columns import BOX
from trackjax.errors import InputError
from trackjax.interface import Calibration, Options
from trackjax.multi.link import boxes, links, matching, stage, tracklets
from trackjax.multi.link.costs import total_cost
from trackjax.multi.link.linker import join, link
from trackjax.multi.link.raw import DESCRIPTOR
from trackjax.multi.link.settings import Linking
from trackjax.multi.settings import Spec
from trackjax.multi.start import Start
from trackjax.viz.lineage import branch_heights

SIZE = (400, 300)


def tracklet(first, last, start, end=None, look=0.0, side=16.0, **columns):
    """Rows from frame `first` to `last`, along a straight line."""
    x, y = np.linspace(start, end or start, last - first + 1).T
    rows = {"frame": range(first, last + 1), "cx": x, "cy": y, "width": side, "height": side}
    return pd.DataFrame({**rows, "look": look, "confidence": 0.8, "region": 1} | columns)


def raw(*parts, frames=100, block=1000):
    rows = pd.concat([each.assign(tracklet=k, id=k) for k, each in enumerate(parts, 1)])
    random = np.random.default_rng(0)
    rows[["cx", "cy"]] += random.normal(0, 0.3, (len(rows), 2))
    rows[DESCRIPTOR] = random.normal(rows[["look"]], 0.02, (len(rows), len(DESCRIPTOR)))
    rows = rows.assign(centroid_0=rows["cx"], centroid_1=rows["cy"], area=rows["width"] ** 2)
    rows = pd.concat([pd.DataFrame({"frame": range(frames)}), rows]).fillna(0)
    rows = rows.assign(time_s=rows["frame"] / 10, angle_deg=0.0, shift_x=0.0, shift_y=0.0)
    rows = rows.assign(parent=0, label=0, shared=False, seeded=False, clearance=1.5)
    rows = rows.astype(dict.fromkeys(["tracklet", "id", "region"], int))
    rows = rows.sort_values(["frame", "tracklet"], ignore_index=True)
    return [each for _, each in rows.groupby(rows["frame"] // block)]


def linked(blocks, linking=None, **options):
    found = link(blocks, linking or Linking(), SIZE, **options)
    return pd.concat(found.rows, ignore_index=True), found.notes


def chains(rows):
    seen = rows[~rows["filled"]]
    return sorted(seen.groupby("id")["tracklet"].unique().map(list))


CROSSING = [
    tracklet(0, 44, (100, 100), (188, 144)),
    tracklet(0, 44, (300, 100), (212, 144)),
    tracklet(56, 99, (188, 156), (102, 199)),
    tracklet(56, 99, (212, 156), (298, 199)),
]


def test_objects_that_cross_unseen_go_straight_on_and_their_gaps_are_filled():
    rows, notes = linked(raw(*CROSSING))
    assert (chains(rows), notes, len(rows)) == ([[1, 4], [2, 3]], [], 200)
    filled = rows[rows["filled"]]
    assert set(filled["frame"]) == set(range(45, 56))
    assert (filled[["tracklet", "confidence"]] == 0).all(axis=None)
    assert_allclose(filled["time_s"], filled["frame"] / 10)
    assert_allclose(filled.loc[filled["frame"] == 50, ["cx", "cy"]], [[200, 150]] * 2, atol=1)


def test_the_blocks_change_nothing():
    whole, blocks = (linked(raw(*CROSSING, block=size))[0] for size in (1000, 30))
    pd.testing.assert_frame_equal(whole, blocks, atol=1e-4)


def test_appearance_is_learned_and_overrules_a_straight_line():
    rebounding = [
        tracklet(0, 44, (100, 130), (188, 148), look=0),
        tracklet(0, 44, (100, 170), (188, 152), look=1),
        tracklet(56, 99, (212, 148), (298, 130), look=0),
        tracklet(56, 99, (212, 152), (298, 170), look=1),
    ]
    assert chains(linked(raw(*rebounding))[0]) == [[1, 3], [2, 4]]
    assert chains(linked(raw(*rebounding), Linking(appearance_trust=0))[0]) == [[1, 4], [2, 3]]


def test_flickers_and_faint_ghosts_are_dropped_and_a_brief_visitor_is_kept():
    others = [tracklet(30, 30, (50, 250)), tracklet(10, 60, (350, 250), confidence=0.3)]
    blocks = raw(
        tracklet(0, 99, (50, 50), (350, 50)), tracklet(70, 77, (8, 150), (392, 150)), *others
    )
    assert chains(linked(blocks)[0]) == [[1], [2]]
    assert len(chains(linked(blocks, Linking(keep_all=True))[0])) == 4


def test_what_leaves_and_what_comes_in_there_later_are_different_objects():
    rows, _ = linked(
        raw(tracklet(0, 30, (300, 99), (392, 99)), tracklet(50, 99, (392, 99), (245, 99)))
    )
    assert chains(rows) == [[1], [2]]


def test_daughters_get_new_identities_and_a_lineage():
    mother, bystander = tracklet(0, 49, (200, 150), side=20.0), tracklet(0, 99, (60, 60))
    daughters = [tracklet(50, 99, (200 + d, 150), (200 + 3 * d, 150), side=14.0) for d in (-9, 9)]
    blocks = raw(mother, bystander, *daughters)
    assert len(chains(linked(blocks)[0])) == 3
    rows, lineage = linked(blocks, divide=True)[0], Lineage()
    for _, block in rows.groupby(rows["frame"] // 30):
        lineage.add(block)
    expected = [[1, 0, 0, 49, 0], [2, 0, 0, 99, 0], [3, 1, 50, 99, 1], [4, 1, 50, 99, 1]]
    assert lineage.table().loc[:, :"generation"].to_numpy().tolist() == expected
    assert branch_heights(lineage.table()) == {3: 0, 1: 0.5, 4: 1, 2: 2}


def test_a_mother_that_shrinks_before_she_divides_is_not_her_own_daughter():
    stages = [
        tracklet(0, 48, (200, 150), side=22.0),
        tracklet(49, 49, (192, 150), side=16.0),
        *(tracklet(50, 99, (x, 150), side=14.0) for x in (186, 210)),
    ]
    rows, _ = linked(raw(*stages), divide=True)
    assert chains(rows) == [[1, 2], [3], [4]]
    assert rows.groupby("id")["parent"].first().tolist() == [0, 1, 1]


def test_a_count_keeps_the_best_supported_and_says_what_it_dropped_or_lacks():
    blocks = raw(
        *(tracklet(0, 99, (50, 99 * s), (99, 99 * s), confidence=s / 9 + 0.5) for s in (1, 2, 1.5))
    )
    rows, (note,) = linked(blocks, objects=2)
    assert chains(rows) == [[2], [3]]
    assert "1 more than the 2 best-supported" in note
    assert "100 of the 100 frames" in note
    assert linked(blocks, objects=5)[1] == ["only 3 of the 5 objects were found"]


def test_a_jump_that_only_the_count_explains_is_marked_listed_and_not_filled():
    rows, _ = linked(raw(tracklet(0, 49, (30, 30)), tracklet(53, 99, (370, 270))), objects=1)
    assert (chains(rows), len(rows)) == ([[1, 2]], 97)
    assert rows.loc[rows["reassigned"], "frame"].tolist() == [53]
    crossings = Crossings(1)
    for _, block in rows.groupby(rows["frame"] > 50):
        crossings.add(block)
    assert crossings.table().to_numpy().tolist() == [[49, 53, 1, pd.NA, "reassigned"]]


def test_a_contact_is_listed_once():
    crossings = Crossings(1)
    crossings.add(linked(raw(*CROSSING))[0])
    ((first, last, *rest),) = crossings.table().to_numpy().tolist()
    assert (first < 50 < last, rest) == (True, [1, 2, "contact"])


def test_no_identity_leaves_its_region_and_each_region_has_its_count():
    sides = [
        each.assign(region=region) for each, region in zip(CROSSING, [1, 2, 1, 2], strict=True)
    ]
    regions = np.repeat([[1] * 20 + [2] * 19 + [7]], 30, 0)
    rows, notes = linked(raw(*sides), objects=1, regions=regions, per_region=True)
    assert chains(rows) == [[1, 3], [2, 4]]
    assert ((rows["cx"] > 200) == (rows["region"] == 2)).all()
    assert notes == ["only 0 of the 1 objects were found in region 7"]


@pytest.mark.parametrize("length", [1, 2])
def test_a_video_of_a_frame_or_two_is_linked(length):
    rows, _ = linked(raw(tracklet(0, length - 1, (50, 50)), frames=length), Linking(keep_all=True))
    assert len(rows) == length


@pytest.mark.parametrize("options", [{}, {"divide": True}, {"objects": 1}])
def test_empty_blocks_and_a_video_of_flickers_alone_are_linked(options):
    assert len(linked(raw(tracklet(40, 55, (50, 50)), block=10), **options)[0]) == 16
    rows, _ = linked(raw(tracklet(40, 40, (50, 50)), block=10), **options)
    assert rows.empty
    assert linked(raw(*CROSSING))[0].columns.equals(rows.columns)


def test_a_marked_object_is_kept_though_nothing_detects_it():
    (block,) = raw(tracklet(0, 99, (50, 50), confidence=0.0))
    assert len(linked([block.assign(seeded=True)])[0]) == 100


def test_a_fragment_that_soon_vanishes_is_no_daughter():
    halves = [tracklet(50, last, (200 + d, 150), side=14.0) for d, last in [(-6, 99), (12, 52)]]
    rows, _ = linked(raw(tracklet(0, 49, (200, 150), side=20.0), *halves), divide=True)
    assert chains(rows)[0] == [1, 2]
    assert not rows["parent"].any()


def test_a_swap_inside_a_tangle_is_mended_by_the_looks_on_either_side():
    def animal(y, before, after):
        blurred = tracklet(45, 54, (190, 150 + y), (208, 150 + y), look=0.5)
        far = 150 + 8 * y
        ends = (
            (0, 44, (100, far), (188, 150 + y), before),
            (55, 99, (210, 150 + y), (298, far), after),
        )
        return [blurred, *(tracklet(*each) for each in ends)]

    blocks = [
        each.assign(clearance=1 - 0.9 * each["frame"].between(45, 54))
        for each in raw(*animal(-3, 0, 1), *animal(3, 1, 0))
    ]
    assert [sorted(set(each) - {1, 4}) for each in chains(linked(blocks)[0])] == [[2, 6], [3, 5]]


def lanes(drift=0.0):
    """Four animals in close lanes. Two cross unseen, while they are too crowded to be told."""
    parts = []
    for first, animal in itertools.product(range(0, 1500, 30), range(4)):
        lane = animal ^ (first >= 750 and animal < 2)
        look = np.random.default_rng([first, animal]).normal(animal, drift)
        parts.append(tracklet(first, first + 29, (200, 100 + 20 * lane), look=look))
    return parts, lambda block: block.assign(clearance=1.5 - block["frame"].between(600, 900))


def test_individuals_that_are_known_by_sight_are_found_again_after_a_swap():
    parts, crowd = lanes()
    blocks = [
        crowd(each) for each in raw(*parts, tracklet(99, 160, (50, 250), look=9), frames=1500)
    ]

    def animals(linking):
        rows = linked(blocks, linking)[0].query("tracklet > 0 and not 600 <= frame <= 900")
        return sorted(map(set, ((rows["tracklet"] - 1) % 4).groupby(rows["id"]).unique()), key=min)

    weak = Linking(appearance_limit=0, appearance_trust=0.1)
    assert {0, 1} in animals(dataclasses.replace(weak, least_recognised=2))
    assert animals(weak) == [{0}, {0}, {1}, {2}, {3}]  # the visitor's is the 201st tracklet


def test_looks_that_do_not_last_change_no_track():
    blocks = raw(*lanes(drift=3.0)[0], frames=1500)
    sighted, blind = (linked(blocks, Linking(least_recognised=each))[0] for each in (0.9, 2))
    pd.testing.assert_frame_equal(sighted, blind)


def test_a_dart_is_not_smoothed_away():
    steps = [tracklet(0, 59, (20, 50), (138, 50)), tracklet(60, 99, (170, 50), (248, 50))]
    (block,) = raw(pd.concat(steps))
    rows, _ = linked([block])
    assert np.diff(rows["cx"])[59] > 30
    assert rows["cy"].std() < 0.6 * block.loc[block["id"] > 0, "cy"].std()


def test_joining_summaries_gives_the_summary_of_the_whole():
    (block,) = raw(tracklet(0, 19, (50, 50), (88, 31)))
    rows = tracklets.from_rows(block[block["tracklet"] > 0].assign(tick=range(20)), SIZE)
    memory, one = tracklets.Memory(4.0, 10.0), np.zeros(20, int)
    parts = tracklets.merge(rows, np.arange(20) // 6, memory)
    whole, joined = tracklets.merge(rows, one, memory), tracklets.merge(parts, one[:4], memory)
    for expected, found in zip(whole.tail.sums, joined.tail.sums, strict=True):
        assert_allclose(found, expected)
    assert_allclose(tracklets.state(whole.tail).velocity, 2 - 1j, atol=0.1)
    assert_allclose(tracklets.state(joined.head).velocity[0], -2 + 1j, atol=0.1)


def test_the_matching_is_the_best_and_knows_its_margins():
    random = np.random.default_rng(0)
    for _ in range(10):
        gains = random.normal(1, 2, (4, 4))
        edges = matching.Edges(*np.indices((4, 4)).reshape(2, -1), gains.ravel())
        best = max(
            gains.clip(0)[range(4), order].sum() for order in itertools.permutations(range(4))
        )
        assert edges.gain[matching.match(edges)].sum() == pytest.approx(best, abs=0.04)
    edges = matching.Edges(
        np.array([0, 0, 1, 1, 2]), np.array([0, 1, 0, 1, 2]), np.r_[9.0, 8, 7, 9, 4]
    )
    assert_allclose(matching.margins(edges, matching.match(edges)), [3, 3, 4])


def test_boxes_survive_the_form_in_which_they_are_averaged():
    rows = np.random.default_rng(0).uniform([0, 0, 2, 2, -45], [99, 99, 40, 40, 45], (50, 5))
    assert_allclose(boxes.to_oriented(boxes.to_upright(pd.DataFrame(rows, columns=BOX))), rows)


def test_an_object_that_darts_off_in_fragments_is_not_dropped_as_a_tangle():
    def fragments(first, last, start, end):
        path = np.linspace(start, end, last - first + 1).tolist()
        return [
            tracklet(first + i, first + i + 4, path[i], path[i + 4]) for i in range(0, len(path), 5)
        ]

    leaves = tracklet(0, 29, (200, 150)), *fragments(30, 99, (202, 150), (380, 150))
    arrives = tracklet(0, 24, (120, 150)), *fragments(25, 39, (124, 150), (196, 150))
    rows, _ = linked(raw(*leaves, *arrives, tracklet(40, 99, (200, 150))))
    assert rows.groupby("id").size().tolist() == [100, 100]


def test_a_track_that_is_small_brief_and_weak_is_false_but_no_one_of_these_is_enough():
    animals = [tracklet(0, 99, (50, y), (350, y)) for y in (50, 200)]

    def kept(last=99, **traits):
        third = tracklet(0, last, (50, 120), (50 + 3 * last, 120), **traits)
        return len(chains(linked(raw(*animals, third))[0])) == 3

    assert kept(side=7.0) and kept(confidence=0.6) and kept(last=14)
    assert not kept(last=14, side=7.0, confidence=0.6)


def test_objects_that_all_rest_and_are_all_weak_are_kept():
    cells = [tracklet(0, 99, (60 * k, 100), confidence=0.25 + k / 50) for k in range(1, 6)]
    assert len(chains(linked(raw(*cells))[0])) == 5


@pytest.mark.parametrize("upright", [False, True])
def test_the_stage_weighs_tracks_as_it_is_told_to_but_never_a_users_detections(upright):
    spot = tracklet(0, 99, (200, 200), confidence=0.5)
    blocks = raw(spot, tracklet(0, 99, (20, 50), (380, 50)))
    blocks = [b.assign(usable=True, saturated=False, change=1.0, unexplained=0.0) for b in blocks]
    start = Start(np.zeros(0), False, np.zeros((0, 4)), np.ones(SIZE[::-1], int))

    def count(linking, **facts):
        calibration = Calibration(Spec(upright=upright), start=start, facts=facts)
        return pd.concat(stage.link(blocks, linking, calibration, Options()).rows)["id"].nunique()

    assert count(Linking()) == 1
    assert count(Linking(still_weight=0)) == 2
    assert count(Linking(), detections={"certain": False}) == 2


def test_a_users_cost_may_favour_a_link_or_forbid_it():
    def no_crossing(links):
        return np.where((links.before["cx"] < 200) == (links.after["cx"] < 200), -10, np.inf)

    blocks = raw(*CROSSING)
    assert chains(linked(blocks, Linking(link_cost=no_crossing))[0]) == [[1, 3], [2, 4]]
    assert len(chains(linked(blocks, Linking(link_cost=lambda links: np.inf))[0])) == 4
    assert chains(linked(blocks, Linking(link_cost=no_crossing), objects=2)[0]) == [[1, 3], [2, 4]]


def test_a_cost_is_shown_both_ends_in_the_sources_frames_and_pixels():
    shown = []

    def watch(links):
        shown.append((links.before, links.after, links.gap))
        return 0

    (block,) = raw(tracklet(0, 44, (100, 100), (188, 144), look=0.3), CROSSING[3])
    linked([block.assign(frame=7 + 2 * block["frame"])], Linking(link_cost=watch))
    before, after, gap = shown[0]
    assert list(before) == ["frame", "cx", "cy", "vx", "vy", "size", "area", "brightness"]
    assert_allclose(before, [[95, 188, 144, 2, 1, 16, 256, 0.3]], rtol=0.005, atol=0.3)
    assert_allclose(after, [[119, 212, 156, 2, 1, 16, 256, 0]], rtol=0.005, atol=0.3)
    assert before["brightness"].item() == pytest.approx(0.3, abs=0.06)
    assert gap.tolist() == [12]


@pytest.mark.parametrize(
    ("cost", "message"),
    [(lambda links: np.zeros((len(links), 2)), "a number for each"), (lambda _: np.nan, "NaN")],
)
def test_a_cost_that_gives_no_number_for_each_link_is_refused(cost, message):
    with pytest.raises(InputError, match=message):
        linked(raw(*CROSSING), Linking(link_cost=cost))


def test_a_count_prefers_an_animal_to_a_spot_that_is_seen_for_longer():
    blocks = raw(tracklet(0, 99, (200, 200)), tracklet(5, 80, (20, 50), (380, 50)))
    assert chains(linked(blocks, objects=1)[0]) == [[2]]


@pytest.mark.parametrize(("confidence", "tracks"), [(0.5, 1), (0.75, 2)])
def test_what_never_stirs_is_kept_only_if_it_is_as_sure_as_what_roams(confidence, tracks):
    still = tracklet(0, 99, (200, 200), side=30.0, confidence=confidence)
    assert len(chains(linked(raw(still, tracklet(0, 99, (20, 50), (380, 50))))[0])) == tracks


def test_links_that_are_weighed_in_parts_cost_the_same(monkeypatch):
    parts = [tracklet(k, k + 8, (20 + 3 * k, 50 + 40 * (k % 3))) for k in range(0, 90, 4)]
    joined = join(raw(*parts), Linking(), SIZE, divide=False)
    possible = joined.model, joined.tracks.rates, joined.tracklets
    whole = total_cost(links.propose(*possible))
    monkeypatch.setattr(links, "_PART", len(whole) // 5)
    assert_allclose(total_cost(links.propose(*possible)), whole, rtol=1e-12)
