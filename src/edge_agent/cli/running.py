"""Commands that run a site, and check it before and while it runs."""

from pathlib import Path

import click

from edge_agent.cli.console import note
from edge_agent.cli.options import site_option


@click.command("run")
@site_option
def run_command(site_file: Path) -> None:
    """Run the daemon. SIGHUP reloads the site file."""
    from edge_agent.daemon import logs, service

    logs.configure()
    service.run(site_file)


@click.command("check")
@site_option
def check_command(site_file: Path) -> None:
    """Validate a site file and its models, offline."""
    import os

    from edge_agent.analysis.doubts import about_settings
    from edge_agent.cli.plans import check_plans
    from edge_agent.history import folder
    from edge_agent.mqtt.link import check_credentials
    from edge_agent.publish.delivery import check_outputs
    from edge_agent.site import load_site
    from edge_agent.training.site_models import load_site_models
    from edge_agent.training.store import ModelStore

    site = load_site(site_file)
    roster = load_site_models(site)
    try:
        folder.check(site.site.state_dir, site.site.name)
    except PermissionError:
        note(f"{site.site.state_dir}: You may not read this folder, so it is not checked. Run as the daemon's user.")
    check_outputs(site, roster.given)
    for broker in site.all_brokers:
        if broker.password_env and broker.password_env not in os.environ:  # A service has an environment of its own.
            note("password_env: That variable is not set here. The daemon will need it.")
            broker = broker.model_copy(update={"password_env": None})
        check_credentials(broker)
    plan_lines = check_plans(site)
    click.echo(f"{site_file} is valid. Sensors: {len(site.all_sensors)}. Models: {len(site.models)}.")
    for name, recipe in site.models.items():
        origin = f"from {recipe.file}" if name in roster.given else "trained by the site itself"
        click.echo(f"  {name}: {recipe.kind}, {origin}")
        if name not in roster.given and (damage := ModelStore(site.site.state_dir, name).damage()):
            note(f"{damage} The daemon will use the previous model, if there is one, and train again.")
    for line in plan_lines:
        click.echo(f"  {line}")
    for doubt in about_settings(site):
        note(doubt)


@click.command("healthcheck")
@site_option
@click.option("--wait", is_flag=True, help="If the daemon is starting, wait for its first tick.")
def healthcheck_command(site_file: Path, wait: bool) -> None:
    """Print the daemon's health, or exit 1 if it isn't ticking."""
    import json
    import time

    from edge_agent.core.errors import UserError
    from edge_agent.core.times import longest_silence
    from edge_agent.daemon.health_socket import ask
    from edge_agent.site import load_site

    try:
        site = load_site(site_file).site
    except UserError as error:
        if (health := ask(site_file)) is None:
            raise
        note(f"{error}\nThe daemon still runs on its old settings, but would not start again.")
    else:
        deadline = time.monotonic() + wait * longest_silence(site.period)
        while (health := ask(site.state_dir)) is None:
            if time.monotonic() >= deadline:
                raise click.ClickException(f"No daemon is ticking on {site.state_dir}.")
            time.sleep(0.2)
    click.echo(json.dumps(health, indent=2))
