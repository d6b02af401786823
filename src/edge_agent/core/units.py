"""The spellings of units, in site files, profiles and users' files alike."""

import re
import unicodedata

_NAMES = {"fahrenheit": "f", "celsius": "c", "%rh": "%"}
# Relative humidity in several languages, and parts per million by volume.
_ALIKE = dict.fromkeys(["rh", "rh%", "%hr", "%rf", "%rv", "%ur"], "%") | {"vpm": "ppm"}


def plain_unit(unit: str) -> str:
    """In lower case, with no spaces, brackets or sign of degrees."""
    text = re.sub(r"[°º()\[\]\s]|deg(?=.)", "", unicodedata.normalize("NFKC", unit.replace("º", "")).casefold())
    return _NAMES.get(text, text)


def same_unit(first: str | None, second: str | None) -> bool:
    """Whether two units agree, as far as they are known and however they are spelled."""
    if first is None or second is None:
        return True
    one, other = (plain_unit(re.sub(r"(?i)deg(rees?)?|\.", "", unit)) for unit in (first, second))
    return _ALIKE.get(one, one) == _ALIKE.get(other, other)
