"""`edge-agent statement`."""

import time
from pathlib import Path

import click

from edge_agent.cli.console import note, print_json
from edge_agent.cli.history import use_state
from edge_agent.cli.options import NEW_FILE, json_option, site_option
from edge_agent.core.errors import UserError


@click.command("statement")
@site_option
@click.option("--month", metavar="2027-01", help="Default: last month or, if it has no readings, the latest that has.")
@click.option("--out", type=NEW_FILE, metavar="FILE.html", help="Write a page to read or print.")
@click.option("--reprice", is_flag=True, help="Store the site file's tariff as that month's, to correct a price.")
@json_option
def statement_command(site_file: Path, month: str | None, out: Path | None, reprice: bool, as_json: bool) -> None:
    """A month's kWh and cost by day and by load, with its peak, alerts and gaps."""
    from edge_agent.advice.bill import left_out
    from edge_agent.core.atomic import replacing
    from edge_agent.site import load_site
    from edge_agent.statement import months
    from edge_agent.statement.page import render

    if not out and not as_json:
        raise UserError("Give --out FILE.html for a page, or --json.")
    if reprice and not month:
        raise UserError("Say which month to reprice with --month.")
    site, now = use_state(load_site(site_file)), time.time()
    first = months.parse_month(month) if month else months.usual_month(site, now)
    if reprice:
        months.reprice(site, first, now)
        note(
            f"{month} now has the site file's whole tariff. "
            "So do the months just before it that have none of their own, such as imported ones."
        )
    found = months.month_statement(site, first, now, for_command=True)
    if out:
        with replacing(out) as stream:
            stream.write(render(found).encode(errors="replace"))
    if as_json:
        print_json(found)
    if found["has_earlier_tariff"]:
        note(f"{found['month']} keeps its earlier tariff. To give it the site file's, add --reprice.")
    if gaps := left_out(found):
        note(f"The statement of {found['month']} leaves out {gaps}.")
