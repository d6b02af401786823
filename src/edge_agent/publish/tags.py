"""The one list of a site's tags, which the scalars, Sparkplug, Home Assistant and Modbus all use."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import get_args

from edge_agent.advice.advisor import LOAD
from edge_agent.advice.loads import Load
from edge_agent.core.payloads import ALERT_NAMES, Alert, AlertState, Flag, Quality
from edge_agent.core.tags import Tag
from edge_agent.core.times import parse_time
from edge_agent.learn.recipe import Recipe
from edge_agent.models import kinds
from edge_agent.models.base import Model
from edge_agent.models.load.switches import may_be_a_state
from edge_agent.publish.messages import CURVE, horizon_name
from edge_agent.site import Site
from edge_agent.tariff.settings import TariffSettings

HEARTBEAT_WRAP = 1 << 15  # It fits a signed 16-bit tag.
TIME = Tag((), ("time",), int, "s", is_detail=True, read=parse_time, topic="readings", name="time")
HEARTBEAT = Tag(
    (), ("ticks",), int, is_detail=True, read=lambda ticks: ticks % HEARTBEAT_WRAP, topic="health", name="heartbeat"
)

_ALERT_STATES: tuple[AlertState, ...] = ("clear", "active", "unknown")
_DEMAND = (
    Tag.of("limit_kw", float, "kW", may_be_open=True),
    *(Tag.of(key, float, "kW") for key in ("mean_kw", "projected_kw", "headroom_kw", "month_peak_kw")),
    Tag.of("probability", float),
    Tag.of("savable", int),
)
_OF_EVERY_PREDICTION = (
    Tag.of("quality", str, words=get_args(Quality)),
    Tag.of("flags", str, words=get_args(Flag), is_detail=True),
)


def site_tags(site: Site, models: Mapping[str, Model]) -> list[Tag]:
    """`models` has at least those given by `file`. The heartbeat is last, so that it moves after the values."""
    by_topic = {
        "readings": [Tag((name,), ("values", name), float, sensor.unit) for name, sensor in site.all_sensors.items()],
        "demand": _DEMAND if site.tariff else (),
        "loads": _of_loads(site, site.all_loads(models.get(LOAD))),
        "cost": _of_cost(site.tariff) if site.tariff and site.tariff.has_prices else (),
        "alerts": _of_alerts(name for name in site.all_sensors if name not in site.alerts.ignore),
    }
    tags = [tag.under(topic) for topic, own in by_topic.items() for tag in own]
    for name, recipe in site.models.items():
        tags += _of_model(name, recipe, models.get(name), site.units)
        if kinds.get(recipe.kind).reads_plans:
            tags += [tag.under(f"{name}/{CURVE}") for tag in (*_of_days(site), *_OF_EVERY_PREDICTION)]
    return [*{tag.name: tag for tag in tags}.values(), TIME, HEARTBEAT]


class CurrentTags:
    """A site's tags for each tick. The list is made again only when a model changes."""

    def __init__(self, site: Site) -> None:
        self._site = site
        self._models: Mapping[str, Model] | None = None
        self._tags: list[Tag] = []

    def of(self, models: Mapping[str, Model]) -> list[Tag]:
        if models != self._models:
            self._models, self._tags = models, site_tags(self._site, models)
        return self._tags


def _of_loads(site: Site, loads: Iterable[Load]) -> Iterator[Tag]:
    """Any sensor that training may find to be a load has its tags from the start, so a register map can name them.

    Tags go by sensor, and so stay the same when loads are found to switch together. The first then has their kW.
    """
    by_sensor = {name: load for load in loads for name in load.draw.sensors}
    is_learned = site.tariff or site.energy_models
    units = site.units
    names = [
        name
        for name in site.all_sensors
        if name in by_sensor or (is_learned and may_be_a_state(name, units.get(name, "")))
    ]
    for name in names:
        load = by_sensor.get(name)
        whole = load.name if load else name
        is_first = bool(load and load.draw.sensors[0] == name)
        for key, unit in ("kw", "kW"), ("kwh", "kWh"):
            yield Tag((name, key), ("loads", whole if is_first else name, key), float, unit, is_detail=not is_first)
        may_be_shed = name in site.loads and site.loads[name].shed is not None
        for key in (("fits", "shed") if may_be_shed else ("fits",)) if site.tariff else ():
            yield Tag((name, key), ("loads", whole, key), int, is_detail=not may_be_shed)
    if names:
        yield Tag.of("other_kw", float, "kW", is_detail=not by_sensor)


def _of_cost(tariff: TariffSettings) -> Iterator[Tag]:
    def tag(unit: str | None, *path: str, counts_from: tuple[str, ...] = ()) -> Tag:
        return Tag(path, path, float, unit, counts_from=counts_from)

    money = tariff.currency or None
    for span in "today", "month":
        for key, unit in ("kwh", "kWh"), ("export_kwh", "kWh"), ("cost", money):
            yield tag(unit, span, key, counts_from=(span, "start"))
        yield from (tag("h", span, f"{key}_hours") for key in ("missing", "excluded", "unpriced"))
    yield from (tag("kWh", "tomorrow", "kwh"), tag(money, "tomorrow", "cost"))
    if tariff.demand_charge is not None:
        yield tag("kW", "month", "peak_kw")
        yield tag(money, "month", "demand_charge", counts_from=("month", "start"))
        yield tag(money, "new_peak_cost")


def _of_alerts(sensors: Iterable[str]) -> Iterator[Tag]:
    for name in ALERT_NAMES:
        yield Tag((name,), (name, "state"), str, words=_ALERT_STATES)
    for name in sensors:
        read = partial(_state_for, name)
        yield Tag(("dead", name), ("sensor_dead",), str, words=_ALERT_STATES, is_detail=True, read=read)


def _state_for(sensor: str, alert: Alert) -> AlertState:
    return alert["state"] if sensor in alert.get("sensors", [sensor]) else "clear"


def _of_days(site: Site) -> Iterator[Tag]:
    units: dict[str, str | None] = {"kwh": "kWh", "kwh_low": "kWh", "kwh_high": "kWh", "peak_kw": "kW"}
    if site.tariff and site.tariff.has_limit:
        units["over_limit"] = None
    if site.tariff and site.tariff.has_prices:
        units["cost"] = site.tariff.currency
    for place, day in enumerate(("rest_of_today", "tomorrow")):
        yield from (Tag((day, key), ("days", place, key), float, unit) for key, unit in units.items())


def _of_model(name: str, recipe: Recipe, model: Model | None, site_units: Mapping[str, str]) -> Iterator[Tag]:
    """What the site file promises, and what the model in use gives, which may be from before that file changed."""
    units = {**site_units, **(model.card.units if model else {})}

    def tags(horizons: Sequence[int], targets: Sequence[str], states: Sequence[str]) -> list[Tag]:
        own = kinds.get(recipe.kind).answers.tags({target: units.get(target) for target in targets}, states)
        topics = [f"{name}/{horizon_name(horizon)}" for horizon in horizons]
        return [tag.under(topic) for topic in topics for tag in (*own, *_OF_EVERY_PREDICTION)]

    if not recipe.file:
        yield from tags(recipe.horizons or recipe.default_horizons, recipe.target, recipe.states)
    if model:
        yield from tags(model.card.horizons, model.card.targets, model.states)
