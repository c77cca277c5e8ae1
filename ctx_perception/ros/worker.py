"""The thread that works on a node's frames."""

from collections.abc import Callable
from threading import Condition, Thread
from time import monotonic
from typing import NamedTuple

_RIGHT_OF_WAY_S = 0.01
_LONGEST_WAIT_S = 1.0


class Job(NamedTuple):
    """The work on one frame, and the topic to name if it fails."""

    topic: str
    run: Callable[[], None]


class Worker:
    """Runs the jobs that `next_job` gives, between `start` and `stop`.

    Args:
        next_job: Returns a job, or the seconds until one may be due without new input.

    Attributes:
        lock: Guards the queues that `next_job` reads. It is not held while a job runs.
    """

    def __init__(
        self, next_job: Callable[[], Job | float], failed: Callable[[str, Exception], None]
    ) -> None:
        self.lock = Condition()
        self._next_job, self._failed = next_job, failed
        self._thread: Thread | None = None
        self._idle = False
        self._rested_at = 0.0  # when it will have been idle for as long as its last job took

    @property
    def running(self) -> bool:
        return self._thread is not None

    def start(self) -> None:
        self._thread = Thread(target=self._work, daemon=True)
        self._thread.start()

    def stop(self) -> None:
        """Return once the job in hand is finished."""
        with self.lock:
            thread, self._thread = self._thread, None
            self.lock.notify_all()
        if thread:
            thread.join()

    def wake(self) -> None:
        """Say, under `lock`, that the queues have changed.

        A lightly loaded worker gets the right of way: the caller waits a moment for it. Otherwise
        the executor would compete for the GIL, and add a third to a small frame's latency. Under
        load nobody waits, so that the backlog reaches the queues and can be skipped.
        """
        self.lock.notify_all()
        if self._idle and monotonic() > self._rested_at:
            self.lock.wait(_RIGHT_OF_WAY_S)

    def _work(self) -> None:
        while job := self._wait_for_job():
            started = monotonic()
            try:
                job.run()
            except Exception as error:  # a bad frame, or a GPU out of memory
                self._failed(job.topic, error)
            finished = monotonic()
            self._rested_at = finished + (finished - started)

    def _wait_for_job(self) -> Job | None:
        with self.lock:
            while self.running:
                if isinstance(job := self._next_job(), Job):
                    return job
                self._idle = True
                self.lock.notify_all()
                self.lock.wait(min(job, _LONGEST_WAIT_S))
                self._idle = False
        return None
