"""Units that files state, and converting columns to the site's: °C, kW and m/s."""

import re
from typing import NamedTuple

from edge_agent.core.errors import UserError
from edge_agent.core.times import HOUR
from edge_agent.core.units import plain_unit


class Conversion(NamedTuple):
    unit: str | None
    factor: float
    zero: float = 0
    energy: str | None = None
    """`step` for the energy of each interval, `total` for a running total."""


CONVERSIONS = {
    "F": Conversion("°C", 5 / 9, 32),
    "K": Conversion("°C", 1, 273.15),
    "W": Conversion("kW", 0.001),
    "Wh": Conversion("kW", 0.001, energy="step"),
    "kWh": Conversion("kW", 1, energy="step"),
    "Wh-total": Conversion("kW", 0.001, energy="total"),
    "kWh-total": Conversion("kW", 1, energy="total"),
    "km/h": Conversion("m/s", 1 / 3.6),
    "mph": Conversion("m/s", 0.44704),
    "knots": Conversion("m/s", 1852 / HOUR),
}
_CONVERSION_NAMES = {plain_unit(name): name for name in CONVERSIONS} | {"wh/step": "Wh", "kwh/step": "kWh"}
_KNOWN = re.compile(
    r"[-%‰cfk]|[km]?(?:wh?|va?|varh?|a|pa|bar|l|g|m|s|j|hz)|hpa|pp[mb]|lu?x|ph|ntu|deg|rpm|min|h|mph|knots|\S+/\S+"
)


def is_unit(text: str) -> bool:
    return text == "°" or bool(_KNOWN.fullmatch(plain_unit(text)))


def unit_in(header: str) -> str | None:
    """The unit in a header such as `Power (W)`, `Temp, °C (probe 2)` or `Active energy Wh (A)`."""
    found = re.search(r"\b(k?Wh)\b|[(\[]([^()\[\]]+)[)\]]\s*$|, ([^\s(]+)", header)
    unit = found[found.lastindex or 0] if found else ""
    # A lone letter in brackets is as likely a phase or a compartment.
    return unit if is_unit(unit) and (len(unit) > 1 or unit in "W%") else None


def unit_in_name(name: str) -> str | None:
    """The unit in a name such as `Consumo_kWh`, `USAGE KWH` or `power_w`. A lone W may be west, so it needs "power"."""
    text = name.casefold().replace("_", " ")
    found = re.search(r"(?<!per )(?<!/)\b(k?wh)\b|\bpower (w)$", text)
    return {"kwh": "kWh", "wh": "Wh", "w": "W"}[found[1] or found[2]] if found else None


def conversion_name(unit: str) -> str | None:
    """The key of `CONVERSIONS` for a unit in any spelling."""
    return _CONVERSION_NAMES.get(plain_unit(unit))


def conversion_for(unit: str) -> Conversion:
    if re.fullmatch(r"[*x]-?\d*\.?\d+(e-?\d+)?", unit):
        return Conversion(None, float(unit[1:]))
    if name := conversion_name(unit):
        return CONVERSIONS[name]
    raise UserError(f"--convert: {unit!r} is not a known unit. Use {', '.join(CONVERSIONS)}, or a factor like x0.1.")
