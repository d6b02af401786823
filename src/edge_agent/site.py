"""The site file."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import chain
from math import inf
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Self

from pydantic import BeforeValidator, Field, ValidationInfo, model_validator

from edge_agent.advice.advisor import LOAD, PEAK
from edge_agent.advice.loads import Load, loads_of
from edge_agent.advice.settings import AlertSettings
from edge_agent.core.errors import UserError, did_you_mean, naming
from edge_agent.core.settings import Duration, Listen, Section, SitePath, Zone, host_and_port, read_toml, validate
from edge_agent.core.times import HOUR, MINUTE
from edge_agent.core.units import plain_unit
from edge_agent.history.plans import Version
from edge_agent.history.settings import HistorySettings
from edge_agent.learn.electrical import is_kw
from edge_agent.learn.recipe import Recipe
from edge_agent.modbus_server.settings import ModbusServerSettings
from edge_agent.models import kinds
from edge_agent.models.base import Model
from edge_agent.models.load.draw import Draw, Draws
from edge_agent.models.load.model import LoadModel
from edge_agent.models.load.settings import LoadSettings, with_nameplates
from edge_agent.mqtt.settings import BrokerSettings, HomeAssistantSettings, MqttSettings, SparkplugSettings, TopicLevel
from edge_agent.notify.settings import NotifySettings
from edge_agent.plans import profiles
from edge_agent.plans.settings import SCHEDULES, PlanSettings
from edge_agent.plans.timeline import Plans
from edge_agent.sources.sensor import SensorName
from edge_agent.sources.settings import SourceSettings
from edge_agent.tariff.settings import TariffSettings

if TYPE_CHECKING:
    from edge_agent.history.store import History

FIXED_TOPICS = ("status", "health", "readings", "demand", "alerts", "backlog", "scalar")
_NEVER_A_LEVEL = ("c", "f", "k", "ppm", "m/s", "kwh")  # A level may be in Hz, A or kW, or for solar panels in W/m².


class SiteSettings(Section):
    """The site as a whole."""

    name: TopicLevel
    """The site's name, as it appears in topics."""
    timezone: Zone = "UTC"
    """The zone of the site's wall clock, such as "Europe/Madrid"."""
    period: Duration = Field(MINUTE, ge=1, le=HOUR)
    """Time between ticks, from "1s" to "1h"."""
    state_dir: SitePath = Field(Path("state"), validate_default=True)
    """The folder for history, outbox and self-trained models."""
    latitude: float | None = Field(None, ge=-90, le=90)
    """Degrees north, for a weather forecast."""
    longitude: float | None = Field(None, ge=-180, le=180)
    """Degrees east, for a weather forecast."""


class WebSettings(Section):
    """The read-only status page."""

    listen: Listen = "127.0.0.1:8080"
    """Address and port. With only a port, other machines cannot connect. The page has no login."""

    @property
    def address(self) -> tuple[str, int]:
        return host_and_port(self.listen)


def _recipe_of_its_kind(settings: Any, info: ValidationInfo) -> Any:
    if not isinstance(settings, Mapping):
        return settings
    settings = {"kind": kinds.DEFAULT, **settings}
    return kinds.get(settings["kind"], or_internal=False).recipe_type.model_validate(settings, context=info.context)


class Site(SourceSettings):
    """A site file. Unknown keys are refused, and relative paths start at the file's folder.

    It may have 10 MB, and a dotted key 64 parts.
    """

    site: SiteSettings
    mqtt: MqttSettings
    models: dict[TopicLevel, Annotated[Recipe, BeforeValidator(_recipe_of_its_kind)]] = Field(default_factory=dict)
    history: HistorySettings = Field(default_factory=HistorySettings)
    tariff: TariffSettings | None = None
    loads: dict[str, LoadSettings] = Field(default_factory=dict)
    plans: dict[SensorName, PlanSettings] = Field(default_factory=dict)
    alerts: AlertSettings = Field(default_factory=AlertSettings)
    sparkplug: SparkplugSettings | None = None
    homeassistant: HomeAssistantSettings | None = None
    modbus_server: ModbusServerSettings | None = None
    notify: NotifySettings | None = None
    web: WebSettings | None = None

    @model_validator(mode="after")
    def _check_names(self) -> Self:
        for name, recipe in self.models.items():
            if name.lower() in FIXED_TOPICS or (name.lower() == "cost" and self.tariff and self.tariff.has_prices):
                raise UserError(f"models.{name}: {name!r} is a fixed topic. Give the model another name.")
            if name in (PEAK, LOAD):
                raise UserError(f"models.{name}: The alerts use that name. Give the model another.")
            if recipe.file is None:
                if not recipe.target:
                    raise UserError(f"models.{name}: Give the sensor to predict as `target`, or a model as `file`.")
                self._require_sensors(f"models.{name}.target", recipe.target)
                self._require_sensors(f"models.{name}.inputs", recipe.inputs or ())
        if self.tariff:
            self._require_sensors("tariff", self.tariff.sensors)
            if not self.is_in_kw(self.tariff.meter):
                unit = self.units[self.tariff.meter]
                raise UserError(
                    f"tariff.meter: {self.tariff.meter!r} is in {unit}, and must be in kW. "
                    "Give a power a `scale`. For a kWh counter, add a sensor with `counter`, and name that one."
                )
            known = [*self.plans, *self.all_sensors]
            for name in self.tariff.price_plans:
                if name not in known:
                    raise UserError(f"tariff: There is no plan {name!r} to take a price from. Add [plans.{name}].")
        self._require_sensors("loads", tuple(self.loads))
        if self.tariff and self.tariff.meter in self.loads:
            raise UserError(f"loads.{self.tariff.meter}: That is the meter. Name a load after its switch or level.")
        highest = self.tariff.most_allowed if self.tariff else inf
        for name, load in self.loads.items():
            if plain_unit(unit := self.units.get(name, "")) in _NEVER_A_LEVEL:
                raise UserError(f"loads.{name}: That sensor is in {unit}. Name a load after its switch or level.")
            if load.kw and load.kw > 10 * highest:
                raise UserError(f"loads.{name}.kw: {load.kw:g} is over ten times the limit. Give it in kW, not in W.")
        self._require_sensors("alerts.ignore", self.alerts.ignore)
        if SCHEDULES in self.plans:
            raise UserError(f"plans.{SCHEDULES}: [[tariff.schedules]] use that name. Give the plan another.")
        for name, plan in self.all_plans.items():
            if plan.mqtt and (broker := plan.mqtt.broker) and broker not in self.brokers:
                raise UserError(f"plans.{name}: There is no broker {broker!r}. {did_you_mean(broker, self.brokers)}")
        return self

    @property
    def units(self) -> dict[str, str]:
        return {name: sensor.unit for name, sensor in self.all_sensors.items() if sensor.unit}

    def is_in_kw(self, sensor: str) -> bool:
        return is_kw(self.units.get(sensor))

    @cached_property
    def meter(self) -> str | None:
        """The main meter: the tariff's, the first energy model's target, or else `power_kw`."""
        if self.tariff:
            return self.tariff.meter
        targets = (self.targets_of(name)[0] for name in self.energy_models)
        return next((name for name in chain(targets, ["power_kw"]) if name in self.all_sensors), None)

    @property
    def energy_models(self) -> list[str]:
        return [name for name, recipe in self.models.items() if kinds.get(recipe.kind).predicts_demand]

    @property
    def outlooks(self) -> list[str]:
        return [name for name, recipe in self.models.items() if kinds.get(recipe.kind).reads_plans]

    def tariff_of(self, sensor: str) -> TariffSettings | None:
        """Limits and prices apply only to the tariff's own meter."""
        return self.tariff if self.tariff and self.tariff.meter == sensor else None

    def targets_of(self, model: str) -> tuple[str, ...]:
        """A model that is given by `file` may leave them to its file."""
        recipe = self.models[model]
        return kinds.load(recipe.file).card.targets if recipe.file and not recipe.target else recipe.target

    @property
    def tariff_with_counter(self) -> TariffSettings | None:
        """Where [tariff] names no counter, it gets the meter's own."""
        if not (tariff := self.tariff):
            return None
        return tariff.model_copy(update={"counter": tariff.counter or self.counter_of(tariff.meter)})

    @property
    def seldom_measured(self) -> list[str]:
        """A crop that is weighed once a week is not a dead sensor in between."""
        seldom = (recipe for recipe in self.models.values() if kinds.get(recipe.kind).is_seldom_measured)
        return [name for recipe in seldom for name in recipe.target]

    @property
    def all_brokers(self) -> list[BrokerSettings]:
        return [self.mqtt, *self.brokers.values(), *(self.sparkplug.brokers if self.sparkplug else ())]

    def draws(self, learned: Draws | None = None) -> dict[str, Draw]:
        """The load model's draws, if there is one yet, with the nameplates of [loads] filled in."""
        present = {name: draw for name, draw in (learned or {}).items() if set(draw.sensors) <= self.all_sensors.keys()}
        return with_nameplates(present, self.loads, self.units)

    @cached_property
    def all_plans(self) -> dict[str, PlanSettings]:
        """Every plan, with profiles expanded and the site's place filled in."""
        found = {}
        for name, plan in self.plans.items():
            with naming(f"plans.{name}"):
                expanded = profiles.expand(name, plan, self.units.get(name)) if plan.profile else plan
                found[name] = expanded.at_place(self.site.latitude, self.site.longitude)
        return found

    def plan_from_file(self, name: str) -> Version | None:
        """None unless it is a plan with a `file`. It loads pandas, so it is for commands."""
        from edge_agent.plans.file import read_file
        from edge_agent.plans.sources import in_site_units

        if not (plan := self.all_plans.get(name)) or not plan.file:
            return None
        with naming(f"plans.{name}"):
            version = read_file(name, plan, plan.timezone or self.zone, self.units.get(name))
            return in_site_units(version, plan, self.all_sensors.get(name))

    def plans_of(self, versions: Mapping[str, Sequence[Version]]) -> Plans:
        max_ages = {name: plan.max_age for name, plan in self.all_plans.items() if plan.max_age}
        return Plans({name: versions.get(name, ()) for name in self.plans}, self.zone, max_ages, self.tariff)

    def plans_for(self, target: str, inputs: Sequence[str] | None = None) -> list[str]:
        """The plans that an outlook reads: all but the prices, and the sensors that its `inputs` leave out."""
        left_out = {target, *(self.tariff.price_plans if self.tariff else ())}
        if inputs is not None:
            left_out |= self.all_sensors.keys() - inputs
        if self.tariff and self.tariff.meter != target:
            left_out.add(SCHEDULES)
        return [name for name in self.plans_of({}).names if name not in left_out]

    def stored_plans(self, history: "History", start: float) -> Plans:
        """The plans from `start` on, with what was planned at each time since."""
        return self.plans_of({name: history.plan_versions(name, start) for name in self.plans})

    def all_loads(self, model: Model | None) -> list[Load]:
        """Those of [loads], and those that the load model has found."""
        return loads_of(self.draws(model.draws if isinstance(model, LoadModel) else None), self.loads, self.label)

    def _require_sensors(self, place: str, names: tuple[str, ...]) -> None:
        for name in names:
            if name not in self.all_sensors:
                raise UserError(f"{place}: There is no sensor {name!r}. {did_you_mean(name, self.all_sensors)}")


def load_site(path: str | PathLike[str]) -> Site:
    """Read and check a site file."""
    return validate(Site, read_toml(Path(path)), source=Path(path))
