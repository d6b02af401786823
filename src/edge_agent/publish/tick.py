"""What one tick hands to the outputs."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from edge_agent.table import Frame

Messages = Mapping[str, Mapping[str, Any]]
"""Payloads by topic under the site's prefix: "readings", "<model>/now", "demand", "alerts", "health"."""


@dataclass(frozen=True, slots=True)
class Tick:
    """Other threads read it later, so nothing in it may change once it is published."""

    frame: Frame
    messages: Messages
