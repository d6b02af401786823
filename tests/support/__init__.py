"""Helpers that several test modules share."""

import os
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def unavailable(reason):
    """Skip for want of an outside tool or data set, except in CI, which must have them all."""
    if os.environ.get("CI"):
        pytest.fail(f"CI must not skip this test: {reason}")
    pytest.skip(reason)


def program(name):
    """The path of an installed program, such as mosquitto."""
    search_path = os.pathsep.join([os.environ["PATH"], "/usr/sbin"])
    return shutil.which(name, path=search_path) or unavailable(f"{name} is not installed")


def shared_data(relative):
    """A public data file, from the folder that EDGE_AGENT_DATA names."""
    path = Path(os.environ.get("EDGE_AGENT_DATA", ROOT.parent / "shared" / "data"), relative)
    return path if path.exists() else unavailable(f"{relative} is absent; set EDGE_AGENT_DATA")


def wait_until(condition, timeout=30):
    """Return the condition's first true value."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.005)
    return value


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def command(*arguments):
    """The argument list that runs edge-agent."""
    return [sys.executable, "-m", "edge_agent", *map(str, arguments)]


def edge_agent(*arguments, **options):
    """Run edge-agent in a process of its own, as a user would."""
    return subprocess.run(command(*arguments), capture_output=True, text=True, check=False, **options)


def invoke(*arguments):
    """Run a command in this process, which is quicker. The result has exit_code, stdout and stderr."""
    from click.testing import CliRunner

    from edge_agent.cli.main import cli

    return CliRunner().invoke(cli, [str(argument) for argument in arguments], catch_exceptions=False)
