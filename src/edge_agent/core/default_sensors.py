"""The default sensor set. A sensor with one of these names gets its unit, range and frozen check.

The names follow the text of the energy paper, whose own table of sensors was not available.
"""

from typing import NamedTuple

from edge_agent.core.times import HOUR


class Defaults(NamedTuple):
    unit: str | None = None
    range: tuple[float, float] | None = None
    frozen_after: float | None = None
    """Set only where an unchanging value can't be real: humidity sits at 100 and radiation at 0 all night."""


# Ranges are wide enough for a sensor's usual offset error, such as a pyranometer reading below 0 at night.
DEFAULT_SENSORS = {
    "inside_temperature": Defaults("°C", (-30, 70), 6 * HOUR),
    "inside_humidity": Defaults("%", (0, 105)),
    "inside_co2": Defaults("ppm", (50, 10_000)),
    "outside_temperature": Defaults("°C", (-60, 60), 6 * HOUR),
    "outside_humidity": Defaults("%", (0, 105)),
    "radiation": Defaults("W/m²", (-30, 2_000)),
    "wind_speed": Defaults("m/s", (0, 75)),
    "roof_vent": Defaults("%", (0, 100)),
    "side_vent": Defaults("%", (0, 100)),
    "heating_pump": Defaults(None, (0, 100)),
    "air_heater": Defaults(None, (0, 100)),
    "co2_enrichment": Defaults(None, (0, 100)),
    "shade_net": Defaults("%", (0, 100)),
    "irrigation_pump": Defaults(None, (0, 100)),
    "power_kw": Defaults("kW", (-100_000, 100_000)),
}
