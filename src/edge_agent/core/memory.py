"""What the daemon's parts know, kept across restarts, reloads and clock steps."""

import json
from collections.abc import Callable
from typing import Any, TypeVar, cast

from pydantic import TypeAdapter, ValidationError
from pydantic_core import to_json

T = TypeVar("T")


def as_json(state: object) -> bytes:
    return to_json(state, fallback=lambda numpy_value: numpy_value.tolist())


class Memory:
    """A part takes its state from `keep` and changes it in place. The daemon does the saving.

    Durations go by `Moment.elapsed` or are counted up, since the monotonic clock starts again at each boot.
    """

    def __init__(self, recall: Callable[[str], Any] = lambda _: None) -> None:
        """`recall` gives what `changes` last gave under a name, or None."""
        self._recall = recall
        self._kept: dict[str, object] = {}
        self._saved: dict[str, bytes] = {}

    def keep(self, name: str, kind: type[T]) -> T:
        """The state of that name: a dict, list or set with its item types, or a dataclass with defaults.

        It starts as `kind()`, and does so again if what is stored no longer fits the type.
        """
        if name not in self._kept:
            stored = self._recall(name)
            try:
                self._kept[name] = TypeAdapter(kind).validate_python(stored) if stored else kind()
            except ValidationError:
                self._kept[name] = kind()
        return cast("T", self._kept[name])

    def changes(self) -> dict[str, Any]:
        """A copy of each state that has changed since the last call, as JSON values."""
        texts = {name: as_json(state) for name, state in [*self._kept.items()]}
        changed = {name: json.loads(text) for name, text in texts.items() if text != self._saved.get(name)}
        self._saved = texts
        return changed
