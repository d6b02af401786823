"""Calling a function in a child process, so that its imports, memory and crashes are not the daemon's."""

import os
import pickle
import select
import subprocess
import sys
import threading
from collections.abc import Callable
from typing import TypeVar, cast

T = TypeVar("T")


class ChildError(Exception):
    """There is no result. The text ends a sentence that starts with the job's name, as in "Training ..."."""


class Child:
    """One call at a time, each in a new process."""

    def __init__(self) -> None:
        self.is_stopped = False
        self._process: subprocess.Popen[bytes] | None = None

    def call(self, work: Callable[[], T], time_limit: float) -> T:
        """`work` and its result are pickled, so it is a `partial` of a module's function."""
        command = [sys.executable, "-P", "-c", f"from {__name__} import main; main()"]
        pipe = subprocess.PIPE
        try:
            # Its own session keeps a terminal's Ctrl-C for the daemon, which then ends the child itself.
            self._process = subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=pipe, start_new_session=True)
        except OSError as error:
            raise ChildError(f"could not start: {error.strerror}.") from None
        with self._process as process:
            try:
                if self.is_stopped:
                    process.kill()
                reply, errors = process.communicate(pickle.dumps(work), timeout=time_limit)
            except subprocess.TimeoutExpired:
                raise ChildError("passed its time limit.") from None
            finally:
                process.kill()
        if process.returncode:
            cause = errors.decode(errors="replace").strip().rpartition("\n")[2]
            raise ChildError(f"ended with code {process.returncode}. {cause}".strip())
        return cast(T, pickle.loads(reply))

    def stop(self) -> None:
        """End the call in progress, and any later one."""
        self.is_stopped = True
        if self._process:
            self._process.kill()


def main() -> None:
    """The child: the work on standard input, its result on standard output."""
    reply, sys.stdout = sys.stdout.buffer, sys.stderr
    threading.Thread(target=_end_with_the_reader, args=(reply.fileno(),), daemon=True).start()
    pickle.dump(pickle.load(sys.stdin.buffer)(), reply)


def _end_with_the_reader(pipe: int) -> None:
    """A daemon that was killed can't end its child, which would then compete with the next daemon's."""
    watch = select.poll()
    watch.register(pipe, select.POLLERR)
    watch.poll()
    os._exit(1)
