"""Hidden folders for drafts, which do not outlive a killed process for long."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO

_PREFIX = ".partial-"


@contextmanager
def scratch_folder(parent: Path) -> Iterator[Path]:
    """Yield an empty folder under `parent`, from which a draft can be renamed into place."""
    parent.mkdir(parents=True, exist_ok=True)
    remove_abandoned_drafts(parent)
    with (
        TemporaryDirectory(None, _PREFIX, parent, ignore_cleanup_errors=True) as scratch,
        Path(scratch, "lock").open("wb") as lock,
    ):
        try_lock(lock)
        (drafts := Path(scratch, "drafts")).mkdir()  # only now can another process find it
        yield drafts


def remove_abandoned_drafts(folder: Path) -> None:
    """Remove what killed processes left in a folder. A live one holds its draft's lock."""
    for drafts in list(folder.glob(f"{_PREFIX}*/drafts")):
        with suppress(OSError), drafts.with_name("lock").open("rb+") as lock:
            if try_lock(lock):
                shutil.rmtree(drafts.parent)


def try_lock(file: IO[bytes]) -> bool:
    """Lock a file until it is closed or the process ends. Not every system has such locks."""
    try:
        import fcntl

        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except (ImportError, OSError):
        return False
    return True
