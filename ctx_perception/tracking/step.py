"""One frame's work on the tracks that it may show: predict, associate and observe."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from ctx_perception.core.view import View
from ctx_perception.tracking import evidence, lifecycle, motion, places, prediction
from ctx_perception.tracking.association import Links, Pairs, associate
from ctx_perception.tracking.opinions import Snapshot
from ctx_perception.tracking.points import Projection
from ctx_perception.tracking.sightings import Observations, Sightings
from ctx_perception.tracking.store import Store
from ctx_perception.tracking.tracks import Tracks

MAX_CANDIDATES = 500  # tracks that one frame is compared with
MISSED_BID = 0.1  # of its score: what a missed track bids for a second opinion


@dataclass(frozen=True)
class Moment:
    """Attributes:
    camera: Its stream's number.
    view: None unless it has a pose.
    step: The camera's step since its last frame, where that is known.
    keyframe_s: The time since the last keyframe.
    is_keyframe: It is due to be one.
    notable_score: A sighting from this score on, if it continues no track, also makes it one.
    """

    camera: int
    elapsed_s: float
    max_age_s: float
    view: View | None
    step: np.ndarray | None
    keyframe_s: float
    is_keyframe: bool
    notable_score: float


@dataclass(frozen=True)
class Step:
    """Attributes:
    tracks: Working copies of T tracks, which have taken in the frame.
    seen: Their head, with one for each sighting in its order. The others were missed.
    slots: (T,) their rows in the store.
    ended: (T,) bool.
    """

    tracks: Tracks
    seen: Tracks
    slots: np.ndarray
    ended: np.ndarray
    continuity: float
    is_keyframe: bool

    def snapshot(self, stamp_ns: int, sightings: Sightings) -> Snapshot:
        """The tracks that were seen, and those that should have been."""
        tracks, count = self.tracks, len(sightings)
        boxes, visibility = tracks.expected_xyxy.copy(), tracks.visibility.copy()
        boxes[:count], visibility[:count] = sightings.boxes_xyxy, 1
        scores, raw_scores = tracks.usual.copy(), np.zeros(len(tracks))
        scores[count:] *= MISSED_BID
        raw_scores[:count] = sightings.raw_scores
        columns = boxes, tracks.label, scores, raw_scores, tracks.number, visibility
        shown = visibility.nonzero()[0]
        return Snapshot(stamp_ns, *[column.take(shown, 0) for column in columns])


def take_step(
    store: Store,
    frame: Observations,
    sightings: Sightings,
    given_ids: np.ndarray | None,
    now: Moment,
    new_numbers: Callable[[int], np.ndarray],
) -> Step:
    """The store's points are brought up to date. Its tracks are left for the caller to put back."""
    known, tracks, links = _link(store, frame, sightings, given_ids, now)
    newcomers = (links.tracks < 0) & (sightings.scores >= now.notable_score)
    if now.view and not now.is_keyframe and np.count_nonzero(newcomers):
        now = replace(now, is_keyframe=True)  # a mapped object may have come into view
        known, tracks, links = _link(store, frame, sightings, given_ids, now)
    store.tracks.put(known, tracks)

    count, missed = len(sightings), _others(len(known), links.tracks)
    slots, tracks = _in_order(store, known, links.tracks, missed, sightings, new_numbers)
    seen = tracks[:count]
    seen.hits += 1
    motion.correct(seen, sightings, now.view is not None)
    evidence.observe(tracks, seen, sightings, now.elapsed_s)
    np.copyto(seen.distance_m, sightings.distance_m, where=sightings.distance_m > 0)
    seen.camera[:] = now.camera
    seen.unseen_s[:] = seen.missed_s[:] = seen.empty_s[:] = seen.twin_s[:] = 0
    if given_ids is not None:
        seen.given_id[:] = given_ids

    ended = lifecycle.refuted(tracks)
    if now.view and now.is_keyframe:
        clouds = store.clouds[slots[:count]]
        surfaces = frame.surfaces and frame.surfaces[sightings.leaders]
        places.observe(seen, clouds, sightings, surfaces, now.view)
        store.clouds.put(slots[:count], clouds)
        places.note_empty_places(tracks[count:], now.keyframe_s)
        pairs = _among(links.pairs, missed)
        twins = places.merge_twins(seen, tracks[count:], pairs, now.elapsed_s, now.keyframe_s)
        ended[count + twins] = True
    return Step(tracks, seen, slots, ended, links.continuity, now.is_keyframe)


def _link(
    store: Store,
    frame: Observations,
    sightings: Sightings,
    given_ids: np.ndarray | None,
    now: Moment,
) -> tuple[np.ndarray, Tracks, Links]:
    """Return the rows of the tracks that the frame may show, moved-on copies, and their links."""
    known = _candidates(store.tracks, now)
    tracks = store.tracks[known]
    motion.predict(tracks, now.elapsed_s, now.view, now.step)
    if now.view and now.is_keyframe:
        prediction.project(tracks, Projection.of(store.clouds[known], tracks.placed, now.view))
    prediction.expect(tracks, frame.size_wh)
    links = associate(sightings, given_ids, tracks, now.elapsed_s)
    if links.shift is not None:
        motion.shift(tracks, links.shift)
    return known, tracks, links


def _in_order(
    store: Store,
    known: np.ndarray,
    linked: np.ndarray,
    missed: np.ndarray,
    sightings: Sightings,
    new_numbers: Callable[[int], np.ndarray],
) -> tuple[np.ndarray, Tracks]:
    """Return the rows and copies of each sighting's track, and then of the missed ones.

    `linked` (S,) and `missed` count among `known`. A sighting with -1 starts a track.
    """
    order, new = np.concatenate((linked, missed)), (linked < 0).nonzero()[0]
    if not len(new):
        return known[order], store.tracks[known[order]]
    order[new] = np.arange(len(known), len(known) + len(new))
    slots = np.concatenate((known, store.free_rows(len(new), known)))[order]
    tracks = store.tracks[slots]
    tracks.number[new], tracks.novelty[new] = new_numbers(len(new)), len(known) > 0
    tracks.label[new], tracks.protected[new] = sightings.classes[new], sightings.protected[new]
    tracks.classes[new] = -1
    return slots, tracks


def _candidates(store: Tracks, now: Moment) -> np.ndarray:
    """Mark which tracks' boxes hold and which are projected, and return the rows of both."""
    store.holds[:] = lifecycle.box_holds(store, now.camera, now.max_age_s, now.view is not None)
    if not now.view or now.is_keyframe:
        store.projected[:] = False
    if now.view and now.is_keyframe:
        store.projected[places.in_view(store, now.view)] = True
    rows = (store.holds | store.projected).nonzero()[0]
    if len(rows) > MAX_CANDIDATES:
        rows = rows[np.argsort(-store.score[rows])]
        store.projected[rows[MAX_CANDIDATES:]] = False
    return rows[:MAX_CANDIDATES]


def _others(count: int, rows: np.ndarray) -> np.ndarray:
    """Return the numbers under `count` that are not among `rows`, which may hold -1."""
    absent = np.ones(count + 1, bool)
    absent[rows] = False
    return absent[:-1].nonzero()[0]


def _among(pairs: Pairs, tracks: np.ndarray) -> Pairs:
    """Keep the pairs of some tracks, given in rising order, and count among those."""
    before = tracks.searchsorted(pairs.tracks)
    kept = tracks.searchsorted(pairs.tracks, "right") > before
    return Pairs(pairs.sightings[kept], before[kept], pairs.fit[kept])
