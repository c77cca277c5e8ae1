"""One tracker for every camera. The map is its confirmed tracks that have a place."""

from dataclasses import dataclass
from itertools import count

import numpy as np

from ctx_perception.core.view import View
from ctx_perception.tracking import evidence, fusion, lifecycle, opinions, places
from ctx_perception.tracking.history import Coasted, History
from ctx_perception.tracking.keyframes import Keyframe
from ctx_perception.tracking.opinions import Snapshot, Votes
from ctx_perception.tracking.sightings import Observations, Sightings, group
from ctx_perception.tracking.step import Moment, Step, take_step
from ctx_perception.tracking.store import Store
from ctx_perception.tracking.streams import Stream

FIRST_ID = 1_000_001  # above those of a tracker that names only some of its boxes
MAX_CAMERAS = 64
DUPLICATE_FACTOR = 0.4  # on the score of a further box on one object: it ranks last, but it ranks
LONGEST_GAP_S = 2.0  # after it, boxes say nothing of the next frame's
RESTART_S = 1.0  # time that goes back this far is another run, with another map


@dataclass(frozen=True)
class TrackerSettings:
    """Attributes:
    score_scale: How high the detector's scores go, beside the usual detector's.
    second_trust: How far a second detector counts for each class, from 0 to 1. None without one.
    """

    max_age_s: float
    coast_s: float
    relabel: bool
    score_scale: float
    second_trust: np.ndarray | None = None


class Tracker:
    """Attributes:
    world: The name of the world that the map is in.
    """

    def __init__(self, first_id: int = FIRST_ID) -> None:
        self._next_id, self._camera_numbers = first_id, count(1)
        self.clear()

    def clear(self) -> None:
        self.store, self.world = Store(), ""
        self._streams: dict[str, Stream] = {}  # the most recently heard is last
        self._given_ids: dict[int, str] = {}  # by row of the store
        self._keyframe: Keyframe | None = None

    def ids_of(self, rows: np.ndarray) -> list[str]:
        """Return the ids under which these rows of the store are published."""
        if not len(rows):
            return []
        tracks = self.store.tracks
        named = zip(rows.tolist(), tracks.number[rows].tolist(), tracks.given_id[rows], strict=True)
        return [self._given_ids[row] if given else str(number) for row, number, given in named]

    def attach(self, camera: str, stamp_ns: int, votes: Votes) -> Snapshot | None:
        """Add a second opinion to the tracks as they stood at its stamp, and return those."""
        stream = self._streams.get(camera)
        if then := stream.past.at(stamp_ns) if stream else None:
            opinions.attach(self.store.tracks, then, votes)
        return then

    def update(self, frame: Observations, settings: TrackerSettings) -> History:
        """Take in a frame."""
        stream, elapsed_s = self._stream(frame)
        view = frame.view if frame.view and frame.view.pose is not None else None
        sightings = group(frame)
        jumped = view is not None and self._follow_jump(stream, view, sightings)
        now = self._moment(stream, elapsed_s, view, stream.step_to(view, sightings), settings)
        lost = self._age(now)

        given = stream.ids.trusted(frame.detections)
        names = None if given is None else given[sightings.leaders].tolist()
        hashes = None if names is None else np.array(list(map(hash, names)), np.int64)
        step = take_step(self.store, frame, sightings, hashes, now, self._new_numbers)
        tracks, slots = step.tracks, step.slots
        if view is None or step.is_keyframe:
            self._keyframe = Keyframe.of(stream.number, frame.stamp_ns, view) if view else None
        if names is not None:
            self._given_ids.update(zip(slots[: len(names)].tolist(), names, strict=True))

        evidence.choose_labels(tracks, settings.second_trust)
        tracks.score[:] = fusion.object_scores(tracks, settings.second_trust)
        was_confirmed = tracks.confirmed.copy()
        tracks.confirmed[:] = lifecycle.confirmed(tracks, settings.score_scale) & ~step.ended
        self.store.tracks.put(slots, tracks)
        stream.past.add(step.snapshot(frame.stamp_ns, sightings))

        trust = stream.trust(step.continuity, view is not None)
        history = History(
            *self._by_box(frame, sightings, step, given, trust, settings),
            coasted=self._coasted(step, sightings, settings.coast_s) if settings.coast_s else None,
            appeared=self.ids_of(slots[tracks.confirmed > was_confirmed]),
            lost=lost + self.ids_of(slots[tracks.confirmed < was_confirmed]),
            pose_jumped=jumped,
        )
        self.store.drop(slots[step.ended])
        return history

    def _stream(self, frame: Observations) -> tuple[Stream, float]:
        """Return the camera's stream, and the seconds since its last frame."""
        stream = self._streams.get(frame.camera)
        gap_s = (frame.stamp_ns - stream.stamp_ns) / 1e9 if stream else 0
        world = frame.world if frame.view and frame.view.pose is not None else self.world
        if gap_s < -RESTART_S or (world != self.world and self.store.tracks.anchored.any()):
            self.clear()
        elif not 0 <= gap_s <= LONGEST_GAP_S:
            self._end_stream(frame.camera)
        stream = self._streams.pop(frame.camera, None) or Stream(
            next(self._camera_numbers), frame.stamp_ns
        )
        self._streams[frame.camera], self.world = stream, world
        if len(self._streams) > MAX_CAMERAS:
            self._end_stream(next(iter(self._streams)))
        return stream, stream.advance(frame.stamp_ns)

    def _end_stream(self, camera: str) -> None:
        """Drop a camera's tracks, but for the still objects that have a place."""
        tracks = self.store.tracks
        its = tracks.camera == self._streams.pop(camera).number
        stays = tracks.placed & (tracks.moving_s <= 0) & (tracks.hits >= lifecycle.MIN_HITS)
        self.store.drop(np.flatnonzero(its & ~stays))

    def _moment(
        self,
        stream: Stream,
        elapsed_s: float,
        view: View | None,
        camera_step: np.ndarray | None,
        settings: TrackerSettings,
    ) -> Moment:
        last, camera, stamp_ns = self._keyframe, stream.number, stream.stamp_ns
        return Moment(
            camera,
            elapsed_s,
            max(settings.max_age_s, settings.coast_s, 1.5 * elapsed_s),
            view,
            camera_step,
            keyframe_s=max((stamp_ns - last.stamp_ns) / 1e9 if last else 0, elapsed_s),
            is_keyframe=view is not None and not (last and last.serves(camera, stamp_ns, view)),
            notable_score=lifecycle.KEEP_SCORE * settings.score_scale,
        )

    def _follow_jump(self, stream: Stream, view: View, sightings: Sightings) -> bool:
        if (jump := stream.pose_jump(view, sightings)) is None:
            return False
        places.carry(self.store.tracks, self.store.clouds, jump)
        for other in self._streams.values():
            other.pose = None if other.pose is None else jump @ other.pose
        return True

    def _age(self, now: Moment) -> list[str]:
        """Let time pass for a camera's tracks. Returns the ids of confirmed ones that it ended."""
        tracks = self.store.tracks
        own = tracks.camera == now.camera
        elapsed_s = own * np.float32(now.elapsed_s)
        tracks.unseen_s += elapsed_s
        tracks.uncarved_s += elapsed_s
        expired = own & lifecycle.expired(tracks, now.max_age_s, now.elapsed_s, now.view)
        if not len(rows := expired.nonzero()[0]):
            return []
        lost = self.ids_of(rows[tracks.confirmed[rows]])
        self.store.drop(rows)
        return lost

    def _by_box(
        self,
        frame: Observations,
        sightings: Sightings,
        step: Step,
        given: np.ndarray | None,
        trust: float,
        settings: TrackerSettings,
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray | None, np.ndarray]:
        """Return History's fields for each box. One box speaks for each sighting."""
        tracks, own, labels = step.seen, frame.scores[:, 0], sightings.classes
        if settings.relabel and trust > 0.5:
            labels = evidence.labels_of(tracks, sightings)
        belief = fusion.Belief.of(tracks, labels)
        speakers = sightings.speakers(labels, tracks.expected_xyxy)

        scores, classes = own.copy(), frame.classes[:, 0].copy()
        scores[sightings.rows] *= DUPLICATE_FACTOR
        scores[speakers], classes[speakers] = fusion.fuse(tracks, belief, sightings), labels
        scores, with_opinions = own + trust * (scores - own), None
        if settings.second_trust is not None:
            with_opinions = scores.copy()
            with_opinions[speakers] = fusion.with_opinions(
                scores[speakers], tracks, belief, trust * settings.second_trust
            )

        speaker_of, numbers = np.arange(len(own)), np.zeros(len(own), np.int64)
        speaker_of[sightings.rows] = speakers[sightings.sighting_of]
        numbers[speakers] = tracks.number
        numbers[numbers == 0] = self._new_numbers(len(own) - len(speakers))
        ids = np.array(list(map(str, numbers.tolist())), object)
        ids = ids if given is None else np.where(given == "", ids, given)
        return scores, classes, ids, with_opinions, speaker_of

    def _coasted(self, step: Step, sightings: Sightings, coast_s: float) -> Coasted:
        rows, boxes, scores = lifecycle.coasting(step.tracks, sightings, coast_s)
        ids = np.array(self.ids_of(step.slots[rows]), object)
        return Coasted(boxes, step.tracks.label[rows], scores, ids)

    def _new_numbers(self, how_many: int) -> np.ndarray:
        self._next_id += how_many
        return np.arange(self._next_id - how_many, self._next_id)
