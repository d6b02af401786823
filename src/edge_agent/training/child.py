"""Training in a child process, so that its memory, time and crashes are not the daemon's."""

import os
from contextlib import suppress
from functools import partial
from pathlib import Path

from edge_agent.core.child import Child, ChildError
from edge_agent.core.times import HOUR
from edge_agent.training.job import Job, JobResult, run

TIME_LIMIT = 2 * HOUR


class ChildTrainer(Child):
    """A crash or a time-out leaves a whole model in the store."""

    def run(self, job: Job) -> JobResult:
        try:
            return self.call(partial(_run_at_low_priority, job), TIME_LIMIT)
        except ChildError as error:
            if self.is_stopped:
                return JobResult("waiting", "Training was stopped.")
            return JobResult("failed", f"Training {error}")


def _run_at_low_priority(job: Job) -> JobResult:
    os.nice(19)
    with suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text("1000")  # If memory runs out, the kernel picks us.
    return run(job)
