from contextlib import ExitStack

import pytest

from tests.publish.rig import Rig


@pytest.fixture
def start(tmp_path):
    """Start a rig. All of a test's rigs share one state folder, so a second one is a restart."""
    with ExitStack() as stack:

        def start_rig(url, **settings):
            rig = Rig(tmp_path, url, **settings)
            stack.callback(rig.stop)
            return rig

        yield start_rig
