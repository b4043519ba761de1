import numpy as np
import pandas as pd
import pytest

from trackjax.multi.calibrate.sizes import estimate_sizes


def standing(feet, heights, widths):
    tall, wide = np.log(heights / 4), np.log(widths / 4)
    shape = {"tall": tall, "wide": wide, "along": tall, "across": wide, "fill": 10.0}
    rest = {"tall_reach": 2.0, "wide_reach": 2.0, "strength": 1.0, "dwell": 0.1}
    place = {"x": np.linspace(0, 640, len(feet)), "y": feet - heights / 2, "feet": feet}
    return pd.DataFrame(shape | rest | place | {"area": 10 * heights * widths / 16})


@pytest.mark.parametrize("slivers", [0, 20, 100])
def test_slivers_high_in_the_frame_are_not_taken_for_distant_people(slivers):
    feet = np.linspace(340, 480, 20)
    heights = 240 * np.exp(2.5 * (feet - 410) / 480)
    people = standing(feet, heights, 0.4 * heights)
    edges = standing(*(np.full(slivers, value) for value in (30.0, 36.0, 6.0)))
    sizes = estimate_sizes(pd.concat([people, edges]), 480)
    (kind,) = 4 * np.exp(np.unique(sizes.kinds, axis=0) + sizes.slope * 410)
    assert kind == pytest.approx([240, 96], rel=0.05)
