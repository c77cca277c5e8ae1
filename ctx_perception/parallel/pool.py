"""Mapping a function over jobs, in local processes or on a Dask cluster."""

import logging
import os
import threading
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Generic, TypeVar

from ctx_perception.core.errors import CtxError
from ctx_perception.core.progress import Progress, silent
from ctx_perception.core.settings import Settings

Item = TypeVar("Item")
Result = TypeVar("Result")
S = TypeVar("S", bound=Settings)
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class JobResult(Generic[Item, Result]):
    """What came of one item: a result, or else one line on why there is none."""

    item: Item
    result: Result | None = None
    error: str | None = None


def map_jobs(
    function: Callable[[Item], Result],
    items: Sequence[Item],
    *,
    scheduler: str | None = None,
    workers: int | None = None,
    description: str = "Working",
    progress: Progress = silent,
) -> Generator[JobResult[Item, Result], None, None]:
    """Yield what came of each item, in their order. One failure does not stop the others.

    The function and the items must pickle. A single item or worker runs in this process.
    """
    workers = min(workers or core_count(), len(items))
    if not items or (scheduler is None and workers == 1):
        for item in progress(items, description) if len(items) > 1 else items:
            yield JobResult(item, *_attempt(function, item))
        return
    with _client(scheduler, workers) as client:
        futures = [client.submit(_attempt_remotely, function, item, pure=False) for item in items]
        for item in progress(items, description):
            try:
                result, error, messages = futures.pop(0).result()
            except Exception as failure:  # the worker died, or lacks this package
                result, error, messages = None, f"{type(failure).__name__}: {failure}", []
            for level, message in messages:
                log.log(level, "%s", message)
            yield JobResult(item, result, error)


def portable(settings: S, *names: str) -> S:
    """Make these settings absolute where they name a file: a worker runs in another folder."""
    paths = {name: Path(value).expanduser() for name in names if (value := getattr(settings, name))}
    return replace(
        settings, **{n: str(path.resolve()) for n, path in paths.items() if path.exists()}
    )


def core_count() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@contextmanager
def _client(scheduler: str | None, workers: int) -> Iterator[Any]:
    from distributed import Client, LocalCluster
    from distributed.comm import get_address_host_port

    with ExitStack() as stack:
        cluster = scheduler or stack.enter_context(
            LocalCluster(
                n_workers=workers,
                threads_per_worker=1,
                host="127.0.0.1",
                dashboard_address=None,
                scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
                memory_limit=None,
                silence_logs=logging.CRITICAL,
            )
        )
        try:
            if scheduler:  # a Client that fails on this fails again, noisily, when it is deleted
                get_address_host_port(scheduler)
            client = Client(cluster, timeout=10, set_as_default=False)
        except (OSError, ValueError) as error:
            raise CtxError(
                f"Cannot reach the Dask scheduler at {scheduler}: {error}. "
                "Check the address, or leave --scheduler out to work on this machine."
            ) from error
        stack.enter_context(client)
        if not client.nthreads():
            log.info("Waiting for a worker to join %s.", scheduler)
        yield client


def _attempt(function: Callable[[Item], Result], item: Item) -> tuple[Result | None, str | None]:
    try:
        return function(item), None
    except (CtxError, OSError) as error:
        return None, str(error)


class _Collector(logging.Handler):
    """Keeps what the thread that made it logs."""

    def __init__(self) -> None:
        super().__init__()
        self.thread = threading.get_ident()
        self.messages: list[tuple[int, str]] = []

    def emit(self, record: logging.LogRecord) -> None:
        if record.thread == self.thread:
            self.messages.append((record.levelno, record.getMessage()))


def _attempt_remotely(
    function: Callable[[Item], Result], item: Item
) -> tuple[Result | None, str | None, list[tuple[int, str]]]:
    """Run on a worker, and bring its warnings back to the user's terminal."""
    logger, collector = logging.getLogger("ctx_perception"), _Collector()
    logger.addHandler(collector)
    try:
        return *_attempt(function, item), collector.messages
    finally:
        logger.removeHandler(collector)
