"""What the page needs to know beside a tick's messages."""

from collections.abc import Mapping
from typing import Any

from edge_agent.core.payloads import ALERT_NAMES
from edge_agent.models.base import Model
from edge_agent.notify.news import TITLES, labelled_detail
from edge_agent.publish.tick import Tick
from edge_agent.site import Site
from edge_agent.sources.modbus.settings import BIT_TABLES
from edge_agent.sources.sensor import SensorSettings


def of_site(site: Site) -> dict[str, Any]:
    tariff, seldom = site.tariff, site.seldom_measured
    sensors = {
        name: {
            "unit": sensor.unit,
            "is_switch": not sensor.unit and (name in site.loads or _is_switch(sensor)),
            "is_seldom": name in seldom,
            "is_ignored": name in site.alerts.ignore,
        }
        for name, sensor in site.all_sensors.items()
    }
    return {
        "name": site.site.name,
        "timezone": site.zone,
        "period": site.site.period,
        "meter": site.meter,
        "tariff": tariff and {key: getattr(tariff, key) for key in ("window", "currency", "has_limit", "has_prices")},
        "sensors": sensors,
        "labels": {name: site.label(name) for name in (*site.all_sensors, *site.models, *site.all_plans)},
        "alert_titles": TITLES,
    }


def of_tick(site: Site, tick: Tick, models: Mapping[str, Model]) -> dict[str, Any]:
    alerts = tick.messages["alerts"]
    return {
        "messages": tick.messages,
        "ages": tick.frame.ages,
        "awaited": sorted(tick.frame.awaited),
        "details": {name: labelled_detail(alerts[name], site.label) for name in ALERT_NAMES if name in alerts},
        "models": {
            name: {"targets": model.card.targets, "lookback": model.card.lookback} for name, model in models.items()
        },
    }


def _is_switch(sensor: SensorSettings) -> bool:
    """Whether 0 and 1 mean off and on. The default sensors give that range to a device that may also have levels."""
    modbus, mqtt = sensor.modbus, sensor.mqtt
    is_bit = modbus and (modbus.table in BIT_TABLES or modbus.bit is not None)
    return bool(is_bit or (mqtt and mqtt.switch) or sensor.range in ((0, 1), (0, 100)))
