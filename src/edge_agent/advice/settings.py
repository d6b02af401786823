"""The site file's [alerts]."""

from pydantic import Field

from edge_agent.core.settings import Duration, Section
from edge_agent.core.times import DAY, HOUR, MINUTE
from edge_agent.tariff.settings import TariffSettings

__all__ = ["AlertSettings", "TariffSettings"]  # Release 0.1.0 documents `TariffSettings` at this path.


class AlertSettings(Section):
    """When alerts fire."""

    peak_probability: float = Field(0.3, gt=0, lt=1)
    """`peak_likely` fires at this chance of passing the limit. Lower catches more peaks, with more false alarms."""
    dead_after: Duration = Field(10 * MINUTE, le=30 * DAY)
    """`sensor_dead` fires once a sensor has been missing for this long."""
    drift_after: Duration = Field(6 * HOUR, ge=MINUTE, le=30 * DAY)
    """`sensor_drift` fires once a probe has been far from its estimate, on one side, for this long."""
    ignore: tuple[str, ...] = ()
    """Sensors that raise no `sensor_dead`, `sensor_drift` or `load_fault`, such as those that are often silent."""
