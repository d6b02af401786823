"""All of a site's plan sources. HTTP, MQTT and file code loads only if a plan needs it."""

from collections import defaultdict, deque
from collections.abc import Callable, Mapping
from functools import partial
from typing import NamedTuple

import numpy as np

from edge_agent.core.clock import Clock, wait_for_all
from edge_agent.core.errors import UserError
from edge_agent.history.plans import Version
from edge_agent.mqtt.connection import Connection, Listener
from edge_agent.mqtt.settings import BrokerSettings
from edge_agent.plans.points import from_json
from edge_agent.plans.settings import PlanSettings
from edge_agent.sources.sensor import SensorSettings
from edge_agent.sources.settings import MAIN_BROKER, SourceSettings

_WAITING = 20  # Versions of one plan between two ticks. A flood loses its oldest.

Read = Callable[[], Version | None]


class Arrival(NamedTuple):
    version: Version
    is_live: bool
    """False for a retained message, or a file as it was found at the start: their age is unknown."""


def in_site_units(version: Version, plan: PlanSettings, sensor: SensorSettings | None) -> Version:
    """A plan that leaves its sensor's range is in another unit, so none of it is believed."""
    with np.errstate(over="ignore"):
        values = version.values * plan.scale + plan.offset
    low, high = (sensor and sensor.range) or (-1e12, 1e12)
    if (outside := (values < low) | (values > high)).any():
        raise UserError(f"It has {values[outside][0]:g}, outside the range of {low:g} to {high:g}. Check its `scale`.")
    return version._replace(values=values.round(9))


class PlanSources:
    def __init__(
        self,
        plans: Mapping[str, PlanSettings],
        settings: SourceSettings,
        main_broker: BrokerSettings,
        client_id: str,
        clock: Clock,
    ) -> None:
        self.arrivals = {name: deque[Arrival](maxlen=_WAITING) for name in plans}
        self.polls: dict[str, Callable[[], None]] = {}
        """Each blocks while its file or download is read, and returns at once if there is nothing to do."""
        sensors, brokers = settings.all_sensors, settings.brokers | {MAIN_BROKER: main_broker}
        self._plans, self._sensors = plans, sensors
        self._problems: dict[str, str | None] = {}
        by_broker: dict[str, _Topics] = defaultdict(_Topics)
        for name, plan in plans.items():
            own_zone = plan.timezone or settings.zone
            if plan.mqtt:
                takers = by_broker[plan.mqtt.broker or MAIN_BROKER].takers
                takers[plan.mqtt.topic].append(partial(self._take_message, name, own_zone))
            elif plan.http:
                from edge_agent.plans.download import Download

                self.polls[name] = partial(self._take, name, Download(plan.http, own_zone, clock).read, True)
            else:
                from edge_agent.plans.file import WatchedFile

                file = WatchedFile(name, plan, own_zone, sensors[name].unit if name in sensors else None)
                self.polls[name] = partial(self._take_file, name, file.read)
        self._connections = {
            name: Connection(brokers[name], f"{client_id}-plans-{name}", own, dict.fromkeys(own.takers, 0))
            for name, own in by_broker.items()
        }

    def start(self) -> None:
        for connection in self._connections.values():
            connection.start()

    def stop(self) -> None:
        for connection in self._connections.values():
            connection.stop()

    def has_heard(self, name: str) -> bool:
        return name in self._problems

    def wait_heard(self, timeout: float) -> bool:
        """Wait until every MQTT plan has had a message."""
        brokers = {name: plan.mqtt.broker or MAIN_BROKER for name, plan in self._plans.items() if plan.mqtt}
        waits = (partial(self._connections[own].wait, partial(self.has_heard, name)) for name, own in brokers.items())
        return wait_for_all(waits, timeout)

    def problem(self, name: str) -> str | None:
        """Why the source's last word was not taken, or why it has none."""
        if mqtt := self._plans[name].mqtt:
            unheard = f"Nothing has arrived on {mqtt.topic}."
            return self._connections[mqtt.broker or MAIN_BROKER].problem or self._problems.get(name, unheard)
        return self._problems.get(name, "It has not been read yet.")

    def _take_message(self, name: str, zone: str, payload: bytes | None, retained: bool) -> None:
        layout = self._plans[name].mqtt
        assert layout
        self._take(name, partial(from_json, payload, layout, zone), not retained)

    def _take_file(self, name: str, read: Read) -> None:
        self._take(name, read, self.has_heard(name))

    def _take(self, name: str, read: Read, is_live: bool) -> None:
        try:
            if version := read():
                version = in_site_units(version, self._plans[name], self._sensors.get(name))
                self.arrivals[name].append(Arrival(version, is_live))
                self._problems[name] = None
        except UserError as error:
            self._problems[name] = str(error)


class _Topics(Listener):
    def __init__(self) -> None:
        self.takers: dict[str, list[Callable[[bytes | None, bool], None]]] = defaultdict(list)

    def on_message(self, topic: str, payload: bytes | None, retained: bool) -> None:
        for take in self.takers.get(topic, ()):
            take(payload, retained)
