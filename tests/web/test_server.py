"""The server, through real connections."""

import json
import socket
import threading
import tomllib
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from http.client import HTTPConnection
from urllib.parse import urlsplit

import numpy as np
import pytest
from prometheus_client.parser import text_string_to_metric_families

from edge_agent.core.errors import UserError
from edge_agent.core.settings import validate
from edge_agent.core.times import DAY, HOUR, parse_time
from edge_agent.history import database, journal
from edge_agent.history.store import History
from edge_agent.site import Site
from edge_agent.table import Table
from edge_agent.web import http
from edge_agent.web import server as server_module
from edge_agent.web.server import StatusServer
from tests.support import wait_until
from tests.web.ticks import HTML, NOW, SITE, show, tick_at

ZONE = "Europe/Madrid"


def request(server, path, method="GET", **headers):
    with closing(HTTPConnection(urlsplit(server.url).netloc, timeout=30)) as connection:
        connection.request(method, path, headers=headers)
        response = connection.getresponse()
        response.text = response.read().decode()
        return response


def connect(server):
    return socket.create_connection(("127.0.0.1", urlsplit(server.url).port), timeout=30)


def metrics(server):
    families = text_string_to_metric_families(request(server, "/metrics").text)
    samples = (sample for family in families for sample in family.samples)
    return {(s.name.removeprefix("edge_agent_"), *dict(sorted(s.labels.items())).values()): s.value for s in samples}


def test_healthz_follows_the_ticks(server, clock):
    """It passes only while ticks come, whatever time they carry."""
    assert request(server, "/healthz").status == 503
    show(server, tick_at(NOW - 3650 * DAY))
    clock.advance(179)
    assert request(server, "/healthz").status == 200
    clock.advance(2)
    assert request(server, "/healthz").status == 503
    show(server, tick_at(NOW))
    assert request(server, "/healthz", "HEAD").status == 200


def test_metrics(server, clock):
    """Prometheus gets each known value under its own name, and no reading once ticks stop."""
    assert metrics(server)["ticking",] == 0
    show(server, tick_at(NOW))
    live = metrics(server)
    clock.advance(HOUR)
    stopped = metrics(server)

    assert (live["sensor_value", HTML], live["sensor_age_seconds", HTML]) == (3, 240)
    assert (live["sensor_missing", "wind_speed"], live["ticks_total",], live["outbox_depth", "mqtt"]) == (1, 7, 3)
    assert live["prediction_probability", "60min", "energy", "1"] == 0.81
    assert live["prediction_probability", "now", "mould", "likely"] == 0.7
    assert (live["alert_active", "sensor_dead"], live["demand_headroom_kw",]) == (1, 32.5)
    assert not {("sensor_value", "wind_speed"), ("alert_active", "unexpected_demand")} & live.keys()
    assert stopped["ticking",] == 0
    assert ("sensor_value", HTML) not in stopped


def test_the_manuals_paths(server):
    """Each path that a release has documented answers."""
    show(server, tick_at(NOW))

    assert {request(server, path).status for path in ("/", "/healthz", "/metrics", "/status.json", "/pulse.json")} == {
        200
    }


@pytest.fixture
def stored(server, tmp_path):
    """Seeded readings, a minute apart, around the night on which Madrid's clocks go forward."""
    times = np.arange(parse_time("2026-03-20", ZONE), parse_time("2026-04-03", ZONE), 60)
    table = Table(times, {"power_kw": np.random.default_rng(0).uniform(20, 55, len(times)).round(1)})
    with History(tmp_path / "state") as history:
        history.add(table)
    show(server, tick_at(NOW))
    return table


@pytest.mark.parametrize(
    ("span", "first", "after", "steps"),
    [
        ("day", "2026-03-29", "2026-03-30", 92),
        ("week", "2026-03-23", "2026-03-30", 167),
        ("month", "2026-03-01", "2026-04-01", 31),
        ("year", "2026-01-01", "2027-01-01", 365),
    ],
)
def test_a_span_adds_up(server, stored, span, first, after, steps):
    """Its kWh, cost and peak are those of a direct calculation, although it is read in parts."""
    past = json.loads(request(server, f"/past.json?span={span}&date=2026-03-29").text)
    own = stored.between(parse_time(first, ZONE), parse_time(after, ZONE))
    kw = own.columns["power_kw"]
    blocks = kw.reshape(-1, 15).mean(axis=1)

    assert (len(past["mean"]), past["after"]) == (steps, after)
    assert sum(filter(None, past["kwh"])) == pytest.approx(kw.sum() / 60, rel=1e-5)
    assert sum(filter(None, past["cost"])) == pytest.approx(0.25 * kw.sum() / 60, rel=1e-5)
    assert (past["peak_kw"], past["peak_start"]) == (pytest.approx(blocks.max()), own.times[15 * blocks.argmax()])
    assert past["blocks_over"] == (blocks.round(4) > 40).sum() > 0
    assert max(filter(None, past["high"])) == kw.max()


def test_an_alert_that_a_stopped_daemon_left_open_ends_with_the_record(server, stored, tmp_path):
    """It is open on a day that is recorded to its end, and absent from the days after the last reading."""
    began = stored.times[-1] - 2 * DAY
    with closing(database.open_state(tmp_path / "state")) as db:
        journal.begin_alert(db, journal.PastAlert("sensor_dead", "power_kw", began, None, "No reading."))

    def ends(span, day):
        return [
            each["end"] for each in json.loads(request(server, f"/past.json?span={span}&date={day}").text)["alerts"]
        ]

    assert ends("day", "2026-04-01") == [None]
    assert ends("month", "2026-04-01") == [stored.times[-1]]
    assert ends("day", "2026-04-10") == []


@pytest.mark.parametrize(
    ("path", "why"),
    [
        ("/past.json?span=century", "a day, a week, a month or a year"),
        ("/past.json?span=day&date=yesterday", "like 2027-01-31"),
        ("/past.json?span=year&date=9999-12-31", "from 1971 to 2999"),
        ("/past.json?sensor=nothing", "no such sensor"),
        ("/ahead.json?model=energy", "no outlook"),
        ("/statement.html?month=2031-01", "still to come"),
        ("/statement.html?month=soon", "not a month"),
    ],
)
def test_a_request_is_bounded(server, path, why):
    """Anything but a known span of a known sensor is refused with the cause."""
    show(server, tick_at(NOW))
    response = request(server, path)

    assert (response.status, response.headers.get_content_type()) == (400, "text/plain")
    assert why in response.text


def test_a_year_gives_way_to_the_tick(server, stored, monkeypatch):
    """A tick that begins while a year is being read stops the reading until it is over."""
    monkeypatch.setattr(server_module, "LONGEST_PAUSE", 60)
    read, reads, is_waiting, wait = History.read, [], threading.Event(), server._between_ticks.wait

    def read_until_a_tick(*arguments, **options):
        reads.append(arguments)
        if len(reads) == 3:
            server.pause()
        return read(*arguments, **options)

    monkeypatch.setattr(History, "read", read_until_a_tick)
    monkeypatch.setattr(server._between_ticks, "wait", lambda seconds: wait(0) or is_waiting.set() or wait(seconds))
    with ThreadPoolExecutor() as pool:
        year = pool.submit(request, server, "/past.json?span=year&date=2026-01-01")
        assert is_waiting.wait(30)
        assert request(server, "/healthz").status == 200
        assert len(reads) == 3
        show(server, tick_at(NOW))

        assert year.result().status == 200
        assert len(reads) > 50


def test_it_is_read_only(server):
    """Only GET and HEAD of its own paths are answered."""
    assert [request(server, "/", method).status for method in ("GET", "POST", "PUT", "DELETE")] == [200, 501, 501, 501]
    assert [request(server, path).status for path in ("/../server.py", "/index.html", "/main.js?1")] == [404, 404, 200]
    assert "default-src 'none'" in request(server, "/").headers["Content-Security-Policy"]


@pytest.mark.parametrize(
    ("host", "status"),
    [("localhost:9000", 200), ("[::1]:8080", 200), ("rebound.example", 403), ("127.0.0.1.example:8080", 403)],
)
def test_dns_rebinding(server, host, status):
    """On loopback, a name that a stranger's DNS could point here is refused."""
    assert request(server, "/status.json", Host=host).status == status


def test_idle_clients(server):
    """Clients that never finish block neither ticks nor health checks, and hold a bounded number of threads."""
    threads = threading.active_count()
    with ExitStack() as stack:
        for _ in range(3 * http.MAX_CONNECTIONS):
            stack.enter_context(connect(server)).sendall(b"GET / HT")
        show(server, tick_at(NOW))

        assert request(server, "/healthz").status == 200
        assert wait_until(lambda: threading.active_count() <= threads + http.MAX_CONNECTIONS)


def test_a_connection_has_a_deadline(server, monkeypatch):
    """The server hangs up on a client that takes too long."""
    monkeypatch.setattr(http, "CONNECTION_SECONDS", 0)
    with connect(server) as client:
        assert client.recv(1) == b""


def test_a_taken_port(server):
    """A second page on the same port is the user's to fix."""
    listen = urlsplit(server.url).netloc
    with pytest.raises(UserError, match=f"web.listen: .* {listen}: Address already in use"):
        StatusServer(validate(Site, tomllib.loads(SITE.replace("127.0.0.1:0", listen)))).start()
