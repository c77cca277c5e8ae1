"""One file of a bag: through rosbags while it is sound, and salvaged where it is not."""

import logging
import re
import sqlite3
import weakref
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from rosbags import rosbag1
from rosbags.interfaces import Connection, ConnectionExtRosbag2
from rosbags.rosbag2.storage_mcap import McapReader
from rosbags.rosbag2.storage_sqlite3 import Sqlite3Reader

from ctx_perception.core.errors import InputError
from ctx_perception.formats.bags import salvage
from ctx_perception.formats.bags.compression import unpack_file
from ctx_perception.formats.bags.messages import Message, Topic
from ctx_perception.formats.bags.upgrade import LATCHED, ros2_type
from ctx_perception.formats.output import storage_suffix

log = logging.getLogger(__name__)

_READERS: dict[str, tuple[Callable[[Path], Any], Callable[[Path], salvage.Salvage]]] = {
    ".mcap": (McapReader, salvage.McapRecords),
    ".db3": (lambda path: Sqlite3Reader(uri_safe(path)), salvage.SqliteRows),
    ".bag": (rosbag1.Reader, salvage.Ros1Records),
}


def uri_safe(path: Path) -> Path:
    """Escape a .db3 file's path, which rosbags puts into an SQLite URI as it is."""
    return Path(re.sub("[%?#]", lambda found: f"%{ord(found[0]):02X}", str(path)))


class Storage:
    """A file of a bag. `counts` gives the number of messages on each topic."""

    def __init__(self, path: Path) -> None:
        self._name = self._path = path
        suffix = storage_suffix(path) or ""
        reader, self._salvager = _READERS[suffix]
        if path.suffix.lower() == ".zstd":
            self._unpacked = TemporaryDirectory(prefix="ctx_perception-")
            self._path = Path(self._unpacked.name, f"unpacked{suffix}")
            unpack_file(path, self._path)
        self._salvaged: salvage.Salvage | None = None
        self.counts: dict[Topic, int] = {}
        try:
            self._open(reader(self._path))
        except Exception:  # rosbags lets through whatever damaged bytes raise
            self.counts = self._salvage().counts

    def messages(self, topics: set[Topic], start_ns: int, stop_ns: int) -> Iterator[Message]:
        """Yield the messages recorded from `start_ns` up to, and not at, `stop_ns`."""
        given = 0  # how many were yielded at the time start_ns
        if not self._salvaged:
            wanted = [item for item in self._reader.connections if self._topics[item.id] in topics]
            if not wanted:
                return
            try:
                for item, log_ns, data in self._reader.messages(wanted, start_ns, stop_ns):
                    message = Message(self._topics[item.id], int(log_ns), bytes(data))
                    start_ns, given = log_ns, given + 1 if log_ns == start_ns else 1
                    yield message
                return
            except Exception:
                pass
        for message in self._salvage().messages(topics, start_ns, stop_ns):
            if message.log_ns == start_ns and given:
                given -= 1
            else:
                yield message

    def _open(self, reader: Any) -> None:
        if salvage.has_unmerged_log(self._path):
            raise ValueError("rosbags would not see the log")
        reader.open()
        weakref.finalize(self, reader.close)
        self._reader = reader
        self._topics = {item.id: _topic(item) for item in reader.connections}
        self.counts = Counter()
        for item in reader.connections:
            self.counts[self._topics[item.id]] += item.msgcount
        if isinstance(reader, McapReader) and not reader.chunks:
            # Without an index, rosbags can neither seek nor serve two passes at once.
            self._salvage()

    def _salvage(self) -> salvage.Salvage:
        if self._salvaged:
            return self._salvaged
        try:
            self._salvaged = found = self._salvager(self._path)
        except (OSError, ValueError, sqlite3.DatabaseError, MemoryError) as error:
            reason = getattr(error, "strerror", None) or error
            raise InputError(f"Cannot read the bag file {self._name}: {reason}.") from error
        good, expected = sum(found.counts.values()), sum(self.counts.values())
        if not good and not self.counts:
            raise InputError(f"{self._name} is damaged or cut short: no message can be read.")
        if good != expected and (expected or not found.looks_whole):
            lost = f"the other {expected - good} are" if expected else "whatever followed them is"
            log.warning(
                "%s is cut short or damaged: read %d messages over %.1f s; %s lost.",
                *(self._name, good, found.seconds, lost),
            )
        return found


def _topic(connection: Connection) -> Topic:
    name, msgtype, extra = str(connection.topic), str(connection.msgtype), connection.ext
    if not isinstance(extra, ConnectionExtRosbag2):
        return Topic(name, ros2_type(msgtype), "ros1", qos=(LATCHED,) if extra.latching else ())
    encoding, qos = extra.serialization_format, tuple(extra.offered_qos_profiles)
    return Topic(name, msgtype, encoding, connection.msgdef.data, connection.digest, qos)
