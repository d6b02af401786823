"""What every result is told in."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from edge_agent.models.base import Listing

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Plot = Callable[["Figure"], None]
"""Draws on an empty figure. Only a page calls it, so that the terminal never waits for matplotlib."""

BLUE, ORANGE, GREEN, RED, GREY = "#2a6fb0", "#d9822b", "#2f8f5b", "#c0392b", "#8a949e"
INK = "#1d2730"
COLOURS = (BLUE, ORANGE, GREEN, RED, "#7d5ba6", "#1b9aaa", GREY)
WIDTH = 9.0
"""Of a plot, in inches."""


@dataclass(frozen=True)
class Chapter:
    listing: Listing
    plots: Sequence[Plot] = ()
    only: Literal["page", "terminal"] | None = None


def for_terminal(chapters: Sequence[Chapter]) -> list[Listing]:
    return [chapter.listing for chapter in chapters if chapter.only != "page"]


def fixed(value: float | None, spec: str = ".3f") -> str:
    return "" if value is None else format(value, spec)


def percent(share: float | None) -> str:
    return fixed(share, ".1%")


def amount(value: float | None, unit: str = "") -> str:
    """A quantity of any size, to three figures or its whole part."""
    if value is None:
        return ""
    return f"{fixed(value, '.0f' if abs(value) >= 99.95 else '#.3g')} {unit}".rstrip()


def ahead(horizon_min: int) -> str:
    return f"{horizon_min} min" if horizon_min else "now"


def short(name: str) -> str:
    """A name that leaves a plot room for its data."""
    return name if len(name) <= 30 else f"{name[:14]}…{name[-15:]}"
