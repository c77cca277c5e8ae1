"""vision_msgs/Detection2DArray, between its serialised form (CDR) and arrays.

Building a Python object for every field is most of what a ROS node costs, so nodes and bags use
this codec instead. It reads the boxes, classes, scores and ids, and copies all else byte for byte.

After the prefix (see `cdr`), a message is:

    header, uint32 count, and for each detection:
        header, uint32 count, and for each result:
            string class_id, float64 score, float64[43] pose with covariance
        float64[5] centre x, centre y, angle, width, height
        string id
"""

from dataclasses import dataclass

import numpy as np

from ctx_perception.core import limits
from ctx_perception.core.detections import Detections, check_counts
from ctx_perception.formats.cdr import (
    LITTLE_ENDIAN,
    ORDERS,
    damaged,
    pack_header,
    read_header,
    text,
)

# Positions are counted in four-byte words from the message's start. The prefix is word 0, so a
# float64 starts at an odd word.
_RESULT_WORDS = 88  # score and pose
_BOX_WORDS = 10
_POSE_BYTES = 344
_ANGLE, _CENTRE_AND_SIZE = 2, [0, 1, 3, 4]  # among a box's five numbers
_TO_CORNERS = np.array([[1, 0, 1, 0], [0, 1, 0, 1], [-0.5, 0, 0.5, 0], [0, -0.5, 0, 0.5]])


@dataclass(slots=True)
class DetectionMessage:
    """A decoded message, which keeps its bytes so that it can be written again with changes."""

    stamp_ns: int
    frame_id: str
    detections: Detections
    _data: bytes
    _header: bytes
    _rows: list[tuple[int, int, int, int]]  # words of header, count and box; first result's index
    _score_words: list[int]

    def encode(self, detections: Detections, source: np.ndarray, columns: np.ndarray) -> bytes:
        """Serialise the labels, scores and ids of `detections`; every other field passes through.

        Args:
            source: (M,) the box of this message that each box is. -1 makes a new box from
                `detections.boxes_xyxy`, under the message's header.
            columns: (M, H) the hypothesis of that box whose pose each hypothesis keeps. -1 gives
                it the identity pose.
        """
        data, rows, score_words = self._data, self._rows, self._score_words
        order = ORDERS[data[:2]]
        pack_count, pack_score, pack_string = order.count, order.score, order.string
        class_ids = order.class_id
        aligned = class_ids[0]
        parts = [data[:2], b"\0\0", self._header, pack_count(len(detections))]
        before = len(self._header) + 4  # bytes since an eight-byte boundary
        for index, (row, labels, scores, picks, box_id) in enumerate(
            zip(
                source.tolist(),
                detections.labels.tolist(),
                detections.scores.tolist(),
                columns.tolist(),
                detections.ids.tolist(),
                strict=True,
            )
        ):
            if row >= 0:
                header_word, count_word, box_word, first = rows[row]
                header = data[4 * header_word : 4 * count_word]
                box = data[4 * box_word : 4 * box_word + 40]
            else:
                x1, y1, x2, y2 = detections.boxes_xyxy[index].tolist()
                header = self._header
                angle = 0 if detections.angles is None else detections.angles[index]
                box = order.box((x1 + x2) / 2, (y1 + y2) / 2, angle, x2 - x1, y2 - y1)
            count = len(labels) if labels[-1] is not None else labels.index(None)
            parts += header, pack_count(count)
            class_id = class_ids[(before + len(header) + 4) >> 2 & 1]
            for column in range(count):
                if row >= 0 and (pick := picks[column]) >= 0:
                    start = 4 * score_words[first + pick] + 8
                    pose = data[start : start + _POSE_BYTES]
                else:
                    pose = order.identity_pose
                parts += class_id(labels[column]), pack_score(scores[column]), pose
                class_id = aligned
            packed_id = pack_string(box_id)
            parts += box, packed_id
            before = len(packed_id)
        return b"".join(parts)


def decode(data: bytes) -> DetectionMessage:
    """Read a serialised Detection2DArray. Raises InputError if it is damaged.

    Boxes that cannot be used are left out, and `detections.left_out` says why.
    """
    data = bytes(data)
    stamp_ns, frame_id = read_header(data)
    order = ORDERS[data[:2]]
    words = memoryview(data)[: len(data) & ~3].cast("I")
    if not order.native:
        words = np.asarray(words).byteswap().data

    rows, counts, box_words, ids = [], [], [], []
    score_words: list[int] = []
    names: list[bytes] = []
    try:
        word = 4 + (words[3] + 3 >> 2)
        header = data[4 : 4 * word]
        boxes = words[word]
        if boxes * _BOX_WORDS > len(words):
            raise damaged(data)
        check_counts(boxes, 0)
        word += 1
        for _ in range(boxes):
            header_word, first = word, len(names)
            count_word = word + 3 + (words[word + 2] + 3 >> 2)
            count = words[count_word]
            if count > limits.MAX_HYPOTHESES:
                check_counts(boxes, count)
            word = count_word + 1
            for _ in range(count):
                length = words[word]
                start = 4 * word + 4
                names.append(data[start : start + length - 1])
                word = word + (length + 7 >> 2) | 1
                score_words.append(word)
                word += _RESULT_WORDS
            word |= 1
            rows.append((header_word, count_word, word, first))
            counts.append(count)
            box_words.append(word)
            word += _BOX_WORDS + 1
            length = words[word - 1]
            ids.append(text(data[4 * word : 4 * word + length - 1]) if length > 1 else "")
            word += length + 3 >> 2
    except IndexError:
        raise damaged(data) from None
    # The last string may lack its padding, and a transport may add some of its own.
    end = 4 * word - (-length % 4 if boxes else 0)
    if not 0 <= len(data) - end < 8:
        raise damaged(data)

    numbers = np.frombuffer(data, order.float64, (len(data) - 4) >> 3, 4)
    fields = numbers[(np.array(box_words, int) >> 1)[:, None] + np.arange(5)]
    with np.errstate(all="ignore"):  # Detections reports a NaN or infinite box
        corners = fields[:, _CENTRE_AND_SIZE] @ _TO_CORNERS
    labels = np.array(list(map(text, names)), object)
    scores = numbers[np.array(score_words, int) >> 1]
    detections, usable = Detections.usable(
        corners, *_tables(labels, scores, counts), np.array(ids, object), fields[:, _ANGLE]
    )
    if detections.left_out:
        rows = [rows[row] for row in usable.tolist()]
    return DetectionMessage(stamp_ns, frame_id, detections, data, header, rows, score_words)


def encode_new(detections: Detections, stamp_ns: int, frame_id: str) -> bytes:
    """Serialise detections under a header of their own, with identity poses."""
    header = pack_header(stamp_ns, frame_id)
    message = DetectionMessage(stamp_ns, frame_id, detections, LITTLE_ENDIAN, header, [], [])
    new = np.full(detections.labels.shape, -1)
    return message.encode(detections, new[:, 0], new)


def _tables(
    labels: np.ndarray, scores: np.ndarray, counts: list[int]
) -> tuple[np.ndarray, np.ndarray]:
    """Arrange the hypotheses of all boxes, one after another, as (N, H) tables."""
    shape = len(counts), max(counts, default=0) or 1
    if len(labels) == shape[0] * shape[1]:
        return labels.reshape(shape), scores.reshape(shape)
    check_counts(*shape)
    present = np.arange(shape[1]) < np.array(counts)[:, None]
    label_table, score_table = np.full(shape, None, object), np.zeros(shape)
    label_table[present], score_table[present] = labels, scores
    return label_table, score_table
