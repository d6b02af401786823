"""Commands for the integrator: `tags` and `notify-test`."""

from pathlib import Path

import click

from edge_agent.cli.options import site_option
from edge_agent.core.errors import UserError

_TYPE_NAMES = {float: "float", int: "int", str: "text"}


@click.command("tags")
@site_option
def tags_command(site_file: Path) -> None:
    """List every tag as CSV, from the site file alone.

    `topic` is the tag's scalar topic if those are on, and otherwise the JSON topic that has its value.
    `register` is its address in [modbus_server].
    """
    import csv
    import sys
    from collections import defaultdict

    from edge_agent.publish.scalars import scalar_topic
    from edge_agent.publish.tags import site_tags
    from edge_agent.site import load_site
    from edge_agent.training.site_models import load_site_models

    site = load_site(site_file)
    tags, prefix = site_tags(site, load_site_models(site).given), site.mqtt.topic_prefix(site.site.name)
    addresses = defaultdict(list)
    for address, register in sorted(site.modbus_server.registers.items()) if site.modbus_server else ():
        addresses[register.tag].append(str(address))
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(["tag", "type", "unit", "topic", "register"])
    for tag in tags:
        topic = scalar_topic(prefix, tag) if site.mqtt.scalars else f"{prefix}/{tag.topic}"
        row = [tag.name, _TYPE_NAMES[tag.type], tag.unit or "", topic, " ".join(addresses[tag.name])]
        # A spreadsheet would run such a cell as a formula.
        writer.writerow(f"'{cell}" if cell[1:] and cell[0] in "=+-@" else cell for cell in row)
    if site.modbus_server:  # Last, since the list is what one needs to mend the map.
        site.modbus_server.check_tags(tags)


@click.command("notify-test")
@site_option
def notify_test_command(site_file: Path) -> None:
    """Send a test message to every URL of [notify]. Exit 1 if any fails."""
    from edge_agent.notify.destinations import check_destinations, read_destinations
    from edge_agent.site import load_site

    site = load_site(site_file)
    if not site.notify:
        raise UserError(f'{site_file} has no [notify]. Add it, with urls_file = "notify.txt".')
    check_destinations(site.notify.urls_file)
    title, body = f"{site.site.name}: Test", f"This is a test. Alerts from {site.site.name} will arrive here."
    has_failed = False
    for destination in read_destinations(site.notify.urls_file):
        was_sent = destination.send(title, body, is_warning=False)
        click.echo(f"Line {destination.line}: {'sent' if was_sent else 'failed'}")
        has_failed |= not was_sent
    if has_failed:
        raise click.ClickException("Check the network, and the address and login in each line that failed.")
