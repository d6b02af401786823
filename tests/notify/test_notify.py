"""Notifications, against HTTP and SMTP servers on loopback."""

import email
import email.policy
import sys

import pytest
from aiosmtpd.controller import Controller

from edge_agent.advice.latch import with_local_time
from edge_agent.core.clock import ManualClock
from edge_agent.core.settings import validate
from edge_agent.history.recorder import Recorder
from edge_agent.notify.notifier import MOST_WAITING
from edge_agent.publish.delivery import Delivery
from edge_agent.site import Site
from tests.publish.rig import START, make_tick, time_of
from tests.support import edge_agent, free_port, invoke, wait_until
from tests.support.phone import SECRET, Phone

CLEAR, UNKNOWN = {"state": "clear"}, {"state": "unknown"}


def dead(*sensors, since=0):
    detail = f"No reading from {', '.join(sensors)}."
    alert = {"state": "active", "since": time_of(since), "detail": detail, "sensors": list(sensors)}
    return with_local_time(alert, "Europe/Madrid")


@pytest.fixture
def phone():
    with Phone() as phone:
        yield phone


class Gateway:
    """The outputs of a site, on a clock of its own."""

    def __init__(self, folder, broker):
        self._folder, self._broker, self.clock, self.minute = folder, broker, ManualClock(START), 0
        self.delivery = None

    def site(self, urls, **settings):
        (self._folder / "notify.txt").write_text("\n".join(urls))
        site = {"name": "north", "timezone": "Europe/Madrid", "state_dir": self._folder / "state"}
        sensors = {"wind": {"mqtt": {"topic": "wind"}, "label": "the mast"}}
        notify = {"urls_file": self._folder / "notify.txt", **settings}
        return validate(Site, {"site": site, "mqtt": {"url": self._broker.url}, "notify": notify, "sensors": sensors})

    def start(self, *urls, **settings):
        self.stop()
        site = self.site(urls, **settings)
        self.recorder = Recorder(site.site.state_dir, site.history, site.mqtt.outbox)
        self.recorder.start()
        self.delivery = Delivery(site, self.recorder, self.clock)
        self.delivery.start()

    def stop(self):
        if self.delivery:
            self.delivery.stop()
            self.recorder.stop()

    def tick(self, demand=None, **alerts):
        self.delivery.publish(
            make_tick(self.minute, others={"alerts": alerts} | ({"demand": demand} if demand else {}))
        )
        self.minute += 1
        self.clock.advance(60)

    def health(self):
        return self.delivery.health()["notify"]

    def settle(self):
        wait_until(lambda: not self.health()["depth"])


@pytest.fixture
def gateway(tmp_path, mosquitto):
    gateway = Gateway(tmp_path, mosquitto)
    yield gateway
    gateway.stop()


def test_start_and_end_once_each_across_a_restart(gateway, phone):
    """Neither `unknown` nor a new start time repeats an alert, but another dead sensor is news. Sensors
    go by their labels.
    """
    gateway.start(phone.url)
    gateway.tick(sensor_dead=dead("wind"))
    gateway.settle()
    gateway.start(phone.url)
    for alert in UNKNOWN, dead("wind", since=2), dead("rain", "wind"), dead("rain"), CLEAR, CLEAR:
        gateway.tick(sensor_dead=alert)
        gateway.settle()

    title = "A sensor gives no readings"
    assert phone.messages == [
        (f"north: {title}", f"{title}. No reading from the mast. It began at 17:07 on 15 Jun."),
        (f"north: {title}", f"{title}. No reading from Rain, the mast. It began at 17:07 on 15 Jun."),
        (f"north: Over: {title}", f"Over: {title}. This ended for the mast at 17:11 on 15 Jun."),
        (f"north: Over: {title}", f"Over: {title}. This ended for Rain at 17:12 on 15 Jun."),
    ]


def test_a_peak_is_told_in_kw_and_skipped_alerts_are_not(gateway, phone):
    """The alert's text has the figures, and they are not repeated."""
    gateway.start(phone.url, skip="sensor_dead")
    peak = {"state": "active", "detail": "It is heading for 43.21 kW."}
    gateway.tick({"projected_kw": 43.21, "limit_kw": 40}, peak_likely=peak, sensor_dead=dead("wind"))
    gateway.settle()

    assert [body for _, body in phone.messages] == ["A demand peak is likely. It is heading for 43.21 kW."]
    assert "apprise" not in sys.modules


def test_a_peak_is_not_over_when_only_its_cause_changes(gateway, phone):
    """The planned lamps are no longer to blame, but the peak is still likely."""
    gateway.start(phone.url)
    peak = {"state": "active", "detail": "The chance is 60%."}
    for alert in peak | {"because": ["lamps"]}, peak, CLEAR:
        gateway.tick(peak_likely=alert)
        gateway.settle()

    assert [body for _, body in phone.messages] == [
        "A demand peak is likely. The chance is 60%.",
        "Over: A demand peak is likely. This ended at 17:09 on 15 Jun.",
    ]


def test_an_outage(gateway, phone, capfd, caplog, tmp_path):
    """What was missed comes later as one message, after a restart too. The URL that worked gets no repeat."""
    phone.status = 503
    with Phone() as other:
        gateway.start(phone.url, other.url)
        for count, alert in enumerate([dead("wind"), CLEAR], 1):
            gateway.tick(sensor_dead=alert)
            wait_until(lambda count=count: len(other.messages) == count)
        health = gateway.health()
        tries = phone.tries
        gateway.start(phone.url, other.url)
        gateway.tick()
        wait_until(lambda: phone.tries > tries and not gateway.health()["connected"])
        phone.status = 200
        wait_until(lambda: gateway.tick() or not gateway.health()["depth"])

    ((title, body),) = phone.messages
    assert (title, len(body.splitlines()), len(other.messages)) == ("north: 2 changes in the alerts", 2, 2)
    assert health == {"connected": False, "detail": "Sending fails for line 1 of urls_file.", "depth": 2, "dropped": 0}
    logged = "".join(capfd.readouterr()) + caplog.text
    assert "a notification failed" in logged
    assert SECRET not in logged
    assert not any(SECRET.encode() in path.read_bytes() for path in (tmp_path / "state").iterdir())


def test_the_rate_is_limited(gateway, phone):
    """A flapping alert sends its quota, and then one message with the latest changes once the hour is over."""
    gateway.start(phone.url, max_per_hour=2)
    for number in range(56):
        gateway.tick(sensor_dead=CLEAR if number % 2 else dead("wind"))
        if number < 2:
            gateway.settle()
    assert (len(phone.messages), gateway.health()["dropped"]) == (2, 54 - MOST_WAITING)
    gateway.clock.advance(600)
    gateway.tick()
    gateway.settle()

    assert [title for title, _ in phone.messages[2:]] == [f"north: {MOST_WAITING} changes in the alerts"]


def test_ticks_go_on_while_a_service_hangs_and_a_reload_changes_the_urls(gateway, phone):
    """The new URL gets what was still waiting."""
    phone.status = 503
    phone.may_answer.clear()
    gateway.start(phone.url)
    gateway.tick(sensor_dead=dead("wind"))
    wait_until(lambda: phone.tries)
    with Phone() as other:
        gateway.delivery.follow(gateway.site([other.url]))
        gateway.tick(sensor_dead=CLEAR)
        assert gateway.health()["depth"] == 2
        phone.may_answer.set()
        gateway.settle()

    assert [title for title, _ in other.messages] == ["north: 2 changes in the alerts"]


def test_mail_keeps_names_as_text(gateway):
    """A sensor's name is not markup in the mail's HTML."""
    mails = []

    class Inbox:
        async def handle_DATA(self, server, session, envelope):
            mails.append(email.message_from_bytes(envelope.content, policy=email.policy.default))
            return "250 OK"

    smtp = Controller(Inbox(), hostname="127.0.0.1", port=free_port(), server_hostname="localhost")
    smtp.start()
    try:
        gateway.start(f"mailto://127.0.0.1:{smtp.port}?from=gateway@example.com&to=grower@example.com&format=html")
        gateway.tick(sensor_dead=dead("<b>é"))
        gateway.settle()
    finally:
        smtp.stop()

    assert mails[0]["Subject"] == "north: A sensor gives no readings"
    assert "<b>" not in mails[0].get_body(["html"]).get_content()
    assert "&lt;b&gt;é" in mails[0].get_body(["html"]).get_content()


@pytest.fixture
def site_file(tmp_path):
    path = tmp_path / "site.toml"
    path.write_text('[site]\nname = "north"\n[mqtt]\nurl = "mqtt://127.0.0.1"\n[notify]\nurls_file = "notify.txt"')
    return path


def test_the_test_command(site_file, phone):
    """It reads a file as Notepad saves it, and names each line's result without its URL."""
    with Phone() as broken:
        broken.status = 401
        site_file.with_name("notify.txt").write_text(f"\ufeff# Ana\r\n {phone.url} \r\n\r\n{broken.url}\r\n")
        result = edge_agent("notify-test", "-c", site_file)

    assert (result.returncode, result.stdout) == (1, "Line 2: sent\nLine 4: failed\n")
    assert SECRET not in result.stderr
    assert phone.messages[0][0] == "north: Test"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f"#\nnothing://{SECRET}", "line 2: This is not one URL"),
        ("# None yet", "It has 0 URLs"),
        (None, "No such file"),
    ],
)
def test_check_refuses_a_bad_file(site_file, text, message):
    """It names the cause, and no secret."""
    if text:
        site_file.with_name("notify.txt").write_text(text)
    result = invoke("check", "-c", site_file)

    assert result.exit_code == 2
    assert message in result.stderr
    assert SECRET not in result.stderr
