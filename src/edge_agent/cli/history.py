"""The commands that work on a site's history."""

import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import click

from edge_agent.cli.console import note, show
from edge_agent.cli.options import EXISTING_FILE, NEW_FILE, site_option
from edge_agent.core.errors import UserError, did_you_mean

if TYPE_CHECKING:
    from edge_agent.history.store import History
    from edge_agent.site import Site

start_option = click.option("--from", "start", metavar="TIME", help="A date or a time, on the site's clock.")
end_option = click.option("--to", "end", metavar="TIME", help="The end. A date alone includes that whole day.")
sensors_option = click.option("--sensor", "sensors", metavar="NAME", multiple=True, help="Only this one. Repeatable.")


def use_state(site: "Site") -> "Site":
    """Refuse another site's state folder. Once the command has ended, any state that is there is this site's."""
    from edge_agent.history import database, folder

    state_dir, name = site.site.state_dir, site.site.name
    folder.require_owner(state_dir, name)

    @click.get_current_context().call_on_close
    def claim() -> None:
        if database.exists(state_dir):
            folder.claim(state_dir, name)

    return site


def open_history(site_file: Path) -> "tuple[Site, History]":
    from edge_agent.history.store import History
    from edge_agent.site import load_site

    site = use_state(load_site(site_file))
    return site, click.get_current_context().with_resource(History(site.site.state_dir))


def parse_span(start: str | None, end: str | None, zone: str, default_end: float) -> tuple[float, float]:
    from datetime import date, timedelta

    from edge_agent.core.times import parse_time

    with suppress(ValueError, OverflowError):  # Unless it is a date alone.
        end = (date.fromisoformat((end or "").strip()) + timedelta(days=1)).isoformat()
    first, last = parse_time(start, zone) if start else -float("inf"), parse_time(end, zone) if end else default_end
    if first >= last:
        raise UserError(f"--from must be earlier than {'--to' if end else 'now'}.")
    return first, last


def require_sensors(names: Iterable[str], known: list[str]) -> None:
    for name in names:
        if name not in known:
            raise UserError(f"There is no sensor {name!r}. {did_you_mean(name, known)}")


def known_sensors(site: "Site", history: "History") -> list[str]:
    return list(dict.fromkeys([*history.sensors(), *site.all_sensors]))


@click.command("rename")
@click.argument("old")
@click.argument("new")
@site_option
def rename_command(old: str, new: str, site_file: Path) -> None:
    """Give a sensor's history a new name."""
    site, history = open_history(site_file)
    history.rename(old, new)
    click.echo(f"The history of {old!r} is now that of {new!r}.")
    if old in site.all_sensors and new not in site.all_sensors:
        note(
            f"{site_file} still says {old!r}. Change it there and reload. If the daemon is running, "
            "then repeat this command to move what it recorded meanwhile."
        )


@click.command("rename-site")
@click.argument("old")
@site_option
@click.option("--copy", is_flag=True, help="The old site still runs elsewhere: leave its topics, and drop its backlog.")
def rename_site_command(old: str, site_file: Path, copy: bool) -> None:
    """Hand the state to the site's new name or prefix.

    Stop the daemon and change the site file first. At its next start the daemon clears the old retained topics.
    """
    from edge_agent.history.folder import rename_site
    from edge_agent.site import load_site

    site = load_site(site_file)
    name = site.site.name
    stale = rename_site(site.site.state_dir, old, name, site.mqtt.topic_prefix(name), is_copy=copy)
    click.echo(f"The state is now that of {name!r}. Old topics that the daemon will clear: {stale}.")


@click.command("exclude")
@site_option
@start_option
@end_option
@sensors_option
@click.option("--reason", default="", help="A note for the list.")
@click.option("--remove", type=click.IntRange(1, 1 << 62), metavar="NUMBER", help="Let a listed span back in.")
def exclude_command(
    site_file: Path, start: str | None, end: str | None, sensors: tuple[str, ...], reason: str, remove: int | None
) -> None:
    """Keep a span of history out of training and the month's peak, or list such spans."""
    from edge_agent.core.times import format_time
    from edge_agent.models.listings import Listing

    site, history = open_history(site_file)
    zone = site.site.timezone
    if not start and (end or sensors or reason):
        raise UserError("Say where the span starts with --from.")
    require_sensors(sensors, known_sensors(site, history))
    if start:
        history.exclude(*parse_span(start, end, zone, time.time()), sensors or None, reason)
    if remove:
        history.remove_exclusion(remove)
    rows = [
        (span.id, format_time(span.start, zone), format_time(span.end, zone), span.sensor or "all", span.reason)
        for span in history.exclusions()
    ]
    title = "Kept out of training" if rows else "Nothing is kept out of training."
    show([Listing(title, ("Number", "From", "Until", "Sensor", "Reason"), rows)])


@click.command("trust-clock")
@site_option
def trust_clock_command(site_file: Path) -> None:
    """Say that the clock is right, after it once ran ahead.

    Check the time, and stop the daemon first. Readings taken while the clock was untrusted join the history, and
    rows dated in the future are kept out of training.
    """
    from edge_agent.core.times import format_time

    site, history = open_history(site_file)
    now = time.time()
    accepted, ahead = history.trust_clock(now)
    click.echo(f"The clock is trusted from {format_time(now // 1, site.site.timezone)}.")
    click.echo(f"Rows added to the history: {accepted:,}. Rows in the future, kept out of training: {ahead:,}.")


@click.command("trust-meter")
@site_option
@click.option("--from", "start", metavar="TIME", help="Trust all suspect readings from then on, not just the latest.")
def trust_meter_command(site_file: Path, start: str | None) -> None:
    """Say that the readings which raised meter_suspect are real.

    They return to training and billing, and what is usual for the meter is learned anew from them. A running daemon
    follows within two minutes.
    """
    from edge_agent.core.times import format_time, parse_time

    site, history = open_history(site_file)
    zone = site.site.timezone
    if not (meter := site.meter):
        raise UserError(f"{site_file} has no meter: no [tariff], no energy model, and no sensor named power_kw.")
    began = history.trust_meter(meter, parse_time(start, zone) if start else None)
    click.echo(f"The readings of {meter} are trusted from {format_time(began, zone)}.")


@click.command("backup")
@click.argument("file", type=NEW_FILE)
@site_option
def backup_command(file: Path, site_file: Path) -> None:
    """Write the history, outbox and self-trained models to a zip file."""
    from edge_agent.history.backup import backup
    from edge_agent.site import load_site

    backup(use_state(load_site(site_file)).site.state_dir, file)
    click.echo(f"Wrote {file} ({file.stat().st_size / 1e6:.1f} MB).")


@click.command("restore")
@click.argument("file", type=EXISTING_FILE)
@site_option
def restore_command(file: Path, site_file: Path) -> None:
    """Replace the state with a backup. Stop the daemon first."""
    from edge_agent.history import folder
    from edge_agent.history.backup import restore
    from edge_agent.site import load_site

    site = load_site(site_file).site
    folder.require_owner(site.state_dir, site.name)
    aside = restore(site.state_dir, file)
    click.echo(f"Restored {file}." + (f" The state before is in {aside}." if aside else ""))
    if (name := folder.owner(site.state_dir)) not in (None, site.name):
        note(f"The backup is of the site {name!r}. Before you start the daemon, run `edge-agent rename-site`.")
