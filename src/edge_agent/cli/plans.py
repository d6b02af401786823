"""What `check` and `probe` say about plans."""

from edge_agent.cli.console import note, printable
from edge_agent.core.times import format_time, parse_time
from edge_agent.models.listings import Listing
from edge_agent.plans.probing import PlanFinding
from edge_agent.site import Site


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
