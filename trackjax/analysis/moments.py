"""The moments of a run that a person should look at, and how doubtful each is."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
import scipy

from trackjax.analysis.measures import among_peers
from trackjax.analysis.previous import PreviousRows

COLUMNS = ["first", "frame", "last", "id", "other_id", "reason", "doubt"]
"""The doubt arises between the frames `first` and `last`, and is greatest at `frame`."""
_SLACK = 0.25
"""Places are uncertain by about this share of an object's length."""
_CHOSEN = 0.25
"""The doubt that is added where the linker chose, and no subtracker simply went on."""
_LEAST, _APART = 0.4, 0.2
"""A contact is listed if its doubt reaches the first, and lasts until it is below the second."""
_PAUSE = 3
"""Doubts this many tracked frames apart are one moment."""
_BRIEF = 5
"""A track of fewer rows may be false."""
_REACH_LENGTHS, _REACH_FRAMES = 3.0, 30
"""Within these, a track that begins may continue one that ended."""


def find_moments(blocks: Iterable[pd.DataFrame], step: int, size: tuple[int, int]) -> pd.DataFrame:
    """Worst first, from final rows whose frames are `step` apart in a picture of this size."""
    found, counts, firsts, previous = [], pd.Series(dtype=float), None, PreviousRows()
    for block in blocks:
        rows = _seen(block)
        before = previous.add(rows)
        counts = counts.add(rows["id"].value_counts(), fill_value=0)
        steps = rows.join(before.add_suffix("_before")).dropna(subset="frame_before")
        found.append(_merged(_steps(steps), step))
        firsts = pd.concat([firsts, rows]).drop_duplicates("id")
    if firsts is None or firsts.empty:
        return pd.DataFrame(columns=COLUMNS)
    firsts, lasts = (each.set_index(each["id"].to_numpy()) for each in (firsts, previous.latest))
    ends = _ends(firsts, lasts.assign(count=counts), step, size)
    spells = _merged(found, step)
    moments = pd.concat([spells[(spells["doubt"] >= _LEAST) | (spells["other_id"] == 0)], *ends])
    moments = moments.astype(dict.fromkeys(COLUMNS[:5], int))
    return moments.sort_values(
        ["doubt", "frame", "id"], ascending=[False, True, True], ignore_index=True
    )


def _seen(block: pd.DataFrame) -> pd.DataFrame:
    names = ["frame", "id", "tracklet", "region", "parent", "reassigned", "filled", "cx", "cy"]
    rows = block.reindex(columns=names, fill_value=0).assign(
        x=block["cx"] + block["shift_x"],
        y=block["cy"] + block["shift_y"],
        length=block[["width", "height"]].max(axis=1).clip(lower=1),
    )
    return rows[rows["filled"] == 0].astype(float).reset_index(drop=True)


def _place(rows: pd.DataFrame, suffix: str = "") -> np.ndarray:
    return (rows[f"x{suffix}"] + 1j * rows[f"y{suffix}"]).to_numpy(complex)


def _moments(rows: pd.DataFrame, reason: str, **columns: object) -> pd.DataFrame:
    plain = {"first": rows["frame"], "last": rows["frame"], "other_id": 0, "reason": reason}
    return rows.assign(**plain | columns)[COLUMNS]


def _steps(rows: pd.DataFrame) -> list[pd.DataFrame]:
    """Steps that another object could as well have made, and steps that are too long."""
    now, before, length = _place(rows), _place(rows, "_before"), rows["length"].to_numpy()
    chosen, own = (rows["tracklet"] != rows["tracklet_before"]).to_numpy(), np.arange(len(rows))
    points, reach = among_peers(pd.concat([rows, rows]), np.r_[now, before])
    tree = scipy.spatial.KDTree(points[len(rows) :])
    nearest = tree.query(points[: len(rows)], 2, distance_upper_bound=reach)[1]
    rival = np.where(nearest[:, 0] == own, nearest[:, 1], nearest[:, 0])
    rival = np.where(rival < len(rows), rival, own)
    moved = np.abs(now - before)
    kept = moved + moved[rival] + _SLACK * length
    crossed = np.abs(now - before[rival]) + np.abs(now[rival] - before) + _SLACK * length
    doubt = kept / (kept + crossed) + _CHOSEN * (chosen | chosen[rival])
    pair = np.sort(rows["id"].to_numpy()[np.c_[own, rival]], 1)
    first = np.minimum(rows["frame_before"].to_numpy(), rows["frame_before"].to_numpy()[rival])
    contacts = _moments(
        rows, "contact", first=first, id=pair[:, 0], other_id=pair[:, 1], doubt=doubt
    )
    leap, forced = moved / length, rows["reassigned"].to_numpy(bool)
    doubt = 0.5 * leap / (leap + 0.5) + _CHOSEN * forced
    jumps = _moments(rows, "jump", first=rows["frame_before"], doubt=doubt)
    touching = (rival != own) & (contacts["doubt"] >= _APART)
    return [contacts[touching], jumps[forced | (leap * (1 + chosen) > 2)]]


def _merged(parts: list[pd.DataFrame], step: int) -> pd.DataFrame:
    """One moment for each spell in which the same identities are in doubt."""
    key = ["reason", "id", "other_id"]
    moments = pd.concat(parts).sort_values([*key, "frame"], ignore_index=True)
    pause = moments["first"] - moments.groupby(key)["last"].shift()
    spells = moments.groupby((~(pause <= _PAUSE * step)).cumsum())
    spans = {"first": spells["first"].transform("min"), "last": spells["last"].transform("max")}
    return moments.assign(**spans).loc[spells["doubt"].idxmax()]


def _ends(
    firsts: pd.DataFrame, lasts: pd.DataFrame, step: int, size: tuple[int, int]
) -> list[pd.DataFrame]:
    """Tracks that begin or end inside the picture and the video, and divisions."""
    mothers = firsts["parent"][firsts["parent"].isin(lasts.index)]
    begun = firsts[(firsts["frame"] > firsts["frame"].min()) & (firsts["parent"] == 0)]
    ended = lasts[(lasts["frame"] < lasts["frame"].max()) & ~lasts["id"].isin(mothers)]
    breaks = _breaks(begun, ended, step)
    brief = lasts["id"][
        (lasts["count"] < _BRIEF) & (lasts["parent"] == 0) & ~lasts["id"].isin(mothers)
    ]

    def unexplained(rows: pd.DataFrame, explained: pd.Series) -> pd.DataFrame:
        centres, margin = rows[["cx", "cy"]].to_numpy(), rows[["length"]].to_numpy()
        inside = ((centres > margin) & (centres < size - margin)).all(1)
        return rows[inside & ~rows["id"].isin([*explained, *brief])]

    daughters = firsts.loc[mothers.drop_duplicates().index]
    divided = daughters["parent"].map(lasts["frame"]).to_numpy()
    return [
        breaks,
        _moments(firsts.loc[brief], "brief", last=lasts["frame"][brief].to_numpy(), doubt=0.5),
        _moments(unexplained(begun, breaks["other_id"]), "appears", doubt=0.45),
        _moments(unexplained(ended, breaks["id"]), "vanishes", doubt=0.45),
        _moments(daughters, "division", first=divided, other_id=daughters["parent"], doubt=0.3),
    ]


def _breaks(begun: pd.DataFrame, ended: pd.DataFrame, step: int) -> pd.DataFrame:
    """Each track that begins, with the nearest that ended shortly before."""
    found, places, frames = [], _place(ended), ended["frame"].to_numpy()
    for row in begun.itertuples() if len(ended) else ():
        wait = (row.frame - frames) / step / _REACH_FRAMES
        distance = np.abs(places - complex(row.x, row.y)) / row.length / _REACH_LENGTHS
        apart = np.hypot(distance, wait)
        apart[(wait <= 0) | (ended["region"].to_numpy() != row.region)] = np.inf
        best = apart.argmin()
        if apart[best] < 1:
            times = frames[best], row.frame, row.frame
            found.append((*times, ended.index[best], row.id, "break", 0.8 - 0.4 * apart[best]))
    return pd.DataFrame(found, columns=COLUMNS).astype({"doubt": float})
