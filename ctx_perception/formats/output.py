"""Output that appears whole or not at all, and that replaces nothing which cannot be made again."""

import errno
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from ctx_perception.core.errors import InputError
from ctx_perception.core.scratch import scratch_folder

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_STORAGE_SUFFIXES = (".mcap", ".db3", ".bag")


@contextmanager
def atomic_output(path: Path | str, *, replace_bag: bool = False) -> Iterator[Path]:
    """Yield a path of the same name to write a file or folder at; it then becomes `path`.

    After an error or Ctrl-C, `path` is as it was. A bag, or any folder that holds something, is
    replaced only with `replace_bag`.
    """
    target = Path(path).resolve()
    check_replaceable(Path(path), replace_bag)
    with ExitStack() as stack:
        try:
            scratch = stack.enter_context(scratch_folder(target.parent))
        except OSError as error:
            raise InputError(f"Cannot write {path}: {error.strerror}.") from error
        draft = scratch / (Path(path).name or target.name)
        with reporting_full_disk(path):
            yield draft
            _move(draft, target)


@contextmanager
def reporting_full_disk(path: Path | str) -> Iterator[None]:
    """Name the file in the error of a full disk, which the system's own does not."""
    try:
        yield
    except OSError as error:
        if error.errno not in _NO_ROOM:
            raise
        raise InputError(f"Cannot write {path}: {error.strerror}. Free some space.") from error


def check_replaceable(path: Path, replace_bag: bool = False) -> None:
    """Refuse an output that would replace a recording or a full folder, or would join a bag."""
    target = path.resolve()
    is_storage = storage_suffix(target) is not None
    if target.is_dir():
        if not replace_bag and any(target.iterdir()):
            raise InputError(f"{path} is a folder that is not empty. Choose another output name.")
    elif target.exists() and not target.is_file():
        raise InputError(f"{path} is not a regular file. Choose another output name.")
    elif (is_storage or target.name == "metadata.yaml") and _is_bag_folder(target.parent):
        raise InputError(
            f"{path} is inside the bag {target.parent}, and would become part of it. "
            "Put it elsewhere."
        )
    elif is_storage and target.exists() and not replace_bag:
        raise InputError(
            f"{path} is a recording, and is not replaced. Choose another output name, or "
            "delete it first."
        )


def protect_inputs(output: Path, *inputs: Path | None) -> None:
    """Refuse an output that is one of the inputs, holds one, or would become part of one."""
    target = output.resolve()
    for path in filter(None, inputs):
        if path.resolve().is_relative_to(target):
            raise InputError(
                f"Writing {output} would replace the input {path}. Choose another name."
            )
        if path.resolve() == target.parent and storage_suffix(target):
            raise InputError(
                f"{output} is inside the input, and would become part of it. Put it elsewhere."
            )


def storage_suffix(path: Path) -> str | None:
    """Return .mcap, .db3 or .bag, looking through compression and ROS 1's mark of a live file."""
    suffix = Path(path.name.lower().removesuffix(".zstd").removesuffix(".active")).suffix
    return suffix if suffix in _STORAGE_SUFFIXES else None


def _is_bag_folder(folder: Path) -> bool:
    return (folder / "metadata.yaml").is_file() and any(map(storage_suffix, folder.iterdir()))


def _move(draft: Path, target: Path) -> None:
    if not target.is_dir():
        os.replace(draft, target)
        return
    previous = target.rename(draft.with_name(f"{draft.name}.previous"))
    try:
        draft.rename(target)
    except BaseException:
        if not target.exists():
            previous.rename(target)
        raise
