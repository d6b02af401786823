"""Where the reader keeps its columns: in memory, or inside `on_disk` in a temporary file.

Date orders, decimal marks and repeated times are settled over whole columns, so a file can't be read as a stream of
rows. Instead each step takes one column at a time, and hands its result to `kept` or `rewritten`.
"""

import os
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from functools import cached_property
from io import BufferedRandom
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any, cast

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import DTypeLike, NDArray

from edge_agent.core.errors import UserError

BYTES_IN_MEMORY = 40_000_000
"""Columns stay in memory up to this, so that a small table never touches the disk."""
SPARE_BYTES = 400_000_000
"""Left free for the history that an import adds, and for a running daemon, whose outbox gives way on a full disk."""


class _Scratch:
    """One file for all columns. It has no name, so nothing stays behind, however the process ends."""

    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._room = shutil.disk_usage(folder).free - SPARE_BYTES
        self._in_memory = self._size = 0
        self._closing = ExitStack()

    @cached_property
    def file(self) -> BufferedRandom:
        return self._closing.enter_context(TemporaryFile(dir=self._folder))

    def column(self, count: int, dtype: np.dtype[Any]) -> NDArray[Any]:
        size = count * dtype.itemsize
        if self._in_memory + size <= BYTES_IN_MEMORY:
            self._in_memory += size
            return np.empty(count, dtype)
        if self._size + size > self._room:
            raise self._error(f"Less than {SPARE_BYTES // 1_000_000} MB of the disk would stay free")
        self._size += size
        return cast("NDArray[Any]", _Column(self, self._size - size, count, dtype))

    def write(self, offset: int, data: memoryview) -> None:
        try:
            self.file.seek(offset)
            self.file.write(data)
            self.file.flush()
        except OSError as error:
            raise self._error(error.strerror) from None

    def close(self) -> None:
        with suppress(OSError):  # After a failed write, closing tries that write again.
            self._closing.close()

    def _error(self, cause: str | None) -> UserError:
        return UserError(
            f"{self._folder}: {cause}. A large table is kept in this folder while it is read. "
            "Make room, set TMPDIR to a folder on another disk, or pass a shorter period."
        )


class _Column(NDArrayOperatorsMixin):
    """Stands in for an array in indexing, operators and numpy's functions. Each use reads what it needs.

    A lasting `np.memmap` would be a real array, but a write to it on a full disk kills the process.
    """

    def __init__(self, scratch: _Scratch, offset: int, count: int, dtype: np.dtype[Any]) -> None:
        self._scratch, self._offset, self.size, self.dtype = scratch, offset, count, dtype

    def __len__(self) -> int:
        return self.size

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return np.asarray(self[:], dtype)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, /, *inputs: Any, **options: Any) -> Any:
        return getattr(ufunc, method)(*map(np.asarray, inputs), **options)

    def __getitem__(self, rows: Any) -> Any:
        file = self._scratch.file
        if isinstance(rows, slice) and rows.step is None:
            start, end, _ = rows.indices(self.size)
            values = np.empty(max(end - start, 0), self.dtype)
            file.seek(self._offset_of(start))
            file.readinto(values.data)
            return values
        return np.array(np.memmap(file, self.dtype, "r", self._offset, self.size)[rows])[()]

    def __setitem__(self, rows: slice, values: Any) -> None:
        start, end, _ = rows.indices(self.size)
        values = np.ascontiguousarray(np.broadcast_to(values, end - start), self.dtype)
        self._scratch.write(self._offset_of(start), values.data)

    def _offset_of(self, row: int) -> int:
        return self._offset + row * self.dtype.itemsize


_SCRATCH = ContextVar[_Scratch | None]("scratch", default=None)


@contextmanager
def on_disk(preferred: Path | None = None) -> Iterator[None]:
    """A table that is read inside this block can be used only inside it, by the column or by slices of rows.

    With no folder to write to, it is kept in memory.
    """
    folders = os.environ.get("TMPDIR"), preferred, "/var/tmp"  # Not /tmp, which is often in memory.
    folder = next((str(each) for each in folders if each and os.access(each, os.W_OK | os.X_OK)), None)
    token = _SCRATCH.set(scratch := _Scratch(folder) if folder else None)
    try:
        yield
    finally:
        _SCRATCH.reset(token)
        if scratch:
            scratch.close()


def empty(count: int, dtype: DTypeLike = float) -> NDArray[Any]:
    scratch = _SCRATCH.get()
    return scratch.column(count, np.dtype(dtype)) if scratch else np.empty(count, dtype)


def kept(values: NDArray[Any]) -> NDArray[Any]:
    """The values as a new column."""
    return rewritten(empty(len(values), values.dtype), values) if _SCRATCH.get() else values


def rewritten(column: NDArray[Any], values: NDArray[Any]) -> NDArray[Any]:
    """The values in the place of a column that is at least as long, and that nothing else uses."""
    column[: len(values)] = values
    if not isinstance(column, _Column):
        return column[: len(values)]
    column.size = len(values)
    return column
