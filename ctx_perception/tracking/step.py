"""One frame's work on the tracks that it may show: predict, associate and observe."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ctx_perception.core.view import View
from ctx_perception.tracking import evidence, lifecycle, motion, places
from ctx_perception.tracking.association import Links, associate
from ctx_perception.tracking.opinions import Snapshot
from ctx_perception.tracking.points import Projection
from ctx_perception.tracking.prediction import Expectation, expect
from ctx_perception.tracking.sightings import Observations, Sightings
from ctx_perception.tracking.store import Store
from ctx_perception.tracking.tracks import Tracks

MAX_CANDIDATES = 500  # tracks that one frame is compared with


@dataclass(frozen=True)
class Moment:
    """Attributes:
    camera: Its stream's number.
    view: None unless it has a pose.
    step: The camera's step since its last frame, where that is known.
    """

    camera: int
    elapsed_s: float
    max_age_s: float
    view: View | None
    step: np.ndarray | None


@dataclass(frozen=True)
class Step:
    """Attributes:
    tracks: Working copies of T tracks, which have taken in the frame. The last may be blank.
    slots: (T,) their rows in the store.
    rows: (S,) the one among them that each sighting is of.
    ended: (T,) bool.
    """

    tracks: Tracks
    slots: np.ndarray
    rows: np.ndarray
    ended: np.ndarray
    expected: Expectation
    links: Links

    def snapshot(self, stamp_ns: int, sightings: Sightings) -> Snapshot:
        """The tracks that were seen, and those that should have been."""
        boxes, visibility = self.expected.boxes_xyxy.copy(), self.expected.visibility.copy()
        boxes[self.rows], visibility[self.rows] = sightings.boxes_xyxy, 1
        scores = self.tracks.slow.max(axis=1) * np.where(self.tracks.unseen_s > 0, 0.1, 1)
        raw_scores = np.zeros(len(scores))
        raw_scores[self.rows] = sightings.raw_scores
        columns = boxes, self.tracks.label, scores, raw_scores, self.tracks.number, visibility
        shown = (visibility > 0).nonzero()[0]
        return Snapshot(stamp_ns, *(column[shown] for column in columns))


def take_step(
    store: Store,
    seen: Observations,
    sightings: Sightings,
    given_ids: np.ndarray | None,
    now: Moment,
    new_numbers: Callable[[int], np.ndarray],
) -> Step:
    """The store's points are brought up to date. Its tracks are left for the caller to put back."""
    view, known = now.view, _candidates(store.tracks, now)
    slots = np.concatenate((known, store.free_rows(len(sightings), known)))
    tracks = store.tracks[slots]
    clouds = store.clouds[slots] if view else None
    projection = Projection.of(clouds, tracks.placed, view) if view and clouds else None

    motion.predict(tracks, now.elapsed_s, view, now.step)
    box_holds = lifecycle.box_holds(tracks, now.camera, now.max_age_s, view is not None)
    expected = expect(tracks, box_holds, seen.size_wh, projection)
    old = slice(len(known))
    links = associate(sightings, given_ids, tracks[old], expected[old], now.elapsed_s)
    if links.shift is not None:
        motion.shift(tracks, links.shift)

    rows = np.full(len(sightings), -1)
    rows[links.sightings] = links.tracks
    if len(new := (rows < 0).nonzero()[0]):
        rows[new] = born = np.arange(len(known), len(known) + len(new))
        tracks.number[born], tracks.classes[born] = new_numbers(len(new)), -1
        tracks.label[born], tracks.protected[born] = (
            sightings.classes[new],
            sightings.protected[new],
        )
        tracks.novelty[born] = len(known) > 0
    tracks.hits[rows] += 1
    motion.correct(tracks, rows, sightings, box_holds[rows], view is not None)
    evidence.observe(tracks, rows, sightings, expected, now.elapsed_s)
    if view and clouds and projection:
        surfaces = seen.surfaces and seen.surfaces[sightings.leaders]
        places.observe(tracks, clouds, projection, rows, sightings, surfaces, view)
        store.clouds.put(slots, clouds)
    measured = sightings.distance_m > 0
    tracks.camera[rows], tracks.distance_m[rows[measured]] = (
        now.camera,
        sightings.distance_m[measured],
    )
    tracks.unseen_s[rows] = tracks.missed_s[rows] = 0
    if given_ids is not None:
        tracks.given_id[rows] = given_ids

    ended = lifecycle.refuted(tracks) & (tracks.number != 0)
    if view:
        places.note_empty_places(tracks, expected, now.elapsed_s)
        ended[places.merge_twins(tracks, links, now.elapsed_s)] = True
    return Step(tracks, slots, rows, ended, expected, links)


def _candidates(store: Tracks, now: Moment) -> np.ndarray:
    wanted = lifecycle.box_holds(store, now.camera, now.max_age_s, now.view is not None)
    if now.view:
        wanted[places.in_view(store, now.view)] = True
    rows = wanted.nonzero()[0]
    if len(rows) > MAX_CANDIDATES:
        rows = rows[np.argsort(-store.score[rows])[:MAX_CANDIDATES]]
    return rows
