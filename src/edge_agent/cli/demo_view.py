"""Drawing what the demo's subscriber receives."""

from collections.abc import Iterator, Mapping
from itertools import pairwise
from typing import Any

from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from edge_agent.core.default_sensors import DEFAULT_SENSORS
from edge_agent.core.tags import Messages
from edge_agent.simulator import lit

BAR_WIDTH = 12


def line(received: Messages) -> str:
    """One tick in one line, for output that is not a terminal."""
    readings, now, today = received["readings"], received["energy/now"], received["cost"]["today"]
    missing = ", ".join(f"{name} ({reason})" for name, reason in _faults(readings).items()) or "nothing"
    shed = ", ".join(each["load"] for each in received["demand"]["shed"] or ()) or "nothing"
    return (
        f"{now['time']} simulated  metered {readings['values']['power_kw']:5.2f} kW  "
        f"today {today['cost'] or 0:5.2f} EUR  interval {now['interval']}  "
        f"posterior {' '.join(f'{p:.2f}' for p in now['posterior'])}  missing: {missing}  shed: {shed}"
    )


def screen(received: Messages, footer: str) -> RenderableType:
    readings = received["readings"]
    title = Text.assemble(("SIMULATED DATA", "black on yellow"), f"  What a subscriber receives, {readings['time']}")
    others = [Text(text) for text in _other_messages(received)]
    return Group(
        title, _sensors(readings), "", _posteriors(received), "", _loads(received), "", *others, Text(footer, "dim")
    )


def _faults(readings: Mapping[str, Any]) -> dict[str, str]:
    return {name: reason for name, reason in readings["missing"].items() if name in DEFAULT_SENSORS}


def _sensors(readings: Mapping[str, Any]) -> Table:
    faults = _faults(readings)
    cells = [
        (
            Text(name, "dim"),
            Text(f"MISSING: {faults[name]}", "bold red")
            if name in faults
            else f"{readings['values'][name]:g} {defaults.unit or ''}",
        )
        for name, defaults in DEFAULT_SENSORS.items()
    ]
    half = (len(cells) + 1) // 2
    grid = Table.grid(padding=(0, 1))
    for width in 19, 19, 16, 22:
        grid.add_column(width=width, no_wrap=True)
    for row in range(half):
        grid.add_row(*(cell for pair in cells[row::half] for cell in pair))
    return grid


def _posteriors(received: Messages) -> Table:
    predictions = {topic: payload for topic, payload in received.items() if topic.startswith("energy/")}
    metered = received["readings"]["values"]["power_kw"]
    edges = received["energy/now"]["edges"]
    table = Table("kW", *predictions, box=None, pad_edge=False, padding=(0, 1, 0, 0))
    labels = [f"< {edges[0]:g}", *(f"{low:g}-{high:g}" for low, high in pairwise(edges)), f">= {edges[-1]:g}"]
    for interval, label in enumerate(labels):
        bars = [
            _bar(payload["posterior"][interval], interval == payload["interval"]) for payload in predictions.values()
        ]
        is_metered = interval == sum(metered >= edge for edge in edges)
        table.add_row(label, *bars, Text(f"< metered {metered:.2f}" if is_metered else "", "bold"))
    return table


def _loads(received: Messages) -> RenderableType:
    message, demand = received["loads"], received["demand"]
    table = Table("Load", "kW", "kWh", "", box=None, pad_edge=False, padding=(0, 2, 0, 0))
    for name in lit.LAMP_KW:
        load = message["loads"].get(name, {})
        table.add_row(lit.SENSORS[name]["label"], _figure(load.get("kw")), _figure(load.get("kwh")), _advice(load))
    rest = {name: load["kw"] for name, load in message["loads"].items() if name not in lit.LAMP_KW and load["kw"]}
    also = ", ".join(f"{name} {_figure(kw)}" for name, kw in (rest | {"other": message["other_kw"]}).items())
    block = f"This block is heading for {_figure(demand['projected_kw'])} kW. The limit is {demand['limit_kw']:g} kW."
    cost = f"Today has cost {received['cost']['today']['cost'] or 0:.2f} EUR."
    return Group(table, Text(f"Also, in kW: {also}", "dim"), f"{block} {cost}")


def _advice(load: Mapping[str, Any]) -> Text:
    if load.get("shed"):
        return Text("SWITCH OFF NOW", "bold red")
    if load.get("kw") or load.get("fits") is None:
        return Text("")
    return Text("may start", "green") if load["fits"] else Text("no room to start", "yellow")


def _figure(value: float | None) -> str:
    return "?" if value is None else f"{value:.1f}"


def _bar(probability: float, is_most_probable: bool) -> Text:
    bar = ("█" * round(probability * BAR_WIDTH)).ljust(BAR_WIDTH, "·")
    return Text.assemble((bar, "green" if is_most_probable else "dim"), f" {probability:4.0%}")


def _other_messages(received: Messages) -> Iterator[str]:
    if mould := received.get("mould/now"):
        yield f"{'mould/now':14} {mould['target']}: {mould['state']} ({mould['probability']:.0%}, illustrative)"
    for topic, payload in received.items():
        if topic.startswith(("climate/", "crop/")):
            values = (f"{name} {each['value']:.1f}" for name, each in payload["values"].items() if each["value"])
            yield f"{topic:14} {', '.join(values)}"
    if (curve := received.get("outlook/curve")) and (day := curve["days"][1])["cost"] is not None:
        energy = f"{day['kwh']:.0f} kWh ({day['kwh_low']:.0f} to {day['kwh_high']:.0f})"
        yield f"{'outlook/curve':14} tomorrow {energy}, peak {day['peak_kw']:.1f} kW, {day['cost']:.2f} EUR"
    demand, alerts = received["demand"], received["alerts"]
    if demand["probability"] is not None:
        yield f"{'demand':14} {demand['probability']:.0%} chance of passing {demand['limit_kw']:g} kW within the hour"
    active = [name for name, alert in alerts.items() if isinstance(alert, dict) and alert["state"] == "active"]
    yield f"{'alerts':14} {', '.join(active) or 'none active'}"
