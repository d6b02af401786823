"""Where notifications go. A URL holds secrets, so no message here repeats one, nor what Apprise says of one.

Apprise takes 27 MiB and is needed seldom, so it runs in a child process.
"""

import zlib
from dataclasses import dataclass, field
from functools import lru_cache, partial
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from edge_agent.core.child import Child, ChildError
from edge_agent.core.errors import UserError

if TYPE_CHECKING:
    from apprise import Apprise

MOST_URLS = 20
MOST_BYTES = 100_000
TIME_LIMIT = 120


@dataclass(frozen=True)
class Destination:
    line: int
    _url: str = field(repr=False)

    @property
    def key(self) -> str:
        """Tells it from the others across restarts, and is too short to give the URL away."""
        return f"{zlib.crc32(self._url.encode()):08x}"

    def send(self, title: str, body: str, *, is_warning: bool) -> bool:
        try:
            return Child().call(partial(_send, self._url, title, body, is_warning), TIME_LIMIT)
        except ChildError:
            return False


def read_destinations(path: Path) -> list[Destination]:
    lines = {url: line for line, url in _urls(path).items()}
    return [Destination(line, url) for url, line in lines.items()]


def check_destinations(path: Path) -> None:
    if not find_spec("apprise"):
        raise UserError("[notify] needs Apprise. Install it with: pip install 'edge-agent[notify]'")
    try:
        unusable = _unusable_by_child(*_urls(path).items())
    except ChildError:
        raise UserError(f"{path}: Apprise failed while it checked these URLs.") from None
    if unusable:
        raise UserError(
            f"{path}, line {unusable[0]}: This is not one URL that Apprise can use. Write it like ntfys://TOPIC or "
            "mailtos://USER:PASSWORD@example.com, and percent-encode any /, @, # or space in a password."
        )


@lru_cache(maxsize=1)  # The tick waits for a reload.
def _unusable_by_child(*urls: tuple[int, str]) -> list[int]:
    return Child().call(partial(_unusable_lines, dict(urls)), TIME_LIMIT)


def _service(url: str) -> "Apprise | None":
    import apprise

    service = apprise.Apprise(asset=apprise.AppriseAsset(app_id="edge-agent", async_mode=False))
    return service if service.add(url) and len(service) == 1 else None


def _unusable_lines(urls: dict[int, str]) -> list[int]:
    return [line for line, url in urls.items() if not _service(url)]


def _send(url: str, title: str, body: str, is_warning: bool) -> bool:
    service = _service(url)
    # Declared as text, so that a service which takes HTML or Markdown gets users' names escaped.
    return bool(service and service.notify(body, title, "warning" if is_warning else "success", body_format="text"))


def _urls(path: Path) -> dict[int, str]:
    """By the number of their line."""
    try:
        if path.stat().st_size > MOST_BYTES:
            raise UserError(f"{path}: It is larger than {MOST_BYTES // 1000} kB, so it is not a list of URLs.")
        lines = [line.strip() for line in path.read_text(encoding="utf-8-sig").splitlines()]
    except OSError as error:
        # Not the path: a URL that was put in its place would be printed.
        raise UserError(f"notify.urls_file: {error.strerror}. Name a file that has one Apprise URL a line.") from None
    except UnicodeDecodeError:
        raise UserError(f"{path}: This is not UTF-8 text. Save it as UTF-8.") from None
    urls = {number: line for number, line in enumerate(lines, 1) if line and not line.startswith("#")}
    if not 0 < len(urls) <= MOST_URLS:
        raise UserError(f"{path}: It has {len(urls)} URLs. Give from 1 to {MOST_URLS}, one a line.")
    return urls
