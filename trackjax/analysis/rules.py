"""What a user can set about the measures, with no effect on the tracks."""

import math
import re
from collections.abc import Mapping
from typing import Any, NamedTuple, Self

from trackjax.errors import InputError
from trackjax.io.checks import require_positive

_MILLIMETRES = {"um": 1e-3, "µm": 1e-3, "μm": 1e-3, "mm": 1.0, "cm": 10.0}
_SECONDS = {"s": 1.0, "min": 60.0, "h": 3600.0}
_QUANTITY = re.compile(r"(\d+\.?\d*|\.\d+) *([^\W\d]+)(?:/(\w+))?")
_USUAL_SPEED = "0.25lengths/s"
"""For a mouse this is 2 cm/s, which is the common choice."""
_USUAL_SECONDS = 1.0


class Rules(NamedTuple):
    """As the user gave them, under the names of their flags. None stands for the default."""

    zone_names: Mapping[str, str] | None = None
    """By a zone's number or colour."""
    bin_seconds: float | None = None
    immobile_speed: str | None = None
    immobile_seconds: float | None = None
    contact_gap: str | None = None

    @classmethod
    def among(cls, values: Mapping[str, Any]) -> Self:
        """Those in a run's record, or among its options."""
        found: dict[str, Any] = {name: values.get(name) for name in cls._fields}
        if (names := found["zone_names"]) is not None:
            if not isinstance(names, Mapping):
                raise InputError('zone_names takes a dict, such as {1: "rim", 2: "centre"}')
            found["zone_names"] = {str(zone): name for zone, name in names.items()}
        for name in ("bin_seconds", "immobile_seconds"):
            if found[name] is not None:
                found[name] = float(found[name])  # NumPy's numbers cannot go into run.json
        rules = cls(**found)
        rules._check_form()
        return rules

    def _check_form(self) -> None:
        """Refuses what no video could make right."""
        require_positive(bin_seconds=self.bin_seconds)
        if not 0 <= self.least_seconds < math.inf:
            raise InputError(f"immobile_seconds must be 0 or more, not {self.least_seconds}")
        self.speed(pixels_per_mm=1)
        self.gap(pixels_per_mm=1)

    def given(self) -> dict[str, Any]:
        return {name: value for name, value in self._asdict().items() if value is not None}

    def check(self, fps: float | None, step: int, pixels_per_mm: float | None) -> None:
        """Refuses what cannot be measured at this scale, in one frame in `step` at this rate."""
        interval = fps and step / fps
        for name in ("bin_seconds", "immobile_speed", "immobile_seconds"):
            if name in self.given() and not interval:
                raise InputError(
                    f"--{name} needs times, and these frames have none; "
                    "give --fps or --frame_interval"
                )
        if self.bin_seconds and interval and self.bin_seconds < 0.999 * interval:
            raise InputError(
                f"--bin_seconds={self.bin_seconds:g} is less than the {interval:g} s between frames"
            )
        self.speed(pixels_per_mm)
        self.gap(pixels_per_mm)

    @property
    def least_seconds(self) -> float:
        return _USUAL_SECONDS if self.immobile_seconds is None else self.immobile_seconds

    def speed(self, pixels_per_mm: float | None) -> tuple[float, bool]:
        """The speed of immobility for each second, and whether it counts lengths or pixels."""
        text = _USUAL_SPEED if self.immobile_speed is None else self.immobile_speed
        number, unit, time = _split(text)
        if not number or time not in _SECONDS or unit not in ("lengths", "px", *_MILLIMETRES):
            raise InputError(
                "--immobile_speed takes a speed above 0 with its unit, such as 20mm/s, 5px/s, "
                f"1um/min or {_USUAL_SPEED}, not {text!r}"
            )
        factor = 1 if unit == "lengths" else _pixels_in(unit, pixels_per_mm, "immobile_speed")
        return number * factor / _SECONDS[time], unit == "lengths"

    def gap(self, pixels_per_mm: float | None) -> float | None:
        """The widest gap of a contact in pixels, if it was given."""
        if self.contact_gap is None:
            return None
        number, unit, time = _split(self.contact_gap)
        if time or unit not in ("px", *_MILLIMETRES):
            raise InputError(
                "--contact_gap takes a length with its unit, such as 3px, 5mm or 2um, "
                f"not {self.contact_gap!r}"
            )
        return number * _pixels_in(unit, pixels_per_mm, "contact_gap")


def _split(text: str) -> tuple[float, str, str]:
    """The number, the unit of length and the unit of time. What is lacking is 0 or empty."""
    match = _QUANTITY.fullmatch(str(text).strip())
    return (float(match[1]), match[2], match[3] or "") if match else (0.0, "", "")


def _pixels_in(unit: str, pixels_per_mm: float | None, flag: str) -> float:
    if unit == "px":
        return 1.0
    if not pixels_per_mm:
        raise InputError(f"--{flag} is in {unit}, which needs --pixels_per_mm or --um_per_pixel")
    return _MILLIMETRES[unit] * pixels_per_mm
