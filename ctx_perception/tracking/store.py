"""Every track and its points, in rows that are reused."""

import numpy as np

from ctx_perception.tracking.bodies import Bodies, fit_bodies
from ctx_perception.tracking.tracks import Clouds, Tracks

MAX_TRACKS = 20_000
_FIRST_SIZE = 256


class Store:
    def __init__(self) -> None:
        self.tracks, self.clouds = Tracks.blank(_FIRST_SIZE), Clouds.blank(_FIRST_SIZE)

    def free_rows(self, count: int, keeping: np.ndarray) -> np.ndarray:
        """Return so many blank rows. A full store gives up its weakest, but for `keeping`."""
        free = (self.tracks.number == 0).nonzero()[0]
        if len(free) >= count:
            return free[:count]
        if len(self.tracks) < MAX_TRACKS:
            size = min(2 * len(self.tracks), MAX_TRACKS)
            self.tracks, self.clouds = self.tracks.grown(size), self.clouds.grown(size)
        else:
            # Of two equal objects, the one that was seen longer ago goes.
            worth = self.tracks.score / np.log(3 + self.tracks.unseen_s)
            worth[keeping] = np.inf
            self.drop(np.argpartition(worth, MAX_TRACKS // 20)[: MAX_TRACKS // 20])
        return self.free_rows(count, keeping)

    def bodies(self, rows: np.ndarray) -> Bodies:
        """Return the boxes around these tracks' points. Only those that changed are fitted."""
        clouds, stale = self.clouds, rows[self.clouds.body_size[rows, 0] == 0]
        found = fit_bodies(clouds[stale])
        clouds.body_centre[stale], clouds.body_size[stale] = found.centres, found.sizes
        clouds.body_yaw[stale] = found.yaws
        return Bodies(clouds.body_centre[rows], clouds.body_size[rows], clouds.body_yaw[rows])

    def drop(self, rows: np.ndarray) -> None:
        if len(rows):
            self.tracks.clear(rows)
            self.clouds.clear(rows)
