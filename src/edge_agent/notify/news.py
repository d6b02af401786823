"""What has changed among the alerts, in a grower's words. No I/O."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

from typing_extensions import TypedDict

from edge_agent.core.payloads import ALERT_NAMES, subjects_of
from edge_agent.core.tags import Messages
from edge_agent.core.times import format_clock, parse_time

TITLES = {
    "peak_likely": "A demand peak is likely",
    "peak_imminent": "Demand is about to pass the limit",
    "unexpected_demand": "Power use is not as expected",
    "load_fault": "A device may have failed",
    "meter_suspect": "The power meter may be wrong",
    "sensor_dead": "A sensor gives no readings",
    "sensor_drift": "A sensor may be reading wrong",
    "model_unreliable": "Forecasts are poor",
    "model_stale": "Forecasts are out of date",
}

Label = Callable[[str], str]
"""What people call a sensor or a model."""
Announced = dict[str, list[str]]
"""The alerts that people were told are active, each with the sensors or models that it named."""


class News(TypedDict):
    title: str
    text: str
    is_over: bool
    sent_to: list[str]
    """The keys of the destinations that have it."""


def news_of(
    messages: Messages, before: Announced, skip: Collection[str], zone: str, label: Label
) -> tuple[list[News], Announced]:
    """`unknown` is no news: it neither ends an alert, nor lets one that goes on after a restart start again."""
    alerts, news = messages.get("alerts", {}), []
    after = {name: named for name, named in before.items() if name not in skip}
    for name in ALERT_NAMES:
        alert, title = alerts.get(name), TITLES[name]
        if not alert or name in skip or alert["state"] == "unknown":
            continue
        if alert["state"] == "active":
            after[name] = sorted(subjects_of(alert))
        else:
            after.pop(name, None)
        was, now = set(before.get(name, ())), set(after.get(name, ()))
        if name in after and (name not in before or now - was):
            news.append(News(title=title, text=labelled_detail(alert, label), is_over=False, sent_to=[]))
        if was - now or (name in before and name not in after):
            which = f" for {', '.join(map(label, sorted(was - now)))}" if was else ""
            text = f"This ended{which} at {format_clock(parse_time(alerts['time']), zone, with_day=True)}."
            news.append(News(title=f"Over: {title}", text=text, is_over=True, sent_to=[]))
    return news, after


def as_one_message(site: str, news: Sequence[News]) -> tuple[str, str]:
    """A title and a body. Every body names its alerts, since some services show no title."""
    title = news[0]["title"] if len(news) == 1 else f"{len(news)} changes in the alerts"
    return f"{site}: {title}", "\n".join(f"{each['title']}. {each['text']}" for each in news)


def labelled_detail(alert: Mapping[str, Any], label: Label) -> str:
    detail: str = alert.get("detail", "")
    names = "|".join(map(re.escape, sorted(alert.get("sensors", ()), key=len, reverse=True)))
    return re.sub(rf"(?<!\w)({names})(?!\w)", lambda found: label(found[0]), detail) if names else detail
