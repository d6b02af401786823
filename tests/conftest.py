import os

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # The tests already run side by side.

import pytest
import structlog
from hypothesis import settings

from tests.mqtt.wires import RawBroker
from tests.support.mosquitto import Mosquitto

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _restore_logging():
    """A command that a test runs in this process, such as `probe`, would silence the log for later tests."""
    config = structlog.get_config()
    yield
    structlog.configure(**config)


@pytest.fixture
def mosquitto(tmp_path):
    with Mosquitto(tmp_path) as broker:
        yield broker


@pytest.fixture
def raw():
    with RawBroker() as broker:
        yield broker
