"""What the alerts keep across a restart."""

from edge_agent.advice.advisor import LOAD
from edge_agent.core.memory import Memory
from edge_agent.core.settings import validate
from edge_agent.daemon.advice import Advising
from edge_agent.daemon.background import Background
from edge_agent.daemon.predictor import Predictor
from edge_agent.daemon.scoreboard import Scoreboard
from edge_agent.history.recorder import Recorder
from edge_agent.plans.timeline import Plans
from edge_agent.site import Site
from edge_agent.table import Frame
from tests.support.predictions import LOAD_MODEL, excess


def state_after_a_start(site, minute, kw, noticeable):
    predictions = {LOAD: excess(kw, noticeable)}
    predictors = {LOAD: Predictor(LOAD, LOAD_MODEL, Scoreboard(60))}
    recorder = Recorder(site.site.state_dir, site.history, site.mqtt.outbox)
    recorder.start()
    memory = Memory(recorder.recall)
    advice = Advising(site, recorder, memory, background := Background("advice"))
    frame = Frame(1_800_000_000 + 60 * minute, {"kw": kw})
    alerts = advice.payloads(frame, predictions, predictors, Plans())["alerts"]
    background.stop()
    recorder.remember_all(memory.changes())
    recorder.stop()
    return alerts["unexpected_demand"]["state"]


def test_a_restart_at_a_busy_hour_does_not_clear_a_fault(tmp_path):
    """A load that was noticed at night is still an alert after a restart by day, until it has once been gone."""
    sections = {"site": {"name": "north", "state_dir": tmp_path}, "mqtt": {"url": "mqtt://127.0.0.1"}}
    site = validate(Site, {**sections, "sensors": {"kw": {"mqtt": {"topic": "meter"}}}})
    ticks = [(2, 1), (2, 10), *[(0, 10)] * 31, (2, 10)]
    states = [state_after_a_start(site, minute, *tick) for minute, tick in enumerate(ticks)]

    assert states == ["active"] * 32 + ["clear"] * 2
