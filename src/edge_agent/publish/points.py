"""A tick's messages as single named values, for the outputs that can't carry JSON."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple
from urllib.parse import quote

from edge_agent.publish.tick import Messages

Value = float | int | str | None
Path = tuple[str | int, ...]

_DEMAND_KW = ("limit_kw", "mean_kw", "projected_kw", "headroom_kw", "month_peak_kw")


class Point(NamedTuple):
    levels: tuple[str, ...]
    """Its name below its message's topic."""
    path: Path
    """Where it is in the message."""
    type: type[float | int | str]
    unit: str | None = None
    may_be_open: bool = False
    """A null means that there is no such bound, not that it is unknown."""

    def name(self, topic: str) -> str:
        return "/".join([topic, *map(as_topic_level, self.levels)])

    def value(self, message: Mapping[str, Any]) -> Value:
        found: Any = message
        for step in self.path:
            found = found[step]
        if isinstance(found, list):
            return ",".join(found) or "none"
        return None if found is None or found != found else self.type(found)


def as_topic_level(text: str) -> str:
    """Users' names may hold what a topic can't. Those characters are percent-encoded."""
    if text.isidentifier():
        return text
    return "".join(quote(c, safe="") if c in "/+#%" or not c.isprintable() else c for c in text)


def flatten(messages: Messages) -> Iterator[tuple[str, Point, Value]]:
    for topic, message in messages.items():
        for point in points_of(topic, message):
            yield point.name(topic), point, point.value(message)


def points_of(topic: str, message: Mapping[str, Any]) -> list[Point]:
    if topic == "readings":
        return [Point((sensor,), ("values", sensor), float) for sensor in message["values"]]
    if topic == "alerts":
        return [Point((name,), (name, "state"), str) for name, alert in message.items() if isinstance(alert, Mapping)]
    if topic == "demand":
        amounts = [_field(key, float, "kW", may_be_open=key == "limit_kw") for key in _DEMAND_KW]
        return [*amounts, _field("probability", float)]
    if topic == "health":
        return []
    return [*_prediction_points(message), _field("quality", str), _field("flags", str)]


def _field(key: str, kind: type[float | int | str], unit: str | None = None, *, may_be_open: bool = False) -> Point:
    return Point((key,), (key,), kind, unit, may_be_open)


def _prediction_points(message: Mapping[str, Any]) -> list[Point]:
    if "interval" in message:
        return [
            _field("interval", int),
            _field("probability", float),
            _field("expected", float, message["unit"]),
            _field("low", float, message["unit"], may_be_open=True),
            _field("high", float, message["unit"], may_be_open=True),
            *(Point(("posterior", str(i)), ("posterior", i), float) for i in range(len(message["posterior"]))),
        ]
    if "states" in message:
        posterior = [Point(("posterior", state), ("posterior", i), float) for i, state in enumerate(message["states"])]
        return [_field("state", str), _field("probability", float), *posterior]
    return [
        Point((target, key), ("values", target, key), float, estimate["unit"])
        for target, estimate in message["values"].items()
        for key in ("value", "low", "high")
    ]
