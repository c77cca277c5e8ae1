"""Networks exported to ONNX once and kept on disk, so that running them needs no torch."""

import hashlib
import json
import logging
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from ctx_perception.core.errors import CtxError, ModelError
from ctx_perception.core.scratch import scratch_folder
from ctx_perception.runtime.failures import last_line
from ctx_perception.runtime.packages import require

EXPORT_VERSION = 2  # raise it when what an exporter writes changes
_CHECKSUMS = "checksums.json"

log = logging.getLogger(__name__)


def cache_dir() -> Path:
    """Return `CTX_PERCEPTION_CACHE`, or `ctx_perception` in the user's cache folder."""
    if chosen := os.environ.get("CTX_PERCEPTION_CACHE"):
        return Path(chosen).expanduser()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "ctx_perception"


def export_dir(source: str, variant: str) -> Path:
    """Return where the export of a hub name or local path belongs, whether or not it exists."""
    identity: list[object] = [EXPORT_VERSION, source, variant]
    if (path := Path(source).expanduser()).exists():  # retrained weights must be exported again
        files = sorted(path.resolve().iterdir()) if path.is_dir() else [path.resolve()]
        identity[1] = [(str(file), file.stat().st_size, file.stat().st_mtime_ns) for file in files]
    digest = hashlib.sha256(repr(identity).encode()).hexdigest()[:12]
    return cache_dir() / f"{re.sub(r'[^A-Za-z0-9_.-]', '_', path.name)[:60]}-{digest}"


def tensorrt_dir(model: Path, runtime_version: str) -> Path:
    """Create and return the folder for an ONNX file's TensorRT engines.

    ONNX Runtime names an engine after the graph but not its weights, so a retrained model would
    find the old engine in a shared folder.
    """
    folder = cache_dir() / "tensorrt" / f"{model_digest(model)}-{runtime_version}"
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def model_digest(model: Path) -> str:
    """Name an ONNX file by its graph and weights, wherever it is copied to."""
    files = filter(Path.is_file, (model, model.with_name(f"{model.name}.data")))
    return "-".join(sha256_of(file)[:16] for file in files)


def sha256_of(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while block := file.read(2**20):
            digest.update(block)
    return digest.hexdigest()


def is_exported(source: str, variant: str) -> bool:
    """Whether the export is in the cache. Raises ModelError if it is there but damaged."""
    folder = export_dir(source, variant)
    if folder.is_dir() and not is_intact(folder):
        raise ModelError(
            f"The export of {source} in {folder} is damaged. "
            "Run `ctx-perception prepare` with the same options to make it again."
        )
    return folder.is_dir()


def is_intact(folder: Path) -> bool:
    try:
        checksums = dict(json.loads((folder / _CHECKSUMS).read_bytes()))
        return all(sha256_of(folder / name) == digest for name, digest in checksums.items())
    except (OSError, TypeError, ValueError):
        return False


def exported(exporter: str, source: str, variant: str) -> Path:
    """Return the folder that `python -m EXPORTER SOURCE FOLDER` fills, running it once.

    A damaged export is made again.
    """
    folder = export_dir(source, variant)
    if not is_intact(folder):
        if folder.is_dir():
            log.warning("The export of %s in %s is damaged.", source, folder)
        require(source, "torch", "transformers", "onnxscript")
        log.info("Fetching and exporting %s. This happens once, and takes about a minute.", source)
        with new_entry(folder) as draft:
            fill_in_process(exporter, source, draft)
    return folder


@contextmanager
def new_entry(folder: Path, replace: bool = False) -> Iterator[Path]:
    """Yield an empty folder, which becomes `folder` once it is filled.

    Without `replace`, an intact one stays: another process has just finished the same work.
    """
    try:
        with scratch_folder(folder.parent) as scratch:
            (draft := scratch / "export").mkdir()
            yield draft
            checksums = {file.name: sha256_of(file) for file in draft.iterdir()}
            (draft / _CHECKSUMS).write_text(json.dumps(checksums), encoding="utf-8")
            if replace or not is_intact(folder):
                shutil.rmtree(folder, ignore_errors=True)
                draft.rename(folder)
    except OSError as error:
        if replace or not is_intact(folder):
            raise ModelError(
                f"Cannot write the model cache {folder.parent}: {error.strerror}. "
                "Set CTX_PERCEPTION_CACHE to a folder that you can write to."
            ) from error


def fill_in_process(module: str, source: str, folder: Path) -> None:
    """Run `python -m MODULE SOURCE FOLDER`, so that its gigabyte does not stay in the caller."""
    # A ROS launch or an editor may have put this package on sys.path alone.
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(filter(None, sys.path))}
    command = [sys.executable, "-m", module, source, str(folder)]
    done = subprocess.run(
        command, capture_output=True, text=True, errors="replace", env=environment
    )
    if done.returncode:
        lines = done.stderr.strip().splitlines()
        raise ModelError(
            lines[-1]
            if lines and done.returncode > 0
            else f"Converting {source} was killed. It needs about 2 GB of free memory."
        )


def run_converter(convert: Callable[[str, Path], None]) -> None:
    """The `main` of a process of `fill_in_process`, which shows its last line of stderr."""
    source, folder = sys.argv[1:]
    try:
        convert(source, Path(folder))
    except CtxError as error:
        sys.exit(str(error))
    except Exception as error:
        sys.exit(f"Cannot convert {source}: {last_line(error)}")
