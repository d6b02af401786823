"""Imports that are refused, shown, replaced and undone."""

import shutil
import sqlite3
import time
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest

from edge_agent.core.times import DAY, HOUR, format_time
from edge_agent.files import scratch
from edge_agent.history.importing import Replace
from edge_agent.history.store import History
from edge_agent.table import Table
from tests.history.recording import START, add, assert_same, minutes, read, record, recording
from tests.support import invoke

SITE = """
site = { name = "north", timezone = "America/Chicago" }
mqtt.url = "mqtt://127.0.0.1:1"
sensors.inside_temperature.mqtt.topic = "t"
sensors.power_kw.mqtt.topic = "p"
sensors.mains = { mqtt.topic = "m", unit = "kW" }
"""
QUARTERS = minutes(192, step=900)
KW = 20.0 + np.arange(192) % 17


@pytest.fixture
def run(tmp_path, monkeypatch):
    """The files' columns are on disk, as those of a large file are."""
    monkeypatch.setattr(scratch, "BYTES_IN_MEMORY", 0)
    monkeypatch.setattr(scratch, "SPARE_BYTES", 0)
    monkeypatch.chdir(tmp_path)
    (tmp_path / "site.toml").write_text(SITE)

    def run(command, *options, header="power_kw", times=QUARTERS, values=KW, stamp=format_time):
        lines = [f"time,{header}", *(f"{stamp(t)},{v}" for t, v in zip(times, values, strict=True))]
        (tmp_path / "meter.csv").write_text("\n".join(lines) + "\n")
        return invoke(command, *["meter.csv"] * (command != "imports"), *options, "-c", "site.toml")

    return run


@pytest.fixture
def state(tmp_path):
    return tmp_path / "state"


def means(times, values, length=900):
    return Table(times, {"power_kw": values}, intervals={"power_kw": (times, times + length)})


def as_first_release(state, row=START):
    """Fold the live rows, and forget where every value came from."""
    add(state, Table(np.array([row]), {}))
    with closing(sqlite3.connect(state / "state.db")) as db:
        db.executescript("DROP TABLE recorded; DROP TABLE imports; DROP TABLE import_changes")


@pytest.mark.parametrize("command", ["import", "replay"])
@pytest.mark.parametrize(
    ("header", "fix"),
    [
        ("power_kw (kWh)", "--convert power_kw=kWh"),
        ("mains (W)", "--convert mains=W"),
        ("mains (MW)", "--convert mains=x1000"),
        ("inside_temperature (°F)", "--convert inside_temperature=F"),
    ],
)
def test_another_stated_unit_is_refused(run, state, command, header, fix):
    """The option that the message names then works."""
    result = run(command, header=header)

    assert (result.exit_code, fix in result.stderr, state.exists()) == (2, True, False)
    assert run("import", *fix.split(), header=header).exit_code == 0


@pytest.mark.parametrize(
    ("times", "values", "fix"),
    [
        (QUARTERS + 90 * DAY, KW * 1000, "W"),
        (QUARTERS, KW / 4, "kWh"),
        (QUARTERS + 90 * DAY, np.where(KW > 22, 150_000, 3000), "W"),
        (QUARTERS - 9 * DAY, KW / 1000, "x1000"),
    ],
)
def test_values_far_off_the_stored_ones_are_refused(run, state, times, values, fix):
    """Nothing is stored, unless it is forced."""
    run("import")
    result = run("import", times=times, values=values)

    assert (result.exit_code, f"--convert power_kw={fix} " in result.stderr) == (2, True)
    assert_same(read(state), Table(QUARTERS, {"power_kw": KW}))
    assert run("import", "--force", times=times, values=values).exit_code == 0


@pytest.mark.parametrize(
    ("values", "refused"), [(KW + 34, True), (KW / 10, False), (np.where(KW > 30, -999, KW), False)]
)
def test_temperatures_are_compared_by_their_difference(run, values, refused):
    """Fahrenheit is refused. Frost and a probe's error codes are not."""
    run("import", header="inside_temperature", values=KW - 8)
    result = run("import", header="inside_temperature", values=values)

    assert (result.exit_code, "--convert inside_temperature=F" in result.stderr) == (2 * refused, refused)


def test_a_nearly_full_disk_changes_nothing(run, state, monkeypatch):
    """The columns would be kept beside the history, where a running daemon needs the room."""
    run("import", times=QUARTERS[:96], values=KW[:96])
    before = read(state)
    monkeypatch.delenv("TMPDIR", raising=False)
    monkeypatch.setattr(scratch, "SPARE_BYTES", shutil.disk_usage(state).total)
    result = run("import")

    assert (result.exit_code, "state: Less than" in result.stderr) == (2, True)
    assert_same(read(state), before)


def test_a_lit_winter_is_not_refused(run):
    """Another season may draw many times as much."""
    run("import")

    assert run("import", times=QUARTERS + 90 * DAY, values=KW * 50).exit_code == 0


@pytest.mark.parametrize(("offset", "zone"), [(0, "UTC"), (9, "Etc/GMT-9")])
def test_rows_from_the_future_are_refused(run, state, offset, zone):
    """The zone that is named puts them right."""
    times = minutes(192, time.time() // 60 * 60 - 192 * 900, 900)
    log = {"times": times, "stamp": lambda t: format_time(t + offset * HOUR)[:19]}
    result = run("import", **log)

    assert (result.exit_code, f"--timezone {zone}." in result.stderr, state.exists()) == (2, True, False)
    assert run("import", "--timezone", zone, **log).exit_code == 0
    np.testing.assert_array_equal(read(state).times, times)


def test_the_sites_own_zone_is_offered_first(run, state, tmp_path):
    """An export that ended a while ago would also fit UTC, and then be stored an hour off."""
    (tmp_path / "site.toml").write_text(SITE.replace("America/Chicago", "Africa/Lagos"))
    times = minutes(192, time.time() // 60 * 60 - 200 * 900, 900)
    log = {"times": times, "stamp": lambda t: format_time(t + HOUR)[:19]}

    assert "--timezone Africa/Lagos." in run("import", "--timezone", "America/Phoenix", **log).stderr
    assert run("import", "--timezone", "Africa/Lagos", **log).exit_code == 0
    np.testing.assert_array_equal(read(state).times, times)


def test_a_wrong_import_is_shown_replaced_and_undone(run, state):
    """A dry run changes nothing, and each undo brings back the state before."""
    shown = run("import", "--dry-run", values=KW * 1000).stdout
    assert ("Would add 192 values" in shown, "36000" in shown, state.exists()) == (True, True, False)
    run("import", values=KW * 1000)
    wrong = read(state)
    assert "--replace" in run("import").stderr
    assert "Would replace 192" in run("import", "--replace", "--dry-run").stdout
    assert_same(read(state), wrong)

    assert "imports --undo 2" in run("import", "--replace").stdout
    assert_same(read(state), Table(QUARTERS, {"power_kw": KW}))
    assert run("imports").stdout.count("meter.csv") == 2
    run("imports", "--undo", "2")
    assert_same(read(state), wrong)
    run("imports", "--undo", "1")
    assert not len(read(state))
    assert run("imports", "--undo", "1").exit_code == 2


@pytest.mark.parametrize("released", [False, True])
def test_measured_values_are_replaced_only_on_request(run, state, released):
    """Whether or not anything marks them as measured, and they come back."""
    with recording(state) as recorder:
        record(recorder, minutes(120), power_kw=25.0)
    if released:
        as_first_release(state)
    measured = read(state, end=START + 2 * HOUR)

    assert "--replace-measured" in run("import", "--replace", "--interval-end").stderr
    assert_same(read(state, start=START, end=START + 2 * HOUR), measured)
    run("import", "--replace-measured", "--interval-end")
    assert read(state, start=START).columns["power_kw"][:120].tolist() == KW[1:9].repeat(15).tolist()
    run("imports", "--undo", "1")
    run("imports", "--undo", "2")
    assert_same(read(state), measured)


def test_a_live_reading_wins(state):
    """Both before and after it is folded, and no undo or replacement takes it away."""
    add(state, Table(minutes(3), {"power_kw": np.ones(3)}))
    with recording(state) as recorder:
        record(recorder, [START], power_kw=55.0)
        record(recorder, [START + 120], power_kw=1.0)

    with History(state) as history:
        assert history.read().columns["power_kw"].tolist() == [55, 1, 1]
        history.add(Table(minutes(3), {"power_kw": np.full(3, 2.0)}), replace=Replace())
        assert history.read().columns["power_kw"].tolist() == [55, 2, 1]
        history.undo_import(2)
        history.undo_import(1)
        assert history.read().columns["power_kw"].tolist() == [55, 1]


@pytest.mark.parametrize("step", [900, 300, 60], ids=["alone", "joined to 5 minutes", "joined to minutes"])
def test_late_means_of_the_first_release_are_replaced(state, step):
    """None is left behind, not even the last."""
    with recording(state) as recorder:
        record(recorder, minutes(2, START - 9 * DAY), a=1.0)
    late = KW.repeat(900 // step)
    add(state, Table(minutes(len(late), START + 900, step), {"power_kw": late}))
    as_first_release(state)
    before = read(state)

    with History(state) as history:
        number = history.add(means(QUARTERS, KW), replace=Replace()).number
        table = history.read(start=START)
        assert table.times[-1] < QUARTERS[-1] + 900
        np.testing.assert_array_equal(table.columns["power_kw"], KW[((table.times - START) // 900).astype(int)])
        history.undo_import(number)
        assert_same(history.read(), before)


def test_minutes_from_before_the_daemon_first_ran_are_replaced(state):
    """They lie as close as live rows, but can't be any."""
    add(state, Table(minutes(9), {"power_kw": np.full(9, 5000.0)}))
    with recording(state) as recorder:
        record(recorder, minutes(2, START + DAY), power_kw=6.0)
    as_first_release(state, START + DAY)

    with History(state) as history:
        history.add(Table(minutes(1442), {"power_kw": np.full(1442, 5.0)}), replace=Replace())
        assert history.read().columns["power_kw"].tolist() == [5] * 1440 + [6, 6]


def test_late_means_among_live_rows_are_replaced(state):
    """The meter was connected two hours after the climate sensors, and its first readings equal a late mean."""
    with recording(state) as recorder:
        record(recorder, minutes(120), inside_temperature=20.0)
        record(recorder, minutes(60, START + 2 * HOUR), inside_temperature=20.0, power_kw=KW[7])
    add(state, Table(QUARTERS[:8] + 900, {"power_kw": KW[:8]}))
    as_first_release(state)

    with History(state) as history:
        history.add(means(QUARTERS[:12], KW[:12]), replace=Replace())
        assert history.read().columns["power_kw"].tolist() == [*KW[:8].repeat(15), *[KW[7]] * 60]


def test_a_mean_holds_over_its_interval_and_no_further(state):
    """Across midnight, and on rows that are stored later."""
    add(state, means(START + np.array([-1800.0, 5400]), np.array([7.0, 9]), HOUR))
    add(state, Table(minutes(16, START - HOUR, 900), {"a": np.zeros(16)}))

    expected = [np.nan] * 2 + [7] * 4 + [np.nan] * 4 + [9] * 4 + [np.nan] * 2
    np.testing.assert_array_equal(read(state).columns["power_kw"], expected)


@pytest.mark.parametrize("seed", range(8))
def test_imports_can_be_undone_in_any_order(state, seed):
    """Whatever they replaced of each other, and across a rename, the daemon's readings are what is left."""
    random = np.random.default_rng(seed)
    with recording(state) as recorder:
        record(recorder, minutes(40, START - 1200), power_kw=5.0)
    measured = read(state)

    with History(state) as history:
        for _ in range(6):
            step = random.choice([60, 300, 900, 3600])
            times = minutes(random.integers(2, 30), START - 60 * random.integers(120), step)
            table = means(times, random.choice([1, 2, 5, np.nan], len(times)), step)
            table = table if random.random() < 0.5 else replace(table, intervals={})
            history.add(table, replace=[None, Replace(), Replace(measured=True)][random.integers(3)])
        history.add(Table(np.array([START + 9 * DAY]), {"mains": np.ones(1)}))
        history.rename("power_kw", "mains")
        for number in random.permutation([each.id for each in history.imports()]):
            history.undo_import(int(number))

        assert history.imports() == []
        assert_same(history.read(), Table(measured.times, {"mains": measured.columns["power_kw"]}))


def test_a_sum_is_worked_out_from_its_imported_parts(run, state, tmp_path):
    """Otherwise a site whose meter is import less export would have nothing to train on."""
    net = 'sensors.sold.mqtt.topic = "s"\nsensors.net = { sum = ["mains"], minus = ["sold"] }\n'
    (tmp_path / "site.toml").write_text(SITE + net)

    run("import", header="mains,sold", values=[f"{kw},3" for kw in KW])

    np.testing.assert_array_equal(History(state).read(["net"]).columns["net"], KW - 3)


def test_a_faulty_meter_in_a_log_is_left_out_until_the_log_is_corrected(run, state):
    """No daemon need run first, and replacing or undoing the rows judges them anew."""
    times = minutes(6 * 96, step=900)
    sound = np.random.default_rng(0).uniform(20, 40, len(times)).round(2)
    in_watts = np.where((times >= times[400]) & (times < times[440]), sound * 1000, sound)

    def left_out():
        return np.flatnonzero(np.isnan(History(state).read(["power_kw"], for_training=True).columns["power_kw"]))

    assert "hours of power_kw look wrong" in run("import", times=times, values=in_watts).stderr
    assert set(range(400, 440)) <= set(left_out())
    run("import", "--replace", times=times, values=sound)
    assert not len(left_out())
    run("imports", "--undo", 2)
    assert set(range(400, 440)) <= set(left_out())


@pytest.mark.parametrize(
    ("header", "unit", "per_kw"),
    [("Consumo_kWh", "kWh", 0.25), ("USAGE KWH", "kWh", 0.25), ("import_wh", "Wh", 250), ("power_w", "W", 1000)],
)
def test_a_unit_in_the_name_outlasts_a_rename(run, state, header, unit, per_kw):
    """A new site has no history to show that a quarter hour's kWh is not kW."""
    arguments, file = ("import", "--rename", f"{header}=mains"), {"header": header, "values": KW * per_kw}
    result = run(*arguments, **file)

    assert (result.exit_code, f"--convert mains={unit}" in result.stderr, state.exists()) == (2, True, False)
    run(*arguments, "--convert", f"mains={unit}", "--interval-start", **file)
    np.testing.assert_allclose(read(state).columns["mains"], KW)


@pytest.mark.parametrize("header", ["Meter W", "price_per_kwh", "whole_site"])
def test_a_name_that_states_no_unit_is_taken(run, header):
    assert run("import", "--rename", f"{header}=mains", header=header).exit_code == 0


def test_an_interrupted_import_is_listed_as_far_as_it_came(tmp_path):
    def interrupt(*_):
        raise KeyboardInterrupt

    with History(tmp_path) as history:
        with pytest.raises(KeyboardInterrupt):
            history.add(Table(QUARTERS, {"power_kw": KW}), interrupt)
        stored, (listed,) = history.read(), history.imports()

    assert stored.times[-1] <= listed.end < stored.times[-1] + HOUR < QUARTERS[-1]
