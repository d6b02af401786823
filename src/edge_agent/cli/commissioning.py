"""Commands for the installer: `init` and `probe`."""

import json
from pathlib import Path
from typing import TYPE_CHECKING

import click

from edge_agent.cli.console import printable, show
from edge_agent.cli.options import json_option, site_option
from edge_agent.core.errors import UserError

if TYPE_CHECKING:
    from edge_agent.sources.probing import Finding

_SHOWN_CHARACTERS = 60


@click.command("init")
@click.argument("path", type=click.Path(path_type=Path), default="site.toml")
def init_command(path: Path) -> None:
    """Write a commented site file.

    PATH is the file, by default site.toml, or a folder to put it in. An existing file is never overwritten.
    """
    from importlib.resources import files

    path = path / "site.toml" if path.is_dir() else path
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        with path.open("xb") as stream:
            stream.write(files("edge_agent.sources").joinpath("site.toml").read_bytes())
    except FileExistsError:
        raise UserError(f"{path} exists already, and was left as it is. Give another path.") from None
    click.echo(f"Wrote {path}. Add your devices, then run: edge-agent probe -c {path}")


@click.command("probe")
@site_option
@click.option("--wait", default="5s", show_default=True, help="How long to wait for MQTT sensors to publish.")
@json_option
def probe_command(site_file: Path, wait: str, as_json: bool) -> None:
    """Read every sensor and plan once: its value and raw words, or why not."""
    import structlog

    from edge_agent.analysis.doubts import about_reading
    from edge_agent.cli.plans import plan_listing
    from edge_agent.core.times import parse_duration
    from edge_agent.models.listings import Listing
    from edge_agent.plans.probing import probe_plans
    from edge_agent.site import load_site
    from edge_agent.sources.probing import probe

    site = load_site(site_file)
    structlog.configure(logger_factory=structlog.ReturnLoggerFactory())  # The findings say all that a log would.
    findings = probe(site, site.mqtt, parse_duration(wait))
    for name, finding in findings.items():
        if finding["value"] is not None:
            finding["detail"] = about_reading(site, name, finding["value"]) or finding["detail"]
    plans = probe_plans(site.all_plans, site, site.mqtt, parse_duration(wait))
    if as_json:
        both = findings | {f"plans.{name}": finding for name, finding in plans.items()}
        click.echo(json.dumps(both, indent=2, allow_nan=False))
        return
    rows = [_row(name, finding) for name, finding in findings.items()]
    title = f"{sum(not finding['missing'] for finding in findings.values())} of {len(findings)} sensors have a value"
    silent = any(finding["missing"] in ("no message", "retained") for finding in findings.values())
    notes = [f"MQTT sensors had {wait} to publish. For slower ones, add --wait 5m."] if silent else []
    if not findings:
        notes.append(f"{site_file} has no sensors yet. `edge-agent scan` shows what is on a bus or a broker.")
    show([Listing(title, ("Sensor", "Value", "Raw", "Note"), rows, notes)])
    if plans:
        show([plan_listing(plans, site.zone)])


def _row(name: str, finding: "Finding") -> tuple[str, ...]:
    value = (
        f"missing: {finding['missing']}" if finding["missing"] else f"{finding['value']:.12g} {finding['unit'] or ''}"
    )
    raw = printable((finding["raw"] or "")[:_SHOWN_CHARACTERS])
    orders = [f"{order} gives {other:g}" for order, other in finding["other_orders"].items() if other is not None]
    hint = f"Other byte orders: {', '.join(orders)}." if orders else ""
    for signed, other in finding["other_types"].items():
        hint = f'It may be negative: type = "{signed}" gives {other:g}.'
    return name, value, raw, printable(f"{finding['detail'] or ''} {hint}".strip())
