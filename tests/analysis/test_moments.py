import pandas as pd

from trackjax.analysis.moments import find_moments


def test_each_kind_of_doubt_is_found_whatever_the_blocks(final_rows):
    def walk(start, frames, speed=1):
        return {frame: start + speed * frame for frame in frames}

    paths = {
        1: walk(100 + 100j, range(30)) | walk(200 + 100j, range(30, 60)),
        2: walk(100 + 200j, range(20)),
        3: walk(100 + 200j, range(23, 60)),
        4: walk(300 + 300j, range(10)),
        5: walk(300 + 290j, range(10, 40)),
        6: walk(300 + 310j, range(10, 60)),
        7: walk(20 + 50j, range(15), -1),  # which leaves the picture
        8: walk(200 + 30j, range(45, 60)),
    }
    rows = final_rows(paths, parent=lambda rows: 4 * rows["id"].isin([5, 6]))
    whole, parts = (
        find_moments([part for _, part in rows.groupby(rows["frame"] // count)], 1, (500, 500))
        for count in (99, 4)
    )
    pd.testing.assert_frame_equal(whole, parts)
    assert whole[["reason", "frame", "id", "other_id"]].to_numpy().tolist() == [
        ["break", 23, 2, 3],
        ["jump", 30, 1, 0],
        ["vanishes", 39, 5, 0],
        ["appears", 45, 8, 0],
        ["division", 10, 5, 4],
    ]
    assert find_moments([rows[:0]], 1, (500, 500)).empty and find_moments(
        [rows[:1]], 1, (500, 500)
    )["reason"].tolist() == ["brief"]
