"""Every output of a site, behind one call per tick."""

from collections.abc import Mapping
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

from pydantic_core import to_json

from edge_agent.core.clock import Clock, SystemClock, wait_for_all
from edge_agent.core.errors import UserError
from edge_agent.core.payloads import OutputHealth
from edge_agent.history.recorder import Recorder
from edge_agent.modbus_server.settings import ModbusServerSettings
from edge_agent.models.base import Model
from edge_agent.publish.messages import CURVE
from edge_agent.publish.output import Live, Output
from edge_agent.publish.plain import PlainOutput
from edge_agent.publish.tags import site_tags
from edge_agent.publish.tick import Tick
from edge_agent.site import Site

if TYPE_CHECKING:
    from edge_agent.modbus_server.server import ModbusServer
    from edge_agent.notify.notifier import Notifier

NOT_STORED = frozenset({"demand", "loads", "cost", "alerts", "health"})
"""These describe the present, so they are never replayed."""


def _stored(payloads: Mapping[str, bytes]) -> dict[str, bytes]:
    """An outlook is left out: its curve is large, its horizons repeat that, and the card has no room for either."""
    return {
        topic: payload
        for topic, payload in payloads.items()
        if topic not in NOT_STORED and f"{topic.partition('/')[0]}/{CURVE}" not in payloads
    }


def _encode(message: Mapping[str, Any]) -> bytes:
    return to_json(message, inf_nan_mode="null", fallback=lambda numpy_value: numpy_value.tolist())


def check_outputs(site: Site, given: Mapping[str, Model]) -> None:
    """Check what the site file alone can't show: the Modbus map's tags, and the notifications' URLs."""
    if site.modbus_server:
        site.modbus_server.check_tags(site_tags(site, given))
    if site.notify:
        from edge_agent.notify.destinations import check_destinations

        check_destinations(site.notify.urls_file)


class Delivery:
    """Pass a replay's `clock`, so that its quick run of broker faults doesn't look like eviction."""

    def __init__(self, site: Site, recorder: Recorder, clock: Clock | None = None, *, offline: bool = False) -> None:
        """`offline` leaves out the one output that every site file has: its main broker."""
        self._site, self._recorder, self._clock = site, recorder, clock or SystemClock()
        self._modbus: ModbusServer | None = None
        self._notifier: Notifier | None = None
        self._outputs: list[Output] = [] if offline else [PlainOutput(site, recorder, clock)]
        if site.sparkplug:
            from edge_agent.publish.sparkplug.node import EdgeNode

            self._outputs.append(EdgeNode(site, site.sparkplug, recorder, clock))
        self._names = [output.name for output in self._outputs]

    def start(self) -> None:
        self._follow_modbus(self._site.modbus_server)
        try:
            self._follow_notify(self._site)
        except UserError:
            self._follow_modbus(None)
            raise
        for output in self._outputs:
            output.connection.start()

    def stop(self) -> None:
        self._follow_modbus(None)
        if self._notifier:
            self._notifier.stop()
        for output in self._outputs:
            output.connection.stop()

    def follow(self, site: Site) -> None:
        """Take up new sensors and models, and stay connected."""
        self._follow_modbus(site.modbus_server)
        self._follow_notify(site)
        for output in self._outputs:
            with output.connection.lock:
                output.follow(site)

    def _follow_modbus(self, settings: ModbusServerSettings | None) -> None:
        if self._modbus and settings and settings.listen == self._modbus.settings.listen:
            self._modbus.settings = settings
            return
        if self._modbus:
            self._modbus.stop()
            self._modbus = None
        if settings:
            from edge_agent.modbus_server.server import ModbusServer

            server = ModbusServer(settings, self._clock)
            server.start()
            self._modbus = server

    def _follow_notify(self, site: Site) -> None:
        settings, name, zone = site.notify, site.site.name, site.zone
        if self._notifier and settings:
            self._notifier.follow(settings, site.label)
        elif self._notifier:
            self._notifier.stop()
            self._notifier = None
        elif settings:
            from edge_agent.notify.notifier import Notifier

            self._notifier = Notifier(settings, site.label, name, zone, self._recorder, self._clock)
            self._notifier.start()

    def publish(self, tick: Tick) -> None:
        """Send from memory, then queue the tick for the disk. It waits for neither."""
        if self._modbus:
            self._modbus.update(tick.tags, tick.messages)
        payloads = {topic: _encode(message) for topic, message in tick.messages.items()} if self._outputs else {}
        live = Live(tick, payloads)
        stored = _stored(payloads)
        with ExitStack() as locks:  # No acknowledgement may reach the recorder ahead of its tick.
            for output in self._outputs:
                locks.enter_context(output.connection.lock)
                output.publish(live)
            self._recorder.record(live.ticket, tick.frame, stored, self._names)
        if self._notifier:
            self._notifier.update(tick.messages)

    def health(self) -> dict[str, OutputHealth]:
        health = {output.name: output.health() for output in self._outputs}
        return health | ({"notify": self._notifier.health()} if self._notifier else {})

    def wait_connected(self, timeout: float) -> bool:
        return wait_for_all([output.connection.wait_connected for output in self._outputs], timeout)

    def flush(self, timeout: float) -> bool:
        """Wait until the last tick has been acknowledged."""
        return wait_for_all([output.flush for output in self._outputs], timeout)
