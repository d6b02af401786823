"""The `loads` topic: what each load draws now, and its kWh."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from edge_agent.advice.latch import grace
from edge_agent.core.memory import Memory
from edge_agent.core.times import HOUR, MINUTE
from edge_agent.models.load.draw import Draw, Draws
from edge_agent.models.load.settings import LoadSettings
from edge_agent.table import Frame, Table

Values = Mapping[str, float | None]


class Fault(NamedTuple):
    """What `load_fault` has found of a load."""

    share: float | None = 1
    """Of its draw, that it still draws. None if another load may be the faulty one."""
    is_stuck: bool = False
    """It runs whatever its state says."""


class Load(NamedTuple):
    draw: Draw
    label: str
    order: int | None = None
    """Its `shed` number; None if it must not be switched off."""
    fault: Fault = Fault()

    @property
    def name(self) -> str:
        return self.draw.name

    def kw(self, values: Values) -> float | None:
        """What it really draws, as far as is known."""
        kw = self.draw.kw_at(self.draw.full if self.fault.is_stuck else self.draw.level(values))
        if not kw:
            return kw
        return None if self.fault.share is None else kw * self.fault.share

    def is_on(self, values: Values) -> bool | None:
        level = self.draw.level(values)
        return None if level is None else level > 0


class LoadAdvice(NamedTuple):
    fits: bool | None = None
    shed: bool | None = None


def loads_of(draws: Draws, settings: Mapping[str, LoadSettings], label: Callable[[str], str]) -> list[Load]:
    """`draws` is as `Site.draws` gives it."""
    loads = []
    for whole in draws.values():
        for draw in _parted(whole, [settings.get(name, LoadSettings()) for name in whole.sensors]):
            orders = [order for name in draw.sensors if name in settings and (order := settings[name].shed) is not None]
            loads.append(Load(draw, draw.label(label), max(orders, default=None)))
    return loads


def _parted(draw: Draw, members: Sequence[LoadSettings]) -> Iterator[Draw]:
    """Loads that have always switched together stay one, unless nameplates part them or only some may be shed."""
    plates = [each.kw for each in members if each.kw]
    is_shared_out = len(plates) == len(members) and sum(plates) != 0
    if len(members) == 1 or not (is_shared_out or len({each.shed is None for each in members}) > 1):
        yield draw
        return
    scale = draw.kw / sum(plates) if is_shared_out and draw.kw is not None else 1
    for name, each in zip(draw.sensors, members, strict=True):
        yield Draw(sensors=(name,), kw=each.kw and each.kw * scale, full=each.full or draw.full)


@dataclass
class _Counts:
    """All by the load's first sensor, which stays the same when a later training groups it differently."""

    minute: float | None = None
    kwh: dict[str, float] = field(default_factory=dict)
    kw_per_level: dict[str, float] = field(default_factory=dict)
    levels: dict[str, float] = field(default_factory=dict)
    stuck_at: dict[str, float] = field(default_factory=dict)


class LoadCounters:
    """Counts once a minute, as the history does. So the history can bring back what was counted but not yet saved."""

    def __init__(self, period: float, memory: Memory) -> None:
        self._period = max(period, MINUTE)
        self._counts = memory.keep("load counters", _Counts)

    def history_needed(self) -> tuple[list[str], float, float] | None:
        """The sensors and the span that `catch_up` wants."""
        counts = self._counts
        if counts.minute is None or not counts.kw_per_level:
            return None
        return list(counts.kw_per_level), counts.minute + MINUTE, counts.minute + 30 * MINUTE

    def catch_up(self, history: Table) -> None:
        for time, row in history.each_row():
            self._count(time, row)

    def payload(
        self, frame: Frame, loads: Sequence[Load], meter: str | None, advice: Mapping[str, LoadAdvice]
    ) -> dict[str, Any]:
        """payloads.Loads without `time` and `expires`."""
        counts, values = self._counts, frame.values
        counts.kw_per_level = {
            load.draw.sensors[0]: abs(load.draw.kw) / load.draw.full * (load.fault.share or 0)
            for load in loads
            if load.draw.kw is not None
        }
        counts.stuck_at = {load.draw.sensors[0]: load.draw.full for load in loads if load.fault.is_stuck}
        self._count(frame.time, values)
        kws = [load.kw(values) for load in loads]
        each = {
            load.name: {
                "kw": _rounded(kw),
                "kwh": _rounded(counts.kwh.get(load.draw.sensors[0])),
                **advice.get(load.name, LoadAdvice())._asdict(),
            }
            for load, kw in zip(loads, kws, strict=True)
        }
        total = values.get(meter or "")
        return {"loads": each, "other_kw": None if total is None else _rounded(total - sum(filter(None, kws)))}

    def _count(self, time: float, values: Values) -> None:
        counts, minute = self._counts, time // MINUTE * MINUTE
        if minute == counts.minute:
            return
        passed = minute - (counts.minute or 0)
        hours = (passed if 0 < passed <= grace(self._period) else self._period) / HOUR
        for name, kw in counts.kw_per_level.items():
            counts.kwh[name] = counts.kwh.get(name, 0) + kw * counts.levels.get(name, 0) * hours
        counts.minute = minute
        counts.levels = {name: level for name in counts.kw_per_level if (level := values.get(name) or 0) > 0}
        counts.levels |= counts.stuck_at


def _rounded(value: float | None) -> float | None:
    return None if value is None else round(value, 3) + 0.0
