"""Exports with a seeded mix of what goes wrong in real ones."""

from datetime import datetime
from random import Random
from zoneinfo import ZoneInfo

ZONE = "Europe/Amsterdam"
STARTS = [1792882800, 1806188400, 1800000000]  # Just before the clock goes back, and forward; and a plain day.
STAMPS = [
    "%Y-%m-%dT%H:%M:%S%z", "%Y-%m-%d %H:%M", "%d.%m.%Y %H:%M:%S", "%m/%d/%Y %I:%M %p", "%d %b %Y %H:%M",
    "%Y年%m月%d日 %H:%M",
]  # fmt: skip
BAD_CELLS = ["", "n/a", "ERR", "inf", "-127", "défaut", "1.234", "7k", "5 °C", '"a\nb\nc"']


def messy_files(seed, folder):
    """The paths, and the options to read them with."""
    random = Random(seed)
    separator, stamp, start = random.choice(",;\t"), random.choice(STAMPS), random.choice(STARTS)
    mark = random.choice(".," if separator != "," else ".")
    step, is_long = random.choice([300, 900]), random.random() < 0.2
    paths = [folder / f"{seed}-{number}.csv" for number in range(random.choice([1, 1, 2, 3]))]
    for path in paths:
        rows = []
        for time in range(start, start + 40 * step, step):
            cells = [f"{time // 60 % 97 / 4:g}".replace(".", mark), "on" if time % 1700 < 800 else "off"]
            rows.append([datetime.fromtimestamp(time, ZoneInfo(ZONE)).strftime(stamp), *cells, str(time // 60 % 9000)])
        header = ["Date", "inside_temperature", "lamps", "meter"]
        if is_long:
            rows = [[row[0], name, cell] for row in rows for name, cell in zip(header[1:], row[1:], strict=True)]
            header = ["Date", "sensor", "value"]
        for _ in range(random.randrange(6)):
            _damage(rows, header, random)
        lines = [*map(separator.join, [header, *rows]), *[""] * random.randrange(3)]
        text = random.choice(["\n", "\r\n", "\r"]).join(lines)
        path.write_bytes(text.encode(random.choice(["utf-8", "utf-8-sig", "utf-16", "cp1252"]), "replace"))
        start += random.choice([0, 37, 40, 50]) * step + random.choice([0, 0, 60])
    choices = {
        "conversions": {"meter": random.choice(["W", "kWh", "kWh-total"])},
        "step": 600,
        "max_age": 100,
        "interval_end": True,
    }
    options = {name: value for name, value in choices.items() if random.random() < 0.25}
    return paths, options | ({"timezone": ZONE} if random.random() < 0.8 else {})


def _damage(rows, header, random):
    at = random.randrange(len(rows))
    row = rows[at]
    match random.randrange(14):
        case 0:
            rows.reverse()
        case 1:
            rows[:] = rows[at:] + rows[:at]
        case 2:
            rows += [each.copy() for each in rows[at : at + 5]]
        case 3:
            rows.insert(at, [*row[:-1], "3"])
        case 4:
            rows.insert(at, random.choice([[], [""] * len(header), ["\0\0"], ["NaN"], ["Total", "12"], header.copy()]))
        case 5:
            rows[at] = row[:-1]
        case 6:
            rows[at] = row + row if random.random() < 0.3 else [*row, ""]
        case 7:
            rows.insert(at, [*header[:-1], "other"])
        case 8:
            rows[at] = [random.choice(["2027-02-30 10:00", "2027-01-15", "soon"]), *row[1:]]
        case _:
            rows[at] = row[:1] + [random.choice(BAD_CELLS) if random.random() < 0.5 else cell for cell in row[1:]]
