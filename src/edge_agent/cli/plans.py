"""What `check` and `probe` say about plans."""

import secrets
import time
from math import isnan

from edge_agent.cli.console import note, printable
from edge_agent.core.clock import SystemClock
from edge_agent.core.payloads import PlanHealth
from edge_agent.core.times import format_time, parse_time
from edge_agent.daemon.plans import sources_of
from edge_agent.models.listings import Listing
from edge_agent.plans.standing import Standing
from edge_agent.plans.timeline import Plans
from edge_agent.site import Site


class PlanFinding(PlanHealth):
    value: float | None


def check_plans(site: Site) -> list[str]:
    """A line for each plan. Files are read; nothing is downloaded."""
    lines = []
    for name, plan in site.all_plans.items():
        sensor = site.all_sensors.get(name)
        if plan.file and not plan.file.exists():
            note(f"plans.{name}: There is no file {plan.file} yet. The plan is missing until there is.")
        else:
            site.plan_from_file(name)
        origin = plan.profile or plan.file or (plan.mqtt.topic if plan.mqtt else "HTTP")
        lines.append(f"plan {name}: from {origin}; it foretells {'its' if sensor else 'no'} sensor")
    return lines


def probe_plans(site: Site, wait: float) -> dict[str, PlanFinding]:
    """Read each plan once. Those on MQTT have `wait` seconds to arrive."""
    sources = sources_of(site, f"edge-agent-probe-{secrets.token_hex(4)}", SystemClock())
    sources.start()
    try:
        for poll in sources.polls.values():
            poll()
        sources.wait_heard(wait)
        problems = {name: sources.problem(name) for name in site.plans}
    finally:
        sources.stop()
    findings: dict[str, PlanFinding] = {}
    now = time.time()
    for name, arrivals in sources.arrivals.items():
        standing = Standing((), None)
        for arrival in arrivals:
            standing.take(arrival.version, now, is_live=True)
        value = float(Plans({name: standing.versions(now)}).table(now, now + 1).columns[name][0])
        findings[name] = {"value": None if isnan(value) else value, **standing.health(now, site.zone, problems[name])}
    return findings


def plan_listing(findings: dict[str, PlanFinding], zone: str) -> Listing:
    rows = [
        (
            name,
            "missing" if found["value"] is None else f"{found['value']:.12g}",
            format_time(parse_time(found["until"]), zone) if found["until"] else "",
            printable(found["detail"] or ""),
        )
        for name, found in findings.items()
    ]
    return Listing("Plans", ("Plan", "Now", "Until", "Note"), rows, [])
