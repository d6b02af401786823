"""The part of the site file that says where readings come from."""

from collections import defaultdict
from collections.abc import Hashable, Iterator
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from typing import Self

from pydantic import Field, model_validator

from edge_agent.core.default_sensors import DEFAULT_SENSORS, Defaults
from edge_agent.core.errors import UserError, did_you_mean
from edge_agent.core.settings import Section
from edge_agent.core.units import same_unit
from edge_agent.mqtt.settings import BrokerSettings
from edge_agent.sources.modbus.settings import BusSettings
from edge_agent.sources.sensor import SOURCE_KEYS, DeviceSettings, SensorName, SensorSettings

MAIN_BROKER = "mqtt"
"""The name that the broker of `[mqtt]` has in `health`."""
_SPELLINGS = {"kw": "kW", "kwh": "kWh", "kva": "kVA", "co2": "CO₂", "ph": "pH", "ec": "EC", "rh": "RH"}
_ELECTRICAL_UNITS = {"w", "kw", "mw", "wh", "kwh", "mwh", "a", "v", "va", "kva", "var", "kvar", "kvarh", "hz"}


def _with_defaults(sensors: dict[str, SensorSettings]) -> dict[str, SensorSettings]:
    """Complete each sensor after the one that it is like."""
    needs = {name: {sensor.like} & sensors.keys() - {name} for name, sensor in sensors.items()}
    done: dict[str, SensorSettings] = {}
    try:
        order = [str(name) for name in TopologicalSorter(needs).static_order()]
    except CycleError as error:
        raise UserError(f"sensors.{error.args[1][0]}.like: It goes in a circle: {' > '.join(error.args[1])}.") from None
    for name in order:
        sensor = sensors[name]
        like = sensor.like or name
        other = done.get(like)
        known = Defaults(other.unit, other.range, other.frozen_after) if other else DEFAULT_SENSORS.get(like)
        if sensor.like and not known:
            choices = [each for each in {**sensors, **DEFAULT_SENSORS} if each != name]
            raise UserError(f"sensors.{name}.like: There is no other sensor {like!r}. {did_you_mean(like, choices)}")
        if sensor.like and known and not same_unit(sensor.unit, known.unit):
            raise UserError(f"sensors.{name}.like: {like} is in {known.unit}, but this sensor is in {sensor.unit}.")
        done[name] = sensor.with_defaults(known)
    return {name: done[name] for name in sensors}


class SourceSettings(Section):
    """Buses, brokers, devices and sensors."""

    buses: dict[str, BusSettings] = Field(default_factory=dict)
    brokers: dict[str, BrokerSettings] = Field(default_factory=dict)
    devices: dict[SensorName, DeviceSettings] = Field(default_factory=dict)
    sensors: dict[SensorName, SensorSettings] = Field(default_factory=dict)

    @property
    def zone(self) -> str:
        """The zone of the site's wall clock, where these settings are part of a site file."""
        return site.timezone if (site := getattr(self, "site", None)) else "UTC"

    @cached_property
    def all_sensors(self) -> dict[str, SensorSettings]:
        """Every sensor, with profiles expanded and defaults applied."""
        found: dict[str, SensorSettings] = {}
        if self.devices:
            from edge_agent.sources.profiles.expansion import expand_devices

            found = expand_devices(self.devices)
        for name, sensor in self.sensors.items():
            if name in found and sensor.has_source:
                raise UserError(f"sensors.{name}: A device already has a sensor of this name. Rename one of them.")
            if name in found:
                sensor = found[name].adjusted(sensor)
            elif not sensor.has_source:
                problem = f"sensors.{name}: Say where it comes from, with one of: {', '.join(SOURCE_KEYS)}."
                if self.devices:
                    problem += f" To adjust a device's sensor, use its exact name. {did_you_mean(name, found)}"
                raise UserError(problem)
            found[name] = sensor
        return _with_defaults(found)

    def label(self, name: str) -> str:
        """What to call a sensor, or anything else with a name, in text for people."""
        if (sensor := self.all_sensors.get(name)) and sensor.label:
            return sensor.label
        first, *rest = [_SPELLINGS.get(word, word) for word in name.replace("_", " ").split()] or [name]
        return " ".join([first.capitalize() if first.islower() else first, *rest])

    def derived(self) -> list[str]:
        """The derived sensors, each after those that it needs."""
        parts = {name: sensor.parts for name, sensor in self.all_sensors.items() if sensor.parts}
        try:
            return [name for name in TopologicalSorter(parts).static_order() if name in parts]
        except CycleError as error:
            circle = error.args[1]
            raise UserError(f"sensors.{circle[0]}: It is derived from itself: {' > '.join(circle)}.") from None

    def related(self) -> dict[str, frozenset[str]]:
        """For each sensor, the others that are derived from it or into it, or are readings of the same meter."""
        family = {name: {name} for name in self.all_sensors}
        for group in self._groups():
            merged = set().union(*(family[name] for name in group))
            family.update(dict.fromkeys(merged, merged))
        return {name: frozenset(members - {name}) for name, members in family.items()}

    def _groups(self) -> Iterator[list[str]]:
        meters: dict[Hashable, list[str]] = defaultdict(list)
        for name, sensor in self.all_sensors.items():
            yield [name, *sensor.parts, *filter(None, [sensor.energy])]
            if sensor.meter:
                meters[sensor.meter].append(name)
            # One PLC or topic often carries pumps and probes too, so only its electrical readings go together.
            if (sensor.unit or "").lower() in _ELECTRICAL_UNITS:
                if sensor.modbus:
                    meters[sensor.modbus.bus, sensor.modbus.unit].append(name)
                elif sensor.mqtt:
                    meters[sensor.mqtt.broker, sensor.mqtt.topic].append(name)
        yield from meters.values()

    def counter_of(self, name: str) -> str | None:
        """The cumulative kWh sensor behind or beside a power sensor."""
        sensor = self.all_sensors[name]
        return sensor.counter.sensor if sensor.counter else sensor.energy

    @model_validator(mode="after")
    def _check_sources(self) -> Self:
        self._check_connections()
        for name, sensor in self.all_sensors.items():
            self._check_source(f"sensors.{name}" if name in self.sensors else f"devices (sensor {name})", sensor)
            self._check_parts(f"sensors.{name}", sensor)
        self.derived()
        return self

    def _check_connections(self) -> None:
        taken: dict[Hashable, str] = {}
        for name, bus in self.buses.items():
            if (other := taken.setdefault((bus.endpoint.place, bus.endpoint.port), name)) != name:
                raise UserError(f"buses.{name}: It has the address of buses.{other}. Put all their units on one bus.")
        names = [*self.buses, *self.brokers, MAIN_BROKER]
        if twice := [name for name in names if names.count(name) > 1]:
            raise UserError(f"The name {twice[0]!r} is taken by another bus or broker. Choose another.")

    def _check_source(self, place: str, sensor: SensorSettings) -> None:
        if point := sensor.modbus:
            if point.bus not in self.buses:
                raise UserError(f"{place}: There is no bus {point.bus!r}. {did_you_mean(point.bus, self.buses)}")
            if point.unit == 0 and self.buses[point.bus].endpoint.scheme != "tcp":
                raise UserError(f"{place}: On an RTU bus unit 0 is the broadcast, which never answers. Ids start at 1.")
        if sensor.mqtt and (broker := sensor.mqtt.broker) and broker not in self.brokers:
            raise UserError(f"{place}: There is no broker {broker!r}. {did_you_mean(broker, self.brokers)}")

    def _check_parts(self, place: str, sensor: SensorSettings) -> None:
        sensors = self.all_sensors
        for name in [*sensor.parts, *filter(None, [sensor.energy])]:
            if name not in sensors:
                raise UserError(f"{place}: There is no sensor {name!r}. {did_you_mean(name, sensors)}")
            if name not in sensor.sum + sensor.minus and not same_unit(sensors[name].unit, "kWh"):
                raise UserError(f"{place}: {name} counts {sensors[name].unit}. Give it a `scale` that makes it kWh.")
        if sensor.counter and not same_unit(sensor.unit, "kW"):
            raise UserError(f"{place}: Power from a counter is in kW, not {sensor.unit}.")
        if sensor.sum:
            units = sorted(filter(None, {sensor.unit, *(sensors[name].unit for name in sensor.parts)}))
            if not all(same_unit(unit, units[0]) for unit in units):
                raise UserError(f"{place}: The sum mixes {' and '.join(units)}. Scale its parts to one unit.")
