"""A site that trains itself, run in lock-step with real training processes."""

import shutil
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import pytest
from structlog.testing import capture_logs

from edge_agent.core.settings import validate
from edge_agent.core.times import DAY, HOUR
from edge_agent.models import kinds
from edge_agent.mqtt.settings import BrokerSettings
from edge_agent.simulator.devices import Devices
from edge_agent.simulator.greenhouse import START
from edge_agent.simulator.lockstep import lock_step
from edge_agent.simulator.wiring import exact_wiring
from edge_agent.site import Site
from edge_agent.training.store import ModelStore
from tests.support import invoke

SELF_TRAINED = {"target": "power_kw", "classifier": "nb"}
EVENING = START + 6 * DAY + 23 * HOUR


@pytest.fixture
def running(mosquitto, tmp_path, monkeypatch):
    monkeypatch.setattr("edge_agent.advice.advisor.recipes", lambda *_: {})  # The alerts' models only add time.

    @contextmanager
    def running(table, start, end, model=SELF_TRAINED):
        with Devices(exact_wiring(list(table.columns), "row"), BrokerSettings(url=mosquitto.url)) as devices:
            settings = devices.site_sections() | {"site": {"name": "test"}, "models": {"energy": model}}
            with lock_step(validate(Site, settings), table.between(end=end), start, tmp_path / "state", devices) as run:
                yield run

    return running


def health(tick):
    return tick.messages["health"]["models"]["energy"]


def changes(values):
    return [value for before, value in zip([object(), *values], values, strict=False) if value != before]


def site_file(folder, classifier="nb"):
    path = folder / "site.toml"
    path.write_text(
        '[site]\nname = "test"\n[mqtt]\nurl = "mqtt://127.0.0.1"\n[sensors.power_kw]\nmqtt = { topic = "meter" }\n'
        f'[models.energy]\ntarget = "power_kw"\nclassifier = "{classifier}"\n'
    )
    return path


def test_from_nothing_it_learns_predicts_retrains_nightly_and_scores_itself(running, season, tmp_path):
    """Three days of data give the first model, each night gives another, and `edges` pins what was found."""
    with running(season, START, START + 4.5 * DAY) as run, capture_logs() as events:
        ticks = list(run.ticks())

    assert changes([health(tick)["state"] for tick in ticks]) == ["learning", "predicting"]
    assert health(ticks[96])["days_needed"] == pytest.approx(2, abs=0.05)
    first = next(tick for tick in ticks if "energy/now" in tick.messages)
    assert first.frame.time - START == pytest.approx(3 * DAY, abs=HOUR)
    assert "provisional" in first.messages["energy/now"]["flags"]
    assert sum(event["event"] == "training" for event in events) == 3
    assert health(ticks[-1])["model"] != health(first)["model"]
    score = health(ticks[-1])["scores"]["now"]
    assert score["count"] == sum("energy/now" in tick.messages for tick in ticks)
    assert score["loss"] < score["baseline_loss"]
    edges = list(ticks[-1].messages["energy/now"]["edges"])
    assert invoke("edges", "-c", site_file(tmp_path)).stdout == f"edges = {edges}\n"


def test_a_rollback_reaches_the_running_daemon(running, season, tmp_path):
    """The previous model is back within two ticks, and stays."""
    with running(season, EVENING, EVENING + 6 * HOUR) as run:
        ticks = run.ticks()
        ids = [health(next(ticks))["model"] for _ in range(16)]
        assert ids[0] != ids[-1]

        assert ids[0] in invoke("rollback", "-c", site_file(tmp_path)).stdout

        assert {health(tick)["model"] for tick in list(ticks)[1:]} == {ids[0]}


@pytest.mark.parametrize(
    ("name", "value", "said"),
    [
        ("edge_agent.training.child.TIME_LIMIT", 0.001, "time limit"),
        ("sys.executable", shutil.which("false"), "code 1"),
    ],
)
def test_a_crash_or_time_out_in_training_changes_nothing(running, season, tmp_path, monkeypatch, name, value, said):
    """The old model goes on, and `health` says what happened."""
    with running(season, EVENING, EVENING + 4 * HOUR) as run:
        before = ModelStore(tmp_path / "state", "energy").current.read_bytes()
        monkeypatch.setattr(name, value)

        last = list(run.ticks())[-1]

    assert health(last)["state"] == "predicting"
    assert said in health(last)["detail"]
    assert ModelStore(tmp_path / "state", "energy").current.read_bytes() == before


def test_a_changed_site_file_or_a_damaged_model_is_retrained_at_once(running, season, tmp_path):
    """A removed sensor, new edges and a torn model file all lead to a model that fits."""
    store = ModelStore(tmp_path / "state", "energy")

    def first_prediction(table, hours, model=SELF_TRAINED):
        with running(table, EVENING + hours * HOUR, EVENING + DAY, model) as run:
            return next(run.ticks()).messages["energy/now"]

    first_prediction(season, 0)
    assert "radiation" in kinds.load(store.current).card.inputs
    assert not first_prediction(season.select(["heating_pump", "power_kw"]), 0.5)["missing"]
    assert list(first_prediction(season, 1, SELF_TRAINED | {"edges": [2, 5]})["edges"]) == [2, 5]
    store.current.write_bytes(store.current.read_bytes()[:100])
    assert first_prediction(season, 1.5)["model"] == kinds.load(store.current).id


def test_a_given_model_that_loses_is_flagged_and_never_replaced(running, season, model_file):
    """After a rewiring that inverts a pump, a day of live scores sets `unreliable` and its alert."""
    pump = season.columns["heating_pump"]
    rewired = replace(
        season, columns=season.columns | {"heating_pump": np.where(season.times < EVENING, pump, 1 - pump)}
    )
    before = model_file.read_bytes()

    with running(rewired, EVENING, EVENING + 1.5 * DAY, {"file": model_file}) as run:
        first, *_, last = run.ticks()

    assert "unreliable" not in first.messages["energy/now"]["flags"]
    assert first.messages["alerts"]["model_unreliable"]["state"] == "unknown"
    assert "unreliable" in last.messages["energy/now"]["flags"]
    assert last.messages["alerts"]["model_unreliable"]["state"] == "active"
    assert model_file.read_bytes() == before


def test_lags_are_warm_after_a_restart_and_an_untrusted_clock_is_flagged(running, season, model_file):
    """The first tick after a restart equals `predict`; after a step back the predictions say `clock`."""
    model, table = kinds.load(model_file), season.between(end=EVENING + 1)
    with running(season.between(EVENING - 2 * DAY), EVENING - 2 * DAY, EVENING, {"file": model_file}) as run:
        list(run.ticks())

    with running(season.between(EVENING), EVENING, EVENING + HOUR, {"file": model_file}) as run:
        warm = next(run.ticks())
        run.clock.is_synchronised = False
        run.clock.step(-400 * DAY)
        stepped = run.agent.tick(run.clock.time())

    expected = [column[-1] for name, column in model.predict_table(table)[60].items() if name.startswith("p")]
    np.testing.assert_allclose(warm.messages["energy/60min"]["posterior"], expected, atol=1e-12)
    assert "clock" in stepped.messages["energy/60min"]["flags"]
    assert stepped.messages["health"]["clock"] == {"synchronised": False, "trusted": False}


def test_a_rollback_that_the_daemon_would_not_follow_changes_nothing(running, season, tmp_path):
    """A previous model that is absent, damaged or of other settings is refused."""
    store = ModelStore(tmp_path / "state", "energy")
    with running(season, EVENING, EVENING + HOUR):
        current = store.current.read_bytes()
    assert "no previous version" in invoke("rollback", "-c", site_file(tmp_path)).stderr
    store.previous.parent.mkdir()

    store.previous.write_bytes(current[:100])
    assert "damaged" in invoke("rollback", "-c", site_file(tmp_path)).stderr
    assert store.current.read_bytes() == current
    store.previous.write_bytes(current)
    assert "other settings" in invoke("rollback", "-c", site_file(tmp_path, "kdb")).stderr


def test_a_self_trained_model_kept_as_a_file_is_no_longer_provisional(running, season, tmp_path):
    """Its edges can't move any more, and it keeps its id."""
    with running(season, EVENING, EVENING + HOUR) as run:
        own = next(run.ticks()).messages["energy/now"]
    kept = shutil.copy(ModelStore(tmp_path / "state", "energy").current, tmp_path / "kept.npz")

    with running(season, EVENING + HOUR, EVENING + DAY, {"file": kept}) as run:
        given = next(run.ticks()).messages["energy/now"]

    assert "provisional" in own["flags"]
    assert "provisional" not in given["flags"]
    assert given["model"] == own["model"]


def test_health_says_why_a_site_does_not_learn(running, season, tmp_path):
    """An unusable models folder doesn't stop the daemon, and neither it nor a wrong clock goes unmentioned."""
    (tmp_path / "state").mkdir()
    (tmp_path / "state" / "models").touch()
    with running(season, EVENING, EVENING + HOUR) as run:
        assert "Not a directory" in health(next(run.ticks()))["detail"]

    (tmp_path / "state" / "models").unlink()
    with running(season, EVENING + HOUR, EVENING + DAY) as run:
        run.clock.is_synchronised = False
        run.clock.step(-400 * DAY)
        assert "clock" in health(run.agent.tick(run.clock.time()))["detail"]


def test_a_training_ends_when_its_daemon_is_gone():
    """The child notices that nobody waits for its answer, whatever it is doing."""
    pipe = subprocess.PIPE
    program = [sys.executable, "-c", "from edge_agent.core.child import main; main()"]
    with subprocess.Popen(program, stdin=pipe, stdout=pipe) as child:
        child.stdout.close()

        assert child.wait(30) == 1


@pytest.mark.parametrize(
    ("part", "lost"),
    [("models.energy.model.EnergyModel._predictions", "energy/now"), ("advice.faults.DeadSensors.step", "sensor_dead")],
)
def test_a_failing_model_or_alert_takes_nothing_else_down(running, season, model_file, monkeypatch, part, lost):
    """The tick goes on, says what it can't tell, logs it once, and recovers."""
    with running(season, EVENING, EVENING + HOUR, {"file": model_file}) as run, capture_logs() as events:
        ticks = run.ticks()
        with monkeypatch.context() as patch:
            patch.setattr(f"edge_agent.{part}", lambda *_: 1 / 0)
            _, broken = next(ticks), next(ticks)
        mended = next(ticks)

    def absent(tick):
        is_unknown = tick.messages["alerts"]["sensor_dead"]["state"] == "unknown"
        return {"readings", "energy/now"} - tick.messages.keys() | ({"sensor_dead"} if is_unknown else set())

    assert (absent(broken), absent(mended)) == ({lost}, set())
    assert broken.messages["alerts"].keys() == mended.messages["alerts"].keys()
    assert sum(event["event"].endswith("failed") for event in events) == 1
