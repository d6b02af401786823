"""Reading each plan once, for `probe`."""

import secrets
import time
from collections.abc import Mapping
from math import isnan

from edge_agent.core.clock import SystemClock
from edge_agent.core.payloads import PlanHealth
from edge_agent.mqtt.settings import BrokerSettings
from edge_agent.plans.settings import PlanSettings
from edge_agent.plans.sources import PlanSources
from edge_agent.plans.standing import Standing
from edge_agent.plans.timeline import since
from edge_agent.sources.settings import SourceSettings


class PlanFinding(PlanHealth):
    value: float | None


def probe_plans(
    plans: Mapping[str, PlanSettings], settings: SourceSettings, broker: BrokerSettings, wait: float
) -> dict[str, PlanFinding]:
    """Those on MQTT have `wait` seconds to arrive."""
    sources = PlanSources(plans, settings, broker, f"edge-agent-probe-{secrets.token_hex(4)}", SystemClock())
    sources.start()
    try:
        for poll in sources.polls.values():
            poll()
        sources.wait_heard(wait)
        problems = {name: sources.problem(name) for name in plans}
    finally:
        sources.stop()
    findings: dict[str, PlanFinding] = {}
    now = time.time()
    for name, arrivals in sources.arrivals.items():
        standing = Standing((), None)
        for arrival in arrivals:
            standing.take(arrival.version, now, is_live=True)
        value = float(since(standing.version(now), now).values[0])
        health = standing.health(now, settings.zone, problems[name])
        findings[name] = {"value": None if isnan(value) else value, **health}
    return findings
