"""The site file's section about history."""

from pydantic import Field

from edge_agent.core.settings import Duration, Section
from edge_agent.core.times import DAY


class HistorySettings(Section):
    """The recorded readings."""

    retention: Duration = Field(730 * DAY, ge=DAY)
    """How long to keep the history. Only the time in which the daemon runs is counted."""
