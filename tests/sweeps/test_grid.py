import numpy as np
import pytest

from trackjax.errors import InputError
from trackjax.sweeps.grid import expand

DEFAULTS = {"rate": 0.1, "steps": 5, "gate": False, "kernel": "linear", "seed": 0, "loss": abs}


def values(vary, draws=None, seed=0):
    grid = expand(vary, DEFAULTS, draws, seed)
    return [tuple(choice.value for choice in setting.values()) for setting in grid]


@pytest.mark.parametrize(
    ("vary", "expected"),
    [
        ({"rate": " 1e-2, 1 "}, [0.01, 1.0]),
        ({"rate": np.array([0.5, 2])}, [0.5, 2.0]),
        ({"rate": "lin:0:0.3:4"}, [0, 0.1, 0.2, 0.3]),
        ({"rate": "LOG : 0.001:1:4"}, [0.001, 0.01, 0.1, 1]),
        ({"steps": "lin:1:3:5"}, [1, 2, 3]),
        ({"gate": "True,0"}, [True, False]),
        ({"loss": [abs, round]}, [abs, round]),
    ],
)
def test_lists_and_ranges_take_the_settings_type(vary, expected):
    assert [value for (value,) in values(vary)] == expected


def test_names_are_crossed_and_grids_are_joined():
    crossed = [(1, "a"), (1, "b"), (2, "a"), (2, "b")]
    assert values([{"steps": "1,2", "kernel": "a,b"}, {"rate": [3]}]) == [*crossed, (3,)]


def test_a_random_search_is_repeatable_and_runs_each_draw_under_every_seed():
    vary = {"rate": "log:1e-4:1", "steps": "2,4", "seed": "0,1"}
    drawn = values(vary, 200)
    assert drawn == values(vary, 200) != values(vary, 200, seed=1)
    rates, steps, seeds = np.array(drawn).T
    assert seeds.tolist() == [0, 1] * 200 and (rates[::2] == rates[1::2]).all()
    assert set(steps) == {2, 4} and np.median(np.log10(rates)) == pytest.approx(-2, abs=0.4)
    assert len(values({"steps": "2,4"}, 50)) == 2


@pytest.mark.parametrize(
    ("vary", "message"),
    [
        ({}, "nothing to sweep"),
        ({"rat": "1"}, "unknown setting 'rat'; near ones: rate"),
        ({"rate": ""}, "is empty"),
        ({"rate": []}, "is empty"),
        ({"rate": 3}, "takes a list"),
        ({"rate": "1,,2"}, "empty value"),
        ({"rate": "0.1,0.10"}, "twice"),
        ({"rate": "1;2"}, "takes a finite number, not '1;2'"),
        ({"rate": "nan"}, "finite"),
        ({"rate": "lin:0:1"}, "needs a COUNT"),
        ({"rate": "lin:0:1:2:3"}, "a range is lin:LOW:HIGH:COUNT"),
        ({"rate": "lin:0:inf:3"}, "LOW below HIGH"),
        ({"rate": "log:0:1:3"}, "above 0"),
        ({"kernel": "lin:0:1:3"}, "not a number"),
        ({"loss": "square"}, "takes a function"),
        ({"rate": f"lin:0:1:{10**15}"}, "limit of 10,000"),
        ({"steps": range(10**15)}, "limit of 10,000"),
        ({"rate": "lin:0:1:101", "steps": range(100)}, "10,100 settings"),
    ],
)
def test_mistakes_are_named(vary, message):
    with pytest.raises(InputError, match=message):
        expand(vary, DEFAULTS, None, 0)
