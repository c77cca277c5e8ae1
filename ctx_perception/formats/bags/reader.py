"""A recording, however it is stored, as one stream of messages in today's ROS 2 form."""

import logging
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from ctx_perception.core.errors import InputError
from ctx_perception.formats.bags.compression import ZSTD_MAGIC, unpack
from ctx_perception.formats.bags.messages import Message, Topic
from ctx_perception.formats.bags.storage import Storage
from ctx_perception.formats.bags.upgrade import Upgrader
from ctx_perception.formats.output import storage_suffix
from ctx_perception.formats.text import read_bytes

log = logging.getLogger(__name__)
_MAX_METADATA_BYTES = 8 * 2**20
_REPORTED = 3


class Bag:
    """A .mcap, .db3 or .bag file, or a folder of the files of one recording.

    Attributes:
        counts: The number of messages on each topic that has any.
    """

    def __init__(self, path: Path) -> None:
        if not path.exists():
            raise InputError(f"Cannot read {path}: no such file or folder.")
        self.path = path
        self.name = path.resolve().name if path.is_dir() else path.name.partition(".")[0]
        files = bag_files(path)
        if not files:
            raise InputError(
                f"{path} is not a bag: a .mcap, .db3 or .bag file, or a folder of them. "
                "The name of a COCO result file must end in .json or .json.gz."
            )
        _check_one_recording(path, files)
        self._storages = _open_all(files)
        self.counts: Counter[Topic] = Counter()
        for storage in self._storages:
            self.counts += Counter(storage.counts)
        self._upgraders = {topic: Upgrader(topic) for topic in self.counts}
        self._compare_with_metadata(files)

    def __reduce__(self) -> tuple[Any, ...]:
        return _reopen, (self.path.resolve(), self.path.stat().st_mtime_ns)

    def topics(self, *msgtypes: str) -> list[Topic]:
        found = (t for t in self.counts if t.msgtype in msgtypes and t.encoding in ("cdr", "ros1"))
        return sorted(found, key=lambda topic: topic.name)

    def messages(
        self, topics: Iterable[Topic], start_ns: int = 0, stop_ns: int = 2**63 - 1
    ) -> Iterator[Message]:
        """Yield messages in the order recorded. Several passes may be under way at once."""
        wanted = set(topics)
        for storage in self._storages:
            for topic, log_ns, data in storage.messages(wanted, start_ns, stop_ns):
                if topic.encoding == "cdr" and data.startswith(ZSTD_MAGIC):
                    data = unpack(data, "zstd")
                yield Message(topic, log_ns, self._upgraders[topic](data))

    def choose(
        self, candidates: Sequence[Topic], wanted: str | None, what: str, flag: str = "--topic"
    ) -> Topic:
        """Return the named topic, or the only candidate; otherwise list them in an error."""
        fitting = [
            t for t in candidates if wanted is None or t.name.strip("/") == wanted.strip("/")
        ]
        if len(fitting) == 1:
            return fitting[0]
        if not candidates:
            others = ", ".join(f"{t.name} ({t.msgtype})" for t in list(self.counts)[:20])
            raise InputError(f"{self.path} has no {what} topic. It has: {others or 'no messages'}.")
        listed = ", ".join(f"{topic.name} ({self.counts[topic]} messages)" for topic in candidates)
        problem = f"several {what} topics" if fitting else f"no {what} topic {wanted}"
        raise InputError(f"{self.path} has {problem}. Choose one with {flag}: {listed}.")

    def _compare_with_metadata(self, files: list[Path]) -> None:
        """The files say all that is needed; metadata.yaml only shows whether some are gone."""
        try:
            text = read_bytes(self.path / "metadata.yaml", _MAX_METADATA_BYTES)
            facts = YAML(typ="safe").load(text)["rosbag2_bagfile_information"]
            listed = {
                Path(name).name.removesuffix(".zstd") for name in facts["relative_file_paths"]
            }
            expected = int(facts["message_count"])
        except Exception:
            return
        if (lost := expected - self.counts.total()) > 0:
            missing = sorted(listed - {file.name.removesuffix(".zstd") for file in files})
            log.warning(
                "%s has lost %d of the %d messages that its metadata.yaml counts%s.",
                *(self.path, lost, expected, f"; missing: {', '.join(missing)}" if missing else ""),
            )


class Skips:
    """Reports the first few bad messages of a pass, and at its end how many there were.

    It waits for a good one first: a topic with none is one error, not many warnings.
    """

    def __init__(self, bag: Bag) -> None:
        self._path, self._count, self._any_good = bag.path, 0, False
        self._unsaid: list[str] = []

    def add(self, message: Message, error: InputError) -> None:
        self._count += 1
        if self._count <= _REPORTED:
            seconds, nanoseconds = divmod(message.log_ns, 10**9)
            self._unsaid.append(f"{message.topic.name} at {seconds}.{nanoseconds:09d} s: {error}")

    def good(self) -> None:
        self._any_good = True
        while self._unsaid:
            log.warning("%s: skipped %s", self._path, self._unsaid.pop(0))

    def finish(self) -> None:
        if self._unsaid and not self._any_good:
            raise InputError(f"{self._path} has no usable frame. {self._unsaid[0]}")
        self.good()
        if self._count > _REPORTED:
            log.warning("%s: skipped %d bad messages in all.", self._path, self._count)


def is_bag(path: Path) -> bool:
    """Whether it is meant as a bag, even one that has lost its storage files."""
    return bool(bag_files(path)) or (path / "metadata.yaml").exists()


def bag_files(path: Path) -> list[Path]:
    """Return a bag's storage files in the order recorded; none if the path is not a bag."""
    files = [
        file
        for file in (path.iterdir() if path.is_dir() else [path])
        if file.is_file() and storage_suffix(file) and not file.name.startswith("._")
    ]
    # `ros2 bag play` unpacks a compressed file beside itself.
    files = [file for file in files if Path(f"{file}.zstd") not in files]
    return sorted(files, key=lambda file: re.sub(r"\d+", lambda n: n[0].zfill(20), file.name))


def _check_one_recording(path: Path, files: list[Path]) -> None:
    names = {re.sub(r"_\d+\.(mcap|db3|bag)\b.*", "", file.name) for file in files}
    if len(names) > 1 and not (path / "metadata.yaml").exists():
        raise InputError(
            f"{path} holds several recordings, such as {files[0].name} and {files[-1].name}. "
            f"Name them one by one, as in {path}/*{files[0].suffix}."
        )


def _open_all(files: list[Path]) -> list[Storage]:
    storages, errors = [], []
    for file in files:
        try:
            storages.append(Storage(file))
        except InputError as error:
            errors.append(error)
    if not storages:
        raise errors[0]
    for failure in errors:
        log.warning("%s Going on with the bag's other files.", failure)
    return storages


@lru_cache(maxsize=2)
def _reopen(path: Path, changed_ns: int) -> Bag:
    return Bag(path)
