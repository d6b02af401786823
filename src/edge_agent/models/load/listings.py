"""The draws as a table for people."""

from collections.abc import Callable, Mapping

from edge_agent.core.times import format_time
from edge_agent.models.listings import Listing
from edge_agent.models.load.draw import Draw, Draws, kw_text
from edge_agent.models.load.switches import FEWEST_SWITCHINGS


def draws_listing(
    draws: Draws, zone: str, label: Callable[[str], str] = str, kwh: Mapping[str, float | None] | None = None
) -> Listing:
    header = ["Load", "kW", "Low", "High", "At level", "Switchings", *(["kWh"] if kwh is not None else [])]
    rows, notes = [], []
    for name, draw in sorted(draws.items(), key=lambda item: -abs(item[1].kw or 0)):
        called = draw.label(label)
        row = [
            called,
            "unknown" if draw.kw is None else draw.kw,
            draw.low,
            draw.high,
            f"{draw.full:g}",
            draw.switchings,
        ]
        rows.append(row if kwh is None else [*row, None if (used := kwh[name]) is None else f"{used:.1f}"])
        notes += [f"{called}: {text}" for text in _remarks(draw, zone)]
    if not draws:
        notes.append("No sensor is a switch or a level. Name the sensors of devices under [loads] in the site file.")
    return Listing("What each load draws", header, rows, notes)


def _remarks(draw: Draw, zone: str) -> list[str]:
    remarks = []
    if len(draw.sensors) > 1:
        remarks.append("they always switch together, so this is their sum.")
    if draw.kw is None or draw.is_nameplate:
        why = "too few switchings" if draw.switchings < FEWEST_SWITCHINGS else "its steps are too unclear"
        remarks.append(f"{why} to learn from{', so this is the nameplate' if draw.is_nameplate else ''}.")
    if draw.changed_at and draw.kw_before is not None:
        remarks.append(f"it drew {kw_text(draw.kw_before)} until {format_time(draw.changed_at, zone)[:10]}.")
    if draw.stopped_at:
        remarks.append(
            f"since {format_time(draw.stopped_at, zone)[:10]} the meter doesn't follow it. Check the device."
        )
    return remarks
