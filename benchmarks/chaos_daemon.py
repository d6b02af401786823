"""The daemon of the chaos run. It does what each line of standard input says, and answers with a line of JSON."""

import ctypes
import gc
import json
import sys
import time

from edge_agent.core.clock import ManualClock
from edge_agent.daemon import logs
from edge_agent.daemon.agent import Agent
from edge_agent.site import load_site

TOLD = ("readings", "alerts", "demand", "loads", "cost", "health")

logs.configure()
clock = ManualClock(float(sys.argv[2]), synchronised=False)
with Agent(load_site(sys.argv[1]), clock) as agent:
    for line in sys.stdin:
        answer = None
        match line.split():
            case ["tick", seconds]:
                clock.advance(float(seconds))
                began = time.monotonic()
                messages = agent.tick(clock.time()).messages
                answer = {topic: messages.get(topic) for topic in TOLD} | {"seconds": time.monotonic() - began}
            case ["wait", seconds]:
                clock.advance(float(seconds))
            case ["step", seconds, source]:
                clock.step(float(seconds))
                clock.is_synchronised = source == "ntp"
            case ["reload"]:
                agent.reload(load_site(sys.argv[1]))
            case ["release"]:
                gc.collect()
                ctypes.CDLL(None).malloc_trim(0)
        print(json.dumps(answer), flush=True)
    agent.delivery.flush(10)
