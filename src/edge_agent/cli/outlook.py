"""`edge-agent outlook`."""

import json
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from edge_agent.cli.console import note
from edge_agent.cli.data import load_table, optional_site
from edge_agent.cli.options import EXISTING_FILE, json_option, optional_site_option
from edge_agent.cli.reading import read_files, read_options
from edge_agent.core.errors import UserError
from edge_agent.files.options import ReadOptions

if TYPE_CHECKING:
    from edge_agent.analysis.planning import OutlookReport

_FIGURES = {
    "kwh": ("Energy", "{:.1f} kWh", "{:+.1f} kWh"),
    "cost": ("Cost", "{:.2f}", "{:+.2f}"),
    "demand_charge": ("Added to the demand charge", "{:.2f}", "{:+.2f}"),
    "peak_kw": ("Peak", "{:.1f} kW", "{:+.1f} kW"),
    "over_limit": ("Chance of passing the limit", "{:.0%}", "{:+.0%}"),
}


@click.command("outlook")
@click.argument("files", nargs=-1, type=EXISTING_FILE, metavar="[FILE]...")
@optional_site_option
@click.option("--target", metavar="COLUMN", help="The meter, in kW. Default: the site's.")
@click.option("--plan", "plan_file", type=EXISTING_FILE, help="The columns that are known in advance.")
@click.option(
    "--what-if", "changes", multiple=True, metavar="NAME=VALUE[@16:00-22:00]", help="Change the plan. Repeatable."
)
@click.option("--from", "start", metavar="TIME", help="The start. Default: where the readings end.")
@click.option("--hours", type=float, metavar="N", help="How far ahead, up to 168. Default: to the end of the next day.")
@click.option("--limit", type=float, metavar="KW", help="Give the chance of passing this limit. Default: the site's.")
@click.option("--price", metavar="PRICE", help="A kWh's price, or the plan's column with it. Default: the site's.")
@json_option
@read_options
def outlook_command(
    files: Sequence[Path],
    site_file: Path | None,
    target: str | None,
    plan_file: Path | None,
    changes: Sequence[str],
    start: str | None,
    hours: float | None,
    limit: float | None,
    price: str | None,
    as_json: bool,
    reading: ReadOptions,
) -> None:
    """Print the demand to the end of tomorrow as CSV, from the history and a plan.

    Here --step is the outlook's own step: by default the site's billing block, or 15m.
    Each day's total, and what a change of plan does, go to standard error.
    """
    from dataclasses import replace
    from functools import partial

    from edge_agent.analysis.planning import first_needed, make_outlook, stored_plans
    from edge_agent.core.times import MINUTE, parse_time
    from edge_agent.tariff.settings import with_options

    site = optional_site(site_file)
    if site and not target:
        target = site.targets_of(site.outlooks[0])[0] if site.outlooks else site.meter
    if not target:
        raise UserError("Name the meter's column with --target.")
    tariff = with_options(site.tariff_of(target) if site else None, target, limit=limit, price=_number_or_name(price))
    until = parse_time(start, reading.timezone or site.zone) if start and site else None
    history = load_table(files, site, replace(reading, step=None), [target], partial(first_needed, target, until))
    for_plan = ReadOptions(history.zone, reading.date_order, words=reading.words, decimal=reading.decimal)
    found = make_outlook(
        history,
        target,
        reading.step or (tariff.window if tariff else 15 * MINUTE),
        plan=read_files([plan_file], for_plan) if plan_file else None,
        start=parse_time(start, history.zone) if start else None,
        hours=hours,
        changes=changes,
        loads=site.loads if site else None,
        stored=partial(stored_plans, site, target) if site and not files else None,
        tariff=tariff,
    )
    for warning in found.warnings():
        note(warning)
    _print_json(found) if as_json else _print_csv(found)


def _number_or_name(text: str | None) -> float | str | None:
    try:
        return float(text) if text else None
    except ValueError:
        return text


def _print_json(found: "OutlookReport") -> None:
    from edge_agent.core.times import format_time

    lists = {name: values.tolist() for name, values in found.columns_with_chances().items()}
    times = [format_time(time, found.curve.zone) for time in found.curve.times.tolist()]
    click.echo(json.dumps({**found.summary(), "time": times, **lists}, ensure_ascii=False, allow_nan=False))


def _print_csv(found: "OutlookReport") -> None:
    from edge_agent.files.writer import write_columns

    write_columns(found.curve.times, found.curve.zone, found.columns(), sys.stdout)
    summary = found.summary()
    for day in summary["days"]:
        note(_sentence(day))
    if change := summary.get("what_if"):
        for key, difference in change["difference"].items():
            label, plain, signed = _FIGURES[key]
            before, after = (plain.format(change[side][key]) for side in ("before", "after"))
            note(f"What if: {label}: {signed.format(difference)}, from {before} to {after}.")
        if len(summary["days"]) > 1:
            note(f"The change is made on each day, and these figures are for all {len(summary['days'])} days.")


def _sentence(day: dict[str, Any]) -> str:
    energy = f"{day['kwh']:.1f} kWh ({day['kwh_low']:.1f} to {day['kwh_high']:.1f})"
    rest = (f"{label.lower()} {plain.format(day[key])}" for key, (label, plain, _) in _FIGURES.items() if key in day)
    return f"{day['date']}, {day['hours']:g} hours: {', '.join([energy, *list(rest)[1:]])}."
