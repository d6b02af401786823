import tomllib

import pytest

from edge_agent.core.clock import ManualClock
from edge_agent.core.settings import validate
from edge_agent.site import Site
from edge_agent.web.server import StatusServer
from tests.web.ticks import NOW, SITE


@pytest.fixture
def clock():
    return ManualClock(NOW)


@pytest.fixture
def server(clock, tmp_path):
    site = validate(Site, tomllib.loads(SITE), source=tmp_path / "site.toml")
    server = StatusServer(site, simulated=True, monotonic=clock.monotonic)
    server.start()
    yield server
    server.stop()
