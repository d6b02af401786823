"""`edge-agent statement`."""

import time
from pathlib import Path

import click

from edge_agent.cli.console import note, print_json
from edge_agent.cli.options import NEW_FILE, json_option, site_option
from edge_agent.core.errors import UserError


@click.command("statement")
@site_option
@click.option("--month", metavar="2027-01", help="Default: last month or, if it has no readings, the latest that has.")
@click.option("--out", type=NEW_FILE, metavar="FILE.html", help="Write a page to read or print.")
@json_option
def statement_command(site_file: Path, month: str | None, out: Path | None, as_json: bool) -> None:
    """A month's kWh and cost by day and by load, with its peak, alerts and gaps."""
    from edge_agent.advice.bill import left_out
    from edge_agent.core.atomic import replacing
    from edge_agent.site import load_site
    from edge_agent.statement import months
    from edge_agent.statement.figures import Sources
    from edge_agent.statement.page import render

    if not out and not as_json:
        raise UserError("Give --out FILE.html for a page, or --json.")
    site, now = load_site(site_file), time.time()
    first = months.parse_month(month) if month else months.usual_month(site, now)
    names = site.tariff.price_plans if site.tariff else ()
    plans = {name: plan for name in names if (plan := site.plan_from_file(name))}
    found = months.month_statement(site, first, now, Sources(plans, months.loads_for(site, first)))
    if out:
        with replacing(out) as stream:
            stream.write(render(found).encode(errors="replace"))
    if as_json:
        print_json(found)
    if gaps := left_out(found):
        note(f"The statement of {found['month']} leaves out {gaps}.")
