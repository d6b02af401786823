"""All of a site's sources, as one frame per tick."""

import threading
from collections import defaultdict
from collections.abc import Mapping
from math import nan
from time import monotonic
from typing import TYPE_CHECKING, Self

from edge_agent.core.clock import Clock, wait_for_all
from edge_agent.core.memory import Memory
from edge_agent.core.payloads import SourceHealth
from edge_agent.mqtt.settings import BrokerSettings
from edge_agent.sources.modbus.settings import ModbusPoint
from edge_agent.sources.reading import Reading, Reason, from_file
from edge_agent.sources.refining import Refiner
from edge_agent.sources.sensor import MQTT_MAX_AGE
from edge_agent.sources.settings import MAIN_BROKER, SourceSettings
from edge_agent.table import Frame

if TYPE_CHECKING:
    from edge_agent.sources.modbus.bus import Bus
    from edge_agent.sources.mqtt.feed import Feed
    from edge_agent.sources.mqtt.subscriber import Subscriber


class Collector:
    """Its MQTT connections use `client_id` with a suffix. Modbus and MQTT code loads only if a sensor needs it."""

    def __init__(
        self,
        settings: SourceSettings,
        main_broker: BrokerSettings,
        client_id: str,
        clock: Clock,
        before: "Collector | None" = None,
        recorded: Mapping[str, float] | None = None,
        memory: Memory | None = None,
    ) -> None:
        """`before` is the stopped collector that a reload replaces. Its unchanged MQTT sensors keep their values.

        `recorded` is a row that a replay keeps up to date. It takes the place of every bus and broker.
        """
        self._sensors = settings.all_sensors
        self._feeds: dict[str, Feed] = {}
        if before:
            self._feeds = {
                name: feed for name, feed in before._feeds.items() if before._sensors[name] == self._sensors.get(name)
            }
        self._clock = clock
        self._started = clock.monotonic()
        self._derived = settings.derived()
        self._refiner = Refiner(settings, memory)
        self._messages = 0
        self._arrival = threading.Condition()
        self._recorded = recorded
        self._buses = self._make_buses(settings) if recorded is None else {}
        self._subscribers = self._make_subscribers(settings, main_broker, client_id) if recorded is None else {}

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def start(self) -> None:
        for bus in self._buses.values():
            bus.start()
        for subscriber in self._subscribers.values():
            subscriber.connection.start()

    def stop(self) -> None:
        for bus in self._buses.values():
            bus.stop()
        for subscriber in self._subscribers.values():
            subscriber.connection.stop()
        for bus in self._buses.values():
            bus.join()

    def read(self, budget: float) -> dict[str, Reading]:
        """Every sensor, as soon as all buses have answered and at the latest after `budget` real seconds."""
        deadline, now = monotonic() + budget, self._clock.monotonic()
        readings = {} if self._recorded is None else self._read_row(self._recorded)
        # Messages come first, so that one which arrives during a slow poll is not dated before its time.
        for subscriber in self._subscribers.values():
            readings |= subscriber.read(now)
        for bus in self._buses.values():
            bus.begin(now, budget, deadline)
        for bus in self._buses.values():
            readings |= bus.finish()
        self._refiner.refine(readings, now, self._clock.time())
        return readings

    def poll(self, time: float, budget: float) -> Frame:
        """The same readings, as the frame of the tick at `time`."""
        readings = self.read(budget)
        values, missing, ages = {}, {}, {}
        for name in self._sensors:
            values[name], reason, _, _, age = readings[name]
            if reason:
                missing[name] = reason.value
            elif age:
                ages[name] = age
        return Frame(time, values, missing, ages, awaited=self._awaited(missing))

    def health(self) -> dict[str, SourceHealth]:
        buses = {name: bus.health() for name, bus in self._buses.items()}
        return buses | {name: subscriber.health() for name, subscriber in self._subscribers.items()}

    def wait_subscribed(self, timeout: float) -> bool:
        return wait_for_all([each.connection.wait_connected for each in self._subscribers.values()], timeout)

    def wait_heard(self, timeout: float) -> bool:
        """Wait until every MQTT sensor has had its say."""
        return wait_for_all([each.wait_heard for each in self._subscribers.values()], timeout)

    def wait_for_messages(self, total: int, timeout: float) -> bool:
        """Wait until this many messages have been taken in on sensors' topics since the start."""
        with self._arrival:
            return self._arrival.wait_for(lambda: self._messages >= total, timeout)

    def _awaited(self, missing: Mapping[str, str]) -> frozenset[str]:
        waited = max(self._clock.monotonic() - self._started, MQTT_MAX_AGE)
        unheard = (name for name, reason in missing.items() if reason in (Reason.NO_MESSAGE, Reason.RETAINED))
        awaited = {name for name in unheard if waited < self._sensors[name].max_age}
        for name in self._derived if awaited else ():
            if (absent := missing.keys() & self._sensors[name].parts) and absent <= awaited:
                awaited.add(name)
        return frozenset(awaited)

    def _read_row(self, row: Mapping[str, float]) -> dict[str, Reading]:
        """A derived sensor is worked out from its parts only if it has no column of its own."""
        names = (name for name, sensor in self._sensors.items() if name in row or not sensor.parts)
        return {name: from_file(row.get(name, nan)) for name in names}

    def _count_message(self) -> None:
        with self._arrival:
            self._messages += 1
            self._arrival.notify_all()

    def _make_buses(self, settings: SourceSettings) -> "dict[str, Bus]":
        points: dict[str, dict[str, ModbusPoint]] = defaultdict(dict)
        for name, sensor in settings.all_sensors.items():
            if sensor.modbus:
                points[sensor.modbus.bus][name] = sensor.modbus
        if not points:
            return {}
        from edge_agent.sources.modbus.bus import Bus

        return {name: Bus(name, settings.buses[name], own) for name, own in points.items()}

    def _make_subscribers(
        self, settings: SourceSettings, main: BrokerSettings, client_id: str
    ) -> "dict[str, Subscriber]":
        if not any(sensor.mqtt for sensor in settings.all_sensors.values()):
            return {}
        from edge_agent.sources.mqtt.feed import Feed
        from edge_agent.sources.mqtt.subscriber import Subscriber

        feeds: dict[str, dict[str, Feed]] = defaultdict(dict)
        for name, sensor in settings.all_sensors.items():
            if sensor.mqtt:
                feed = self._feeds.setdefault(name, Feed(sensor.mqtt, sensor, settings.zone))
                feeds[sensor.mqtt.broker or MAIN_BROKER][name] = feed
        brokers = settings.brokers | {MAIN_BROKER: main}
        return {
            name: Subscriber(brokers[name], f"{client_id}-in-{name}", own, self._clock, self._count_message)
            for name, own in feeds.items()
        }
