"""Commands that need no hardware."""

import signal
import time
from contextlib import suppress

import click

from edge_agent.cli.console import note

broker_option = click.option("--broker", metavar="URL", help="An MQTT broker to use instead of the embedded one.")


def start_quietly() -> None:
    """Log only trouble, and let SIGTERM clean up as Ctrl-C does."""
    import logging

    from edge_agent.daemon import logs

    logs.configure(logging.WARNING)
    signal.signal(signal.SIGTERM, signal.default_int_handler)


@click.command("demo")
@click.option("--ticks", type=click.IntRange(1, 100_000), default=288, show_default=True, help="Five-minute steps.")
@click.option("--pace", type=click.FloatRange(0, 60), help="Real seconds between ticks. Default: 0.4 on a terminal.")
def demo_command(ticks: int, pace: float | None) -> None:
    """Run a simulated greenhouse, a broker and the daemon, at high speed."""
    from rich.console import Console
    from rich.live import Live

    from edge_agent.cli import demo_view
    from edge_agent.simulator.demo import start_demo

    start_quietly()
    console = Console()
    pace = 0.4 * console.is_terminal if pace is None else pace
    note("Training on a simulated season. Simulated data says nothing about accuracy.")
    with suppress(KeyboardInterrupt), start_demo(ticks) as demo, Live(console=console, auto_refresh=False) as live:
        addresses = f"Status page: {demo.page}  Broker: {demo.broker}"
        if not console.is_terminal:
            note(addresses)
        for received in demo.received():
            if console.is_terminal:
                live.update(demo_view.screen(received, f"{addresses}\nCtrl-C stops."), refresh=True)
            else:
                click.echo(demo_view.line(received))
            time.sleep(pace)


@click.command("simulate")
@broker_option
@click.option("--port", type=click.IntRange(0, 65535), default=5020, show_default=True, help="For Modbus TCP.")
@click.option("--speed", type=click.FloatRange(0, 3600), default=1, help="Simulated seconds per real second.")
@click.option("--seed", type=click.IntRange(0), default=0, help="Chooses the weather.")
def simulate_command(broker: str | None, port: int, speed: float, seed: int) -> None:
    """Serve the simulated devices alone, and print a site file that reads them.

    Without --broker, an embedded broker listens on 127.0.0.1:1883. With it, the simulated meter and weather
    station publish there, so don't name the broker of a real site.
    """
    from edge_agent.simulator.standalone import serve_for_ever

    start_quietly()
    note("Serving simulated devices on loopback. Ctrl-C stops.")
    with suppress(KeyboardInterrupt):
        serve_for_ever(broker, port, speed, seed, announce=click.echo)
