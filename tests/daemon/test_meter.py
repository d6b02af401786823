"""What the daemon does with a meter that it doesn't believe, and with a past that turns out wrong."""

from dataclasses import replace

import numpy as np
import pytest

from edge_agent.advice.meter.check import MeterCheck
from edge_agent.core.times import DAY, HOUR, MINUTE
from edge_agent.history.store import History
from edge_agent.simulator.greenhouse import START, simulate
from edge_agent.simulator.lockstep import lock_step
from edge_agent.site import load_site
from tests.support import invoke

STEP = 15 * MINUTE
FAULT = START + 5 * DAY + 6 * HOUR
SITE = """
site = { name = "north", timezone = "Europe/Madrid" }
mqtt.url = "mqtt://127.0.0.1"
sensors.power_kw.mqtt.topic = "power"
sensors.radiation.mqtt.topic = "sun"
"""
TARIFF = 'tariff = { meter = "power_kw", limit = 50 }\n'
MODEL = 'models.energy = { target = "power_kw", horizons = [15] }\n'


def readings(change=lambda kw: kw):
    table = simulate(6, step=STEP).select(["power_kw", "radiation"])
    kw = table.columns["power_kw"]
    return replace(table, columns={**table.columns, "power_kw": np.where(table.times < FAULT, kw, change(kw))})


class Site:
    def __init__(self, folder):
        self.file, self.state = folder / "site.toml", folder / "state"

    def daemon(self, text, table, start, end):
        """The first start imports the rows before it, and each later one is a restart."""
        self.file.write_text(text)
        rows = table.between(start if self.state.exists() else -np.inf, end)
        return lock_step(load_site(self.file), rows, start, self.state)

    def play(self, *arguments):
        with self.daemon(*arguments) as daemon:
            return [tick.messages for tick in daemon.ticks()]

    def command(self, *arguments):
        return invoke(*arguments, "-c", self.file)

    def learned_from(self, start):
        with History(self.state) as history:
            return np.isfinite(history.read(["power_kw"], start, for_training=True).columns["power_kw"])


@pytest.fixture
def site(tmp_path):
    return Site(tmp_path)


def test_a_stuck_meter_is_taken_back_from_its_first_reading(site):
    """Out of the month's peak, the live score and training, though hours passed before the alert."""
    table = readings(lambda kw: 19.5)
    ticks = site.play(SITE + TARIFF + MODEL, table, FAULT - 2 * HOUR, FAULT + 7 * HOUR)
    before, unnoticed, last = ticks[7], ticks[20], ticks[-1]

    def scored(tick):
        return tick["health"]["models"]["energy"]["scores"]["15min"]["count"]

    assert unnoticed["demand"]["month_peak_kw"] == 19.5
    assert last["demand"]["month_peak_kw"] == before["demand"]["month_peak_kw"] < 19
    assert scored(last) == scored(before) < scored(unnoticed)
    assert not site.learned_from(FAULT).any()
    assert last["readings"]["values"]["power_kw"] == 19.5
    assert (last["demand"]["mean_kw"], last["alerts"]["sensor_dead"]["state"]) == (None, "clear")
    assert "power_kw" in last["energy/15min"]["missing"]
    assert last["alerts"]["meter_suspect"]["detail"].endswith("It began at 07:00 on 6 Jan.")


def test_a_fault_in_imported_history_is_known_at_each_start(site):
    """With no tariff and no model too."""
    table = readings(lambda kw: kw * 1000)

    for start in FAULT + 3 * HOUR, FAULT + 4 * HOUR:
        alert = site.play(SITE, table, start, start + HOUR)[0]["alerts"]["meter_suspect"]

        assert (alert["state"], alert["since"]) == ("active", "2026-01-06T06:00:00Z")
    assert not site.learned_from(FAULT).any()


def test_a_restart_judges_only_the_last_days_unless_the_past_has_changed(site, monkeypatch):
    judged, add_table = [], MeterCheck.add_table
    monkeypatch.setattr(MeterCheck, "add_table", lambda *both: (judged.append(both[1].times[0]), add_table(*both)))
    starts = iter(FAULT + 2 * HOUR + np.arange(5) * STEP)

    def first_judged(text=SITE):
        judged.clear()
        start = next(starts)
        (tick,) = site.play(text, readings(lambda kw: kw * 1000), start, start + STEP)
        assert tick["alerts"]["meter_suspect"]["since"] == "2026-01-06T06:00:00Z"
        return min(judged)

    assert first_judged() == START
    assert first_judged() > FAULT - 3 * DAY
    site.command("exclude", "--from", "2026-01-01T07:00", "--to", "2026-01-01T08:00")
    assert first_judged() == START
    assert first_judged(SITE + "sensors.power_kw.range = [-1e6, 1e6]") == START


def test_one_command_says_that_it_is_real(site):
    """The running daemon follows, and so does the next."""
    table = readings(lambda kw: kw * 1000)
    with site.daemon(SITE + TARIFF, table, FAULT + 2 * HOUR, FAULT + 4 * HOUR) as daemon:
        ticks = daemon.ticks()
        assert next(ticks).messages["alerts"]["meter_suspect"]["state"] == "active"
        assert "trusted from 2026-01-06T07:00" in site.command("trust-meter").output
        *_, last = (tick.messages for tick in ticks)
    restarted = site.play(SITE + TARIFF, table, FAULT + 4 * HOUR, FAULT + 5 * HOUR)[-1]

    for tick in last, restarted:
        assert tick["alerts"]["meter_suspect"]["state"] != "active"
        assert tick["demand"]["month_peak_kw"] > 500
    assert site.learned_from(FAULT)[0]
    assert "meter suspect" not in site.command("exclude").output
    assert "No readings of power_kw are suspect" in site.command("trust-meter").output


def with_peak(kw):
    table = readings()
    table.columns["power_kw"][table.times == FAULT - DAY] = kw
    return table


def test_exclude_takes_a_peak_out_while_the_daemon_runs(site):
    with site.daemon(SITE + TARIFF, with_peak(38), FAULT, FAULT + 2 * HOUR) as daemon:
        peaks = (tick.messages["demand"]["month_peak_kw"] for tick in daemon.ticks())
        assert next(peaks) == 38
        site.command("exclude", "--from", "2026-01-05T07:00", "--to", "2026-01-05T07:15")

        assert list(peaks)[-1] < 19


def test_a_tighter_range_takes_a_peak_out(site):
    site.play(SITE + TARIFF, with_peak(38), FAULT, FAULT + STEP)

    (tick,) = site.play(
        SITE + TARIFF + "sensors.power_kw.range = [0, 30]", with_peak(38), FAULT + STEP, FAULT + 2 * STEP
    )

    assert tick["demand"]["month_peak_kw"] < 19


def test_the_peak_outlasts_new_names_of_the_meter(site):
    table = with_peak(38)
    for number, name in enumerate(["power_kw", "main", "grid", "grid"]):
        renamed = replace(table, columns={name: table.columns["power_kw"]})
        start = FAULT + number * STEP
        (tick,) = site.play((SITE + TARIFF).replace("power_kw", name), renamed, start, start + STEP)

        assert tick["demand"]["month_peak_kw"] == 38
