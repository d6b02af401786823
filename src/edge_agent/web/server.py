"""The status page, `/healthz` and `/metrics`, made from what each tick published and from the history."""

import json
import threading
import time
from collections.abc import Callable, Mapping
from http import HTTPStatus
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from edge_agent.core.errors import UserError
from edge_agent.core.times import longest_silence
from edge_agent.history.store import History
from edge_agent.models.base import Model
from edge_agent.plans.timeline import Plans
from edge_agent.publish.tick import Tick
from edge_agent.site import Site
from edge_agent.tariff.calendar import local_date
from edge_agent.web import status
from edge_agent.web.http import STYLED_DOCUMENT, Query, Response, Server

if TYPE_CHECKING:
    from edge_agent.models.outlook.what_if import Workings

_STATIC = Path(__file__).with_name("static")
_FILE_TYPES = {".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_HTML = "text/html; charset=utf-8"
LONGEST_QUEUEING = 10
LONGEST_PAUSE = 2


class _Latest(NamedTuple):
    tick: Tick
    models: Mapping[str, Model]
    plans: Plans
    outlooks: "Mapping[str, Workings]"
    at: float
    """By the monotonic clock."""


class StatusServer:
    def __init__(self, site: Site, *, simulated: bool = False, monotonic: Callable[[], float] = time.monotonic) -> None:
        self._site = site
        self._about = {"site": status.of_site(site), "simulated": simulated}
        self._monotonic = monotonic
        self._patience = longest_silence(site.site.period)
        self._latest: _Latest | None = None
        self._turn = threading.Lock()
        self._between_ticks = threading.Event()
        # Read now, so that an upgrade on disk can't pair a new page with this daemon.
        self._page = (_STATIC / "index.html").read_bytes()
        self._files = {
            f"/{path.name}": Response(path.read_bytes(), f"{_FILE_TYPES[path.suffix]}; charset=utf-8")
            for path in _STATIC.iterdir()
            if path.suffix in _FILE_TYPES
        }

    def start(self) -> None:
        settings = self._site.web
        assert settings
        try:
            self._server = Server(settings.address, self._respond)
        except OSError as error:
            raise UserError(
                f"web.listen: The status page can't listen on {settings.listen}: {error.strerror}. "
                "Choose another address or port."
            ) from None
        threading.Thread(target=self._server.serve_forever, name="status page", daemon=True).start()

    def stop(self) -> None:
        self._server.shutdown()
        self._server.server_close()

    @property
    def url(self) -> str:
        host, port = self._server.socket.getsockname()[:2]
        host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
        return f"http://{f'[{host}]' if ':' in host else host}:{port}/"

    def pause(self) -> None:
        """Until the next `update`, long answers wait: their threads would share the interpreter with the tick."""
        self._between_ticks.clear()

    def update(self, tick: Tick, models: Mapping[str, Model], plans: Plans, outlooks: "Mapping[str, Workings]") -> None:
        """The clients' threads do all the rendering."""
        self._latest = _Latest(tick, models, plans, outlooks, self._monotonic())
        self._between_ticks.set()

    def _respond(self, path: str, query: Query) -> Response:
        latest = self._latest
        silence = self._monotonic() - latest.at if latest else None
        ticking = silence is not None and silence <= self._patience
        liveness = {"ticking": ticking, "silence": silence, "tick": latest.at if latest else None}
        match path:
            case "/":
                return Response(self._page.replace(b"$STATUS", self._status(latest, liveness).body), _HTML)
            case "/status.json":
                return self._status(latest, liveness)
            case "/pulse.json":
                return _json(liveness)
            case "/past.json" | "/sensors.json" | "/ahead.json" | "/statement.html":
                return self._in_turn(path, query)
            case "/healthz" if ticking:
                return Response(b"ok\n")
            case "/healthz":
                problem = "no tick yet" if silence is None else f"no tick for {silence:.0f} s"
                return _refusal(problem, HTTPStatus.SERVICE_UNAVAILABLE)
            case "/metrics":
                from edge_agent.web import metrics

                return Response(metrics.render(latest.tick if latest else None, ticking), metrics.CONTENT_TYPE)
        return self._files.get(path, _refusal("not found", HTTPStatus.NOT_FOUND))

    def _status(self, latest: _Latest | None, liveness: Mapping[str, object]) -> Response:
        of_tick = status.of_tick(self._site, latest.tick, latest.models) if latest else {}
        return _json({**liveness, **self._about, **of_tick})

    def _in_turn(self, path: str, query: Query) -> Response:
        """One long answer at a time, so that many clients take no more memory and CPU than one."""
        if not self._latest:
            return _refusal("There are no readings yet.", HTTPStatus.SERVICE_UNAVAILABLE)
        if not self._turn.acquire(timeout=LONGEST_QUEUEING):
            return _refusal("The gateway is busy. Try again in a moment.", HTTPStatus.SERVICE_UNAVAILABLE)
        try:
            self._give_way()
            return self._long_answer(path, query, self._latest)
        except UserError as error:
            return _refusal(str(error), HTTPStatus.BAD_REQUEST)
        finally:
            self._turn.release()

    def _give_way(self) -> None:
        self._between_ticks.wait(LONGEST_PAUSE)

    def _long_answer(self, path: str, query: Query, latest: _Latest) -> Response:
        """Its code is loaded when somebody first looks."""
        site, now = self._site, latest.tick.frame.time
        if path == "/ahead.json":
            if not (workings := latest.outlooks.get(query.get("model", ""))):
                raise UserError("That model has no outlook now.")
            from edge_agent.web.ahead import ahead

            return _json(ahead(site, workings, latest.plans, now, query))
        if path == "/statement.html":
            from edge_agent.statement import months, page

            month = months.parse_month(query["month"]) if "month" in query else local_date(now, site.zone)
            html = page.render(months.month_statement(site, month, now))
            return Response(html.encode(errors="replace"), _HTML, policy=STYLED_DOCUMENT)
        from edge_agent.web.past import PastView

        with History(site.site.state_dir) as history:
            past = PastView(site, history, now, self._give_way)
            if path == "/sensors.json":
                return _json(past.of_all_sensors())
            return _json(past.of_sensor(query.get("sensor"), query.get("span", "recent"), query.get("date")))


def _json(data: Mapping[str, Any]) -> Response:
    # With no "<" in it, the text can't end the element that holds it in the page.
    text = json.dumps(data, separators=(",", ":"), default=dict).replace("<", r"\u003c")
    return Response(text.encode(), "application/json")


def _refusal(why: str, code: HTTPStatus) -> Response:
    return Response(f"{why}\n".encode(), status=code)
