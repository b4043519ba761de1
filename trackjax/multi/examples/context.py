"""Cues that compare a proposal with the others, given how probable each of those is."""

import numpy as np
from jaxtyping import Float

from trackjax.multi.examples.cues import Looks, Table

_ANCHORS = 96
"""The most probable proposals, with which all are compared."""
_SIGMAS = np.array([0.25, 0.3, 0.15, 0.35])
"""Of the differences of log size, log elongation, fill, and colour as a share of the contrast."""
_NESTED = 0.75
"""A child has this share of its pixels in its parent, and at most this share of its area."""


def likeness(looks: Looks, others: Looks) -> Float[np.ndarray, "4 looks others"]:
    """From 0 to 1: in size, in size and shape, in size and colour, and in all three."""
    narrow, long, fill = (looks[:, at, None] - others[:, at] for at in range(3))
    tint = sum((looks[:, at, None] - others[:, at]) ** 2 for at in range(3, 6))
    strength = (looks[:, None, 3:] ** 2).sum(2) / 2 + (others[:, 3:] ** 2).sum(1) / 2 + 1
    size = ((narrow + long) / 2 / _SIGMAS[0]) ** 2
    shape = ((long - narrow) / _SIGMAS[1]) ** 2 + (fill / _SIGMAS[2]) ** 2
    colour = tint / strength / _SIGMAS[3] ** 2
    return np.exp(
        -np.array([size, size + shape, size + colour, size + shape + colour], np.float32) / 2
    )


def agreement(looks: Looks, others: Looks, weights: np.ndarray) -> Float[np.ndarray, "looks cues"]:
    """How like some weighted `others` each is, and how far it is from their mean."""
    shares = weights / (weights.sum(-1, keepdims=True) + 1e-6)
    alike = likeness(looks, others) * (weights > 0)
    own, usual = _traits(looks), shares @ _traits(others)
    return np.column_stack([*np.sqrt((alike * shares).sum(2)), own - usual, np.abs(own - usual)])


def _traits(looks: Looks) -> Float[np.ndarray, "looks 4"]:
    narrow, long, fill = looks[:, :3].T
    return np.c_[(narrow + long) / 2, long - narrow, fill, np.log(np.abs(looks[:, 3:]).mean(1) + 1)]


def in_context(table: Table, chances: Float[np.ndarray, "proposals 2"]) -> np.ndarray:
    """The cues, with agreement across the samples, and with parents, children and rivals."""
    whole, material = chances.T
    anchors = np.argsort(-whole)[:_ANCHORS]
    elsewhere = table.sample[:, None] != table.sample[anchors]
    across = agreement(table.looks, table.looks[anchors], elsewhere * whole[anchors] ** 2)
    own, other, count = table.first, table.second, len(whole)
    inside, covers = table.shared / table.area[own], table.shared / table.area[other]
    iou = table.shared / (table.area[own] + table.area[other] - table.shared)
    parent, child = (inside > _NESTED) & (covers < _NESTED), (covers > _NESTED) & (inside < _NESTED)

    def best(values: np.ndarray) -> np.ndarray:
        found = np.zeros(count, np.float32)
        np.maximum.at(found, own, np.float32(values))
        return found

    # Children that overlap each other count as one.
    copies = 1 + np.bincount(own, iou, count)
    children = child * whole[other] / copies[other]
    twins = iou * (table.outlined[own] != table.outlined[other])
    nesting = [best(which * whole[other]) for which in (parent, child, iou > _NESTED, twins)]
    nesting += [
        best(parent * whole[other] * (1 - covers)),
        best(parent * material[other]),
        best(twins),
    ]
    nesting += [
        np.log1p(np.bincount(own, each, count)) for each in (children, children * inside, iou)
    ]
    # The likeliest larger and smaller readings of the same thing, and how they differ from this.
    for related in [(inside > _NESTED) & (covers < inside), (covers > _NESTED) & (inside < covers)]:
        merit = (related * (whole[other] + 1e-3) * (1 - iou) * np.sqrt(iou)).astype(np.float32)
        rival, likeliest = np.arange(count), (merit == best(merit)[own]) & related
        rival[own[likeliest]] = other[likeliest]
        nesting += [whole[rival] * (rival != np.arange(count)), table.cues[rival] - table.cues]
    top = whole[anchors[: _ANCHORS // 8]].mean()
    overall = np.tile([top, table.outlined.any()], (count, 1))
    # Examples should keep to one reading, such as with tails or without.
    shares = whole[anchors] ** 2 / (np.sum(whole[anchors] ** 2) + 1e-6)
    unusual = np.abs(table.cues - shares @ table.cues[anchors])
    columns = [table.cues, chances, whole / (top + 1e-3), overall, across, unusual, *nesting]
    return np.column_stack([np.float32(each) for each in columns])
