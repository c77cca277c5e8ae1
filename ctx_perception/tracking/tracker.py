"""One tracker for every camera. The map is its confirmed tracks that have a place."""

from dataclasses import dataclass
from itertools import count

import numpy as np

from ctx_perception.core.view import View
from ctx_perception.tracking import evidence, fusion, lifecycle, motion, places
from ctx_perception.tracking.association import Links, associate
from ctx_perception.tracking.history import Coasted, History
from ctx_perception.tracking.points import Projection
from ctx_perception.tracking.prediction import expect
from ctx_perception.tracking.sightings import Observations, Sightings, group
from ctx_perception.tracking.store import Store
from ctx_perception.tracking.streams import Stream
from ctx_perception.tracking.tracks import Tracks

FIRST_ID = 1_000_001  # above those of a tracker that names only some of its boxes
MAX_CAMERAS = 64
MAX_CANDIDATES = 500  # tracks that one frame is compared with
DUPLICATE_FACTOR = 0.2  # on the score of a further box on one object: it ranks last, but it ranks
LONGEST_GAP_S = 2.0  # after it, boxes say nothing of the next frame's
RESTART_S = 1.0  # time that goes back this far is another run, with another map


@dataclass(frozen=True)
class TrackerSettings:
    """`score_scale` is how high the detector's scores go, beside the usual detector's."""

    max_age_s: float
    coast_s: float
    relabel: bool
    score_scale: float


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

    def ids_of(self, rows: np.ndarray) -> list[str]:
        """Return the ids under which these rows of the store are published."""
        tracks = self.store.tracks
        named = zip(rows.tolist(), tracks.number[rows].tolist(), tracks.given_id[rows], strict=True)
        return [self._given_ids[row] if given else str(number) for row, number, given in named]

    def update(self, seen: Observations, settings: TrackerSettings) -> History:
        """Take in a frame."""
        stream, elapsed_s = self._stream(seen)
        view = seen.view if seen.view and seen.view.pose is not None else None
        max_age_s = max(settings.max_age_s, settings.coast_s, 1.5 * elapsed_s)
        sightings = group(seen)
        jumped = view is not None and self._follow_jump(stream, view, sightings)
        step = stream.step_to(view, sightings)
        lost = self._age(stream, elapsed_s, max_age_s, view)

        # The tracks that this frame may show, and then a blank one for each sighting.
        known = self._candidates(stream, max_age_s, view)
        slots = np.concatenate((known, self.store.free_rows(len(sightings), known)))
        everyone = self.store.tracks[slots]
        old = everyone[: len(known)]
        clouds = self.store.clouds[slots] if view else None
        projection = Projection.of(clouds, everyone.placed, view) if view and clouds else None

        motion.predict(old, elapsed_s, view, step)
        box_holds = lifecycle.box_holds(everyone, stream.number, max_age_s, view is not None)
        expected = expect(everyone, box_holds, seen.size_wh, projection)
        given = stream.ids.trusted(seen.detections)
        hashes = (
            None
            if given is None
            else np.array([hash(x) for x in given[sightings.leaders]], np.int64)
        )
        links = associate(sightings, hashes, old, expected[: len(known)], elapsed_s)
        if links.shift is not None:
            motion.shift(old, links.shift)
        rows = self._start_tracks(everyone, len(known), sightings, links)

        everyone.hits[rows] += 1
        motion.correct(everyone, rows, sightings.boxes_xyxy, box_holds[rows], view is not None)
        evidence.observe(everyone, rows, sightings, expected.visibility, elapsed_s)
        if view and clouds and projection:
            surfaces = seen.surfaces and seen.surfaces[sightings.leaders]
            places.observe(everyone, clouds, projection, rows, sightings, surfaces, view)
        everyone.camera[rows], everyone.distance_m[rows] = stream.number, sightings.distance_m
        everyone.unseen_s[rows] = everyone.missed_s[rows] = 0
        ended = lifecycle.refuted(everyone)
        if view and clouds:
            places.note_empty_places(everyone, expected, elapsed_s)
            ended[places.merge_twins(everyone, links, elapsed_s)] = True
            self.store.clouds.put(slots, clouds)

        trust = stream.trust(links.continuity, view is not None)
        relabels = settings.relabel and trust > 0.5
        classes = evidence.labels_of(everyone, rows, sightings) if relabels else sightings.classes
        scores = fusion.fuse(everyone, rows, classes, sightings, expected.there[rows])
        everyone.score[:] = fusion.object_scores(everyone)
        was_confirmed = everyone.confirmed.copy()
        everyone.confirmed[:] = lifecycle.confirmed(everyone, settings.score_scale) & ~ended
        if given is not None:
            everyone.given_id[rows] = hashes
            self._given_ids.update(zip(slots[rows].tolist(), given[sightings.leaders], strict=True))
        self.store.tracks.put(slots, everyone)

        coasted = None
        if settings.coast_s:
            missed, boxes, faded = lifecycle.coasting(
                everyone, expected, sightings, settings.coast_s
            )
            ids = np.array(self.ids_of(slots[missed]), object)
            coasted = Coasted(boxes, everyone.label[missed], faded, ids)
        appeared = self.ids_of(slots[everyone.confirmed & ~was_confirmed])
        lost += self.ids_of(slots[was_confirmed & ~everyone.confirmed])
        speakers = sightings.speakers(seen.classes[:, 0], classes)
        by_box = self._by_box(
            seen, sightings, speakers, scores, classes, everyone.number[rows], given, trust
        )
        by_row = np.full(len(seen.scores), -1)
        by_row[speakers] = slots[rows]
        self.store.drop(slots[ended & (everyone.number != 0)])
        return History(*by_box, by_row, coasted, appeared, lost, jumped)

    def _stream(self, seen: Observations) -> tuple[Stream, float]:
        """Return the camera's stream, and the seconds since its last frame."""
        stream = self._streams.get(seen.camera)
        gap_s = (seen.stamp_ns - stream.stamp_ns) / 1e9 if stream else 0
        in_world = seen.view is not None and seen.view.pose is not None
        if gap_s < -RESTART_S or (in_world and seen.world != self.world):
            self.clear()
            self.world = seen.world
        elif not 0 <= gap_s <= LONGEST_GAP_S:
            self._end_stream(seen.camera)
        stream = self._streams.pop(seen.camera, None) or Stream(
            next(self._camera_numbers), seen.stamp_ns
        )
        self._streams[seen.camera] = stream
        if len(self._streams) > MAX_CAMERAS:
            self._end_stream(next(iter(self._streams)))
        return stream, stream.advance(seen.stamp_ns)

    def _end_stream(self, camera: str) -> None:
        """Drop a camera's tracks, but for the still objects that have a place."""
        tracks = self.store.tracks
        its = tracks.camera == self._streams.pop(camera).number
        stays = tracks.placed & (tracks.moving_s <= 0) & (tracks.hits >= lifecycle.MIN_HITS)
        self.store.drop(np.flatnonzero(its & ~stays))

    def _follow_jump(self, stream: Stream, view: View, sightings: Sightings) -> bool:
        if (jump := stream.pose_jump(view, sightings)) is None:
            return False
        places.carry(self.store.tracks, self.store.clouds, jump)
        for other in self._streams.values():
            other.pose = None if other.pose is None else jump @ other.pose
        return True

    def _age(
        self, stream: Stream, elapsed_s: float, max_age_s: float, view: View | None
    ) -> list[str]:
        """Let time pass for a camera's tracks. Returns the ids of confirmed ones that it ended."""
        tracks = self.store.tracks
        own = tracks.camera == stream.number
        tracks.unseen_s += own * np.float32(elapsed_s)
        rows = np.flatnonzero(own & lifecycle.expired(tracks, max_age_s, elapsed_s, view))
        if not len(rows):
            return []
        lost = self.ids_of(rows[tracks.confirmed[rows]])
        self.store.drop(rows)
        return lost

    def _candidates(self, stream: Stream, max_age_s: float, view: View | None) -> np.ndarray:
        tracks = self.store.tracks
        wanted = lifecycle.box_holds(tracks, stream.number, max_age_s, view is not None)
        if view:
            wanted[places.in_view(tracks, view)] = True
        rows = wanted.nonzero()[0]
        if len(rows) > MAX_CANDIDATES:
            rows = rows[np.argsort(-tracks.score[rows])[:MAX_CANDIDATES]]
        return rows

    def _start_tracks(
        self, tracks: Tracks, first_blank: int, sightings: Sightings, links: Links
    ) -> np.ndarray:
        """Return each sighting's track, a new one if need be."""
        rows = np.full(len(sightings), -1)
        rows[links.sightings] = links.tracks
        if len(new := (rows < 0).nonzero()[0]):
            rows[new] = born = np.arange(first_blank, first_blank + len(new))
            tracks.number[born] = self._new_numbers(len(new))
            tracks.classes[born] = -1
            tracks.label[born] = sightings.classes[new]
            tracks.protected[born] = sightings.protected[new]
        return rows

    def _by_box(
        self,
        seen: Observations,
        sightings: Sightings,
        speakers: np.ndarray,
        scores: np.ndarray,
        classes: np.ndarray,
        numbers: np.ndarray,
        given: np.ndarray | None,
        trust: float,
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return each box's score, class and id. One box speaks for each sighting."""
        own = seen.scores[:, 0]
        box_scores, box_classes = own.copy(), seen.classes[:, 0].copy()
        box_scores[sightings.rows] *= DUPLICATE_FACTOR
        box_scores[speakers], box_classes[speakers] = scores, classes
        box_numbers = np.zeros(len(own), np.int64)
        box_numbers[speakers] = numbers
        box_numbers[box_numbers == 0] = self._new_numbers(len(own) - len(speakers))
        ids = np.array(list(map(str, box_numbers.tolist())), object)
        if given is not None:
            ids = np.where(given == "", ids, given)
        return own + trust * (box_scores - own), box_classes, ids

    def _new_numbers(self, how_many: int) -> np.ndarray:
        self._next_id += how_many
        return np.arange(self._next_id - how_many, self._next_id)
