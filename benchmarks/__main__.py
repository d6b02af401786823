"""`make bench`: the side-by-side speed tables in one run. Name others to run those instead: ARGS="accuracy scale"."""

import subprocess
import sys

SIDE_BY_SIDE = ["frame", "engine", "hsic", "networks", "commands", "daemon", "replay"]

# A process each, so that one's imports and garbage don't weigh on the next.
codes = [subprocess.call([sys.executable, "-m", f"benchmarks.{name}"]) for name in sys.argv[1:] or SIDE_BY_SIDE]
sys.exit(any(codes))
