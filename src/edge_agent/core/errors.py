"""The one error that is the user's to fix."""

from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from os import PathLike
from pathlib import Path


class UserError(ValueError):
    """Bad input. The message names the file, the place and the fix; commands print it and exit 2."""


@contextmanager
def naming(*sources: object) -> Iterator[None]:
    """Say which files a mistake in the data is in."""
    try:
        yield
    except UserError as error:
        raise UserError(f"{', '.join(map(str, sources))}: {error}") from None


def path_of(given: object, noun: str) -> Path:
    if not isinstance(given, str | PathLike):
        raise UserError(f"Give the path of {noun}, not a {type(given).__name__}.")
    return Path(given)


def require_known(names: Iterable[str], known: Collection[str], noun: str) -> None:
    for name in names:
        if name not in known:
            raise UserError(f"There is no {noun} {name!r}. {did_you_mean(name, known)}")


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """A sentence that helps with an unknown name: the closest known one, or else the choices."""
    choices = list(dict.fromkeys(known))
    by_lowercase = {choice.lower(): choice for choice in choices}
    if close := get_close_matches(name.lower(), by_lowercase, n=1):
        return f"Did you mean {by_lowercase[close[0]]!r}?"
    if not choices:
        return "There are none."
    return f"Choose from: {', '.join(choices[:30])}{', ...' if len(choices) > 30 else ''}."
