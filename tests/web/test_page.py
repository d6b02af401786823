"""The page, in headless Chromium: on the real daemon's moments, and on ticks that are made for one fault."""

import re
from dataclasses import replace
from http import HTTPStatus

import numpy as np
import pytest

from edge_agent.core.settings import validate
from edge_agent.core.times import DAY, HOUR, format_clock, parse_time
from edge_agent.simulator.lit import LAMP_KW
from edge_agent.simulator.lockstep import lock_step
from edge_agent.site import Site
from edge_agent.table import Table
from edge_agent.web.http import Response
from tests.web.browser import open_phone
from tests.web.scenes import LIMIT, TARIFF, held, scenes
from tests.web.ticks import HTML, NOW, show, tick_at

VIEWS = ["now", "ahead", "past", "past?span=year", "past?span=week&sensor=air_heater", "system", "models"]


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """Each scene is on 10 February 2026, in the afternoon."""
    with scenes(tmp_path_factory.mktemp("site"), days=40) as found:
        yield found


@pytest.fixture(scope="module")
def one_phone(site):
    """It comes after the scenes, whose broker can't share a thread's event loop with it."""
    with open_phone() as phone:
        yield phone


@pytest.fixture
def phone(one_phone):
    one_phone.errors.clear()
    yield one_phone
    assert not one_phone.errors


def check_every_view(phone, url):
    for view in VIEWS:
        text = phone.open(f"{url}#{view}").text("main")

        assert text
        assert (phone.overflow(), phone.broken_words()) == (0, [])
        assert not re.search(r"undefined|null|NaN|false|\[object|unknown|–|Loading", text), view
        assert view == "models" or not re.search(r"(?i)\b(ticks?|blocks?|log loss)\b", text), view
        assert view == "system" or "_" not in text, view


def numbers(text):
    return [float(each.replace("−", "-")) for each in re.findall(r"−?\d+(?:\.\d+)?", text)]


@pytest.mark.parametrize("scene", ["healthy", "new", "overload", "dead bus", "restarted"])
def test_every_view_fits_a_phone_in_plain_words(site, phone, scene):
    """No view scrolls sideways, breaks a word or leaves a blank unexplained, and only Models has a model's terms."""
    check_every_view(phone, site[scene].url)


@pytest.mark.parametrize(
    ("meter", "sections", "shown"),
    [
        (None, {}, "All is well"),
        (
            "power_kw",
            {"tariff": TARIFF | {"price": 0.2}, "models": {"energy": {"target": "power_kw"}}},
            "Learning has stopped, because there is no usable reading from Power kW.",
        ),
    ],
    ids=["no meter", "a meter that never read"],
)
def test_a_bare_site(phone, tmp_path, meter, sections, shown):
    """Every view works with next to nothing, and a stalled learner gives the cause in place of a countdown."""
    columns = {"constructor": np.ones(3), "air_heater": np.zeros(3)} | ({meter: np.full(3, np.nan)} if meter else {})
    sensors = {name: {"mqtt": {"topic": name}} for name in columns}
    own = {"site": {"name": "shed", "timezone": "+05:30"}, "mqtt": {"url": "mqtt://127.0.0.1:1"}, "sensors": sensors}
    settings = validate(Site, own | sections | {"web": {"listen": "127.0.0.1:0"}})
    with lock_step(settings, Table(NOW + 60 * np.arange(3), columns), state_dir=tmp_path) as run:
        *_, tick = run.ticks()
        with held(run.agent, tick) as url:
            assert shown in phone.open(url).text("main")
            assert phone.text("#updated").endswith("13 Jan, 14:32")
            check_every_view(phone, url)


def test_a_healthy_site(site, phone):
    """The first screen says that all is well, then gives the meter, the block and the room that is left."""
    url, tick, _ = site["healthy"]
    phone.open(url)

    assert phone.text(".verdict h2") == "All is well"
    assert numbers(phone.text(".meter")) == [round(tick.frame.values["power_kw"], 1)]
    assert numbers(phone.text(".advice"))[0] == round(tick.messages["demand"]["headroom_kw"], 1)
    assert f"Limit {LIMIT} kW" in phone.text(".block")
    assert phone.is_on_the_first_screen(".advice")
    assert "disagree" not in phone.text()


def test_loads_cost_and_the_peaks_date(site, phone):
    """What runs is named with its kW, and the month's peak has its date."""
    url, tick, table = site["healthy"]
    phone.open(url)
    month = table.between(parse_time("2026-02-01"), tick.frame.time // 900 * 900)
    peak = month.times[3 * month.columns["power_kw"].reshape(-1, 3).mean(axis=1).argmax()]
    clock, day = format_clock(peak, "UTC", with_day=True).split(" on ")

    assert re.search(r"East lamps 6 kW West lamps 4 kW .*Solar panels −[\d.]+ kW", phone.text(".loads"))
    assert f"Today {tick.messages['cost']['today']['cost']:.2f} EUR" in phone.text(".cost")
    assert f"kW {day}, {clock}" in phone.text(".cost")


def test_the_chart_opens_full(site, phone):
    """Imported history fills it from the first tick, with a date, the limit, and a value under the finger."""
    phone.open(site["healthy"].url)
    assert phone.page.locator(".recent path.steps.metered").get_attribute("d").count("L") > 180
    assert phone.page.locator(".recent path.limit").count() == 1
    assert "10 Feb" in phone.text(".recent .time")

    phone.page.locator(".recent .plot").hover()
    assert re.fullmatch(rf"10 Feb, 03:\d\d Meter [\d.]+ kW Limit {LIMIT} kW", phone.text(".recent .legend"))


def test_an_overload(site, phone):
    """The first screen names what to switch off."""
    phone.open(site["overload"].url)

    assert phone.text(".verdict h2") == "Demand is about to pass the limit"
    assert "Switch off West lamps (4 kW) and East lamps (6 kW)" in phone.text(".advice")
    assert phone.is_on_the_first_screen(".advice b")
    assert phone.text(".loads").count("Switch off") == 2
    assert "Over the limit Now" in phone.tap("Ahead").text(".day")


def test_a_dead_bus(site, phone):
    """It is red at once, before the alert, on every view. Each sensor says why, and when it was last read."""
    url, tick, _ = site["dead bus"]
    phone.open(url)
    assert tick.messages["alerts"]["sensor_dead"]["state"] != "active"
    assert "12 of 20 sensors have no reading The connection to plc is down." in phone.text(".verdict.danger")
    assert phone.is_on_the_first_screen(".advice")

    phone.tap("Details")
    last = format_clock(tick.frame.time - 300, "UTC")
    assert phone.text("#state.danger") == "1 problem"
    assert f"Air heater No reading The connection is down Last read 10 Feb, {last}" in phone.text(".faulty")


def test_yesterdays_alerts_after_a_restart(site, phone):
    """They are dated from when the fault began, and the restart's gap is owned up to."""
    died = format_clock(site["dead bus"].tick.frame.time, "UTC")
    phone.open(site["restarted"].url)
    assert phone.text(".verdict h2") == "All is well"

    alerts = phone.tap("Past").text(".alerts")
    assert re.search(rf"A sensor gives no readings From 10 Feb, {died} to [\d:]+ Air heater, .* 9 more", alerts)
    assert "Demand is about to pass the limit From 10 Feb, 15:35" in alerts
    assert "Switch off" not in alerts
    assert "The meter has no usable reading for 25 min of this day." in phone.text()


def test_any_day_week_month_or_year(site, phone):
    """A day's kWh is the meter's, the arrows and the date go anywhere, and the future has no arrow."""
    url, _, table = site["healthy"]
    phone.open(f"{url}#past")
    assert phone.page.locator("a[aria-label=Later]").count() == 0

    yesterday = table.between(parse_time("2026-02-09"), parse_time("2026-02-10")).columns["power_kw"]
    assert phone.tap("‹").text(".stepper h2") == "Mon 9 Feb 2026"
    assert numbers(phone.text(".totals"))[0] == round(yesterday.clip(min=0).sum() / 12)
    titles = [phone.tap(span).text(".stepper h2") for span in ("Week", "Year", "Month")]
    assert titles == ["9 Feb to 15 Feb 2026", "2026", "February 2026"]
    phone.page.get_by_label("Date").fill("2025-06-01")
    phone.comes_to_show("main", "Nothing is recorded for this time.")
    assert "no such sensor" in phone.open(f"{url}#past?sensor=gone").text(".caution")


def test_the_statement(site, phone):
    """A month links to its statement, which keeps its styles."""
    phone.open(f"{site['healthy'].url}#past?span=month&date=2026-01-15")
    kwh = phone.text(".totals").split()[1]
    phone.page.get_by_text("Statement").click()

    phone.comes_to_show("body", "January 2026")
    assert kwh in re.sub(r"(?<=\d)[, ](?=\d{3})", "", phone.text())
    assert phone.page.evaluate("() => document.styleSheets.length") == 1


def test_tomorrow(site, phone):
    """The curve has its band, the limit, the prices and the planned loads."""
    url, tick, _ = site["healthy"]
    tomorrow = tick.messages["tomorrow/curve"]["days"][1]
    phone.open(url).tap("The curve")

    assert f"Tomorrow Forecast Energy {tomorrow['kwh']:.0f} kWh" in phone.text(".day")
    assert phone.text(".curve .legend") == "Likely range Expected Limit EUR per kWh"
    assert re.search(r"East lamps 6 kW Today [\d:]+ to [\d:]+\. Tomorrow [\d:]+ to", phone.text(".planned"))


def test_what_if(site, phone):
    """Lamps for three more hours add their kWh, and the site's own curve stays as it was."""
    url, tick, table = site["healthy"]
    day = tick.frame.time // DAY * DAY + DAY
    assert not table.between(day + 20 * HOUR, day + 23 * HOUR).columns["lamps_east"].any()
    before = phone.page.request.get(f"{url}ahead.json?model=tomorrow").text()
    phone.open(f"{url}#ahead")
    phone.page.get_by_label("Load", exact=True).select_option(label="East lamps")
    phone.page.get_by_label("From", exact=True).fill("20:00")
    phone.page.get_by_label("To", exact=True).fill("23:00")
    outcome = phone.tap("Work it out").text(".outcome .horizon:last-child")

    assert re.search(rf"Tomorrow Cost .* \+[\d.]+ EUR Energy .* \+{3 * LAMP_KW['lamps_east']:.0f} kWh", outcome)
    assert phone.page.request.get(f"{url}ahead.json?model=tomorrow").text() == before
    assert "not a span of hours" in phone.open(f"{url}#ahead?load=lamps_east&state=on&from=9&to=9").text(".outcome")


def test_a_risk_is_no_sighting(site, phone):
    """It is a chance, with its time frame. A new site gives no answer, and blames no sensor."""
    known = phone.open(site["healthy"].url).text(".risk")
    assert re.search(r"\d+% chance of outbreak The risk now, worked out from the last 7 days", known)

    assert "Can't tell yet It needs the last 7 days of readings" in phone.open(site["new"].url).text(".risk")
    assert "no reading" not in phone.text(".risk, .learning").lower()
    assert "Energy Ready in about 3 days." in phone.text(".learning")


def test_sensors_and_checks(site, phone):
    """Switches are on or off, a daily weighing is no fault, and a check that can't tell says why."""
    url, tick, table = site["healthy"]
    weights = table.between(end=tick.frame.time).columns["crop_weight"]
    weight, sensors = weights[np.isfinite(weights)][-1], phone.open(f"{url}#system").text(".sensors")
    assert "Air heater Off" in sensors
    assert "East lamps On" in sensors
    assert f"Crop weight {weight:.0f} g Measured now and then Last read 10 Feb, 12:00" in sensors
    assert not phone.text(".faulty")

    checks = phone.open(site["new"].url).tap("too little data").text(".checks")
    assert "Unexpected power use There is no model of the demand yet. Can't tell" in checks


def test_the_posterior_is_one_tap_away(site, phone):
    """Each interval has its chance."""
    url, tick, _ = site["healthy"]
    phone.open(url).tap("Every chance")
    shown = phone.page.locator(".posterior").first.locator("span:last-child").all_inner_texts()

    assert [numbers(each)[0] / 100 for each in shown] == pytest.approx(
        tick.messages["energy/now"]["posterior"], abs=0.011
    )


def test_the_meter_leads_its_estimate(server, phone):
    """An estimate is called one, and the page says when it and the measurement disagree."""
    tick = tick_at(NOW, power=30)
    tick.messages["energy/now"]["posterior"] = [0.005, 0.99, 0.005]
    tick.messages["climate/now"] = tick.messages["climate/15min"] | {"horizon_min": 0}
    show(server, tick)
    phone.open(server.url)

    assert "30 kW The meter and the estimate disagree: the other sensors suggest 5 to 12 kW." in phone.text(".power")
    assert f"{HTML} Measured 4 min ago 3 In 15 min about 21.5 °C" in phone.text(".estimates")
    assert "The sensor and the estimate disagree" in phone.text(".estimates")


def test_an_old_reading_has_its_age(server, phone):
    """And a dead sensor is dated from its failure, on the site's clock."""
    tick = tick_at(NOW)
    show(server, replace(tick, frame=replace(tick.frame, ages={"power_kw": 180})))

    assert "Meter at 09:57 7.5 kW This reading is 3 min old." in phone.open(server.url).text(".power")
    assert "Wind speed has no reading The connection to plc is down. Since 13 Jan, 09:00." in phone.text(".verdict")


def test_waiting_notifications(server, phone):
    """They are counted as notifications."""
    tick = tick_at(NOW)
    tick.messages["health"]["outputs"]["notify"] = {"connected": False, "detail": None, "depth": 1, "dropped": 0}
    show(server, tick)

    assert "Alerts to your phone 1 notification waiting" in phone.open(server.url).tap("don't reach your phone").text()


def test_a_refused_site_file(server, phone):
    """The System view gives the reason."""
    tick = tick_at(NOW)
    tick.messages["health"]["reload_refused"] = "site.perod: Unknown key."
    show(server, tick)

    assert "site.perod: Unknown key. The old settings stay" in phone.open(f"{server.url}#system").text()


def test_names_stay_text(server, phone):
    """A page opened before the first tick comes to show it, and no name or currency becomes an element."""
    assert phone.open(server.url).text("#trouble") == "Waiting for the first readings."
    show(server, tick_at(NOW))
    phone.comes_to_show("main", HTML)
    phone.page.reload()

    for view in "now", "past", "system", "models":
        assert HTML in phone.open(f"{server.url}#{view}").page.locator("main").text_content()
        assert phone.page.locator("img, i").count() == 1


def test_a_new_tick_leaves_a_form_alone(server, clock, phone):
    """The field that is in use keeps the focus, while the rest moves on."""
    show(server, tick_at(NOW))
    phone.open(f"{server.url}#past").page.get_by_label("Date").focus()
    clock.advance(600)
    show(server, tick_at(NOW + 600))
    phone.comes_to_show("#updated", "10:10")

    assert phone.page.evaluate("() => document.activeElement.type") == "date"


def test_stopped_ticks_are_obvious(server, clock, phone):
    """Old values are greyed under a warning, and no verdict or advice is left standing."""
    show(server, tick_at(NOW))
    clock.advance(2 * HOUR)
    phone.open(server.url)

    assert "has stopped reading. Everything below is old: it is from 13 Jan, 10:00, 2 h ago." in phone.text(".stale")
    assert not any(phone.page.locator(each).is_visible() for each in (".verdict", ".advice"))


def test_a_lost_gateway_is_obvious(server, phone, monkeypatch):
    """A page that gets no news says so."""
    show(server, tick_at(NOW))
    phone.open(server.url)
    monkeypatch.setattr(server._server, "respond", lambda *_: Response(b"", status=HTTPStatus.BAD_GATEWAY))

    phone.comes_to_show(".stale #trouble", "The gateway doesn't answer. Everything below is old")
