"""What the image shows in and around each box, from a backbone's patch features."""

from dataclasses import dataclass

import numpy as np

CONTRASTS = 4


@dataclass(frozen=True)
class Embeddings:
    """Attributes:
    inside: (N, D) each box's features, at unit length.
    contrasts: (N, CONTRASTS) how alike its middle, its whole and its surroundings are.
    scene: (D,) the whole image's features, at unit length.
    """

    inside: np.ndarray
    contrasts: np.ndarray
    scene: np.ndarray

    @classmethod
    def of(
        cls, boxes_xyxy: np.ndarray, size_wh: tuple[int, int], grid: np.ndarray, scene: np.ndarray
    ) -> "Embeddings":
        """Pool (rows, columns, D) features that tile an image of `size_wh`, the boxes' own."""
        rows, columns, depth = grid.shape
        to_cells = np.array([columns / size_wh[0], rows / size_wh[1]])
        centres = (boxes_xyxy[:, :2] + boxes_xyxy[:, 2:]) / 2 * to_cells
        halves = np.maximum((boxes_xyxy[:, 2:] - boxes_xyxy[:, :2]) / 2 * to_cells, 0.01)
        reach = np.stack([halves, halves / 2, halves * 1.2 + 1])[..., None]
        low, high = centres[..., None] - reach, centres[..., None] + reach
        cells = np.arange(max(rows, columns))
        spans = np.maximum(np.minimum(high, cells + 1) - np.maximum(low, cells), 0)
        spans = spans.astype(np.float32)
        cover = spans[:, :, 1, :rows, None] * spans[:, :, 0, None, :columns]
        cover = cover.reshape(3, len(boxes_xyxy), rows * columns)
        cover[2] -= cover[0]
        cover /= cover.sum(axis=2, keepdims=True) + 1e-6
        pooled = cover @ grid.reshape(-1, depth)
        whole, middle, around = _unit(pooled)
        evenness = np.linalg.norm(pooled[0], axis=1) / np.linalg.norm(grid, axis=2).mean()
        alike = [
            (a * b).sum(axis=1) for a, b in ((whole, around), (whole, middle), (middle, around))
        ]
        contrasts = (np.stack([*alike, evenness], axis=1) - 0.8) * 4
        return cls(_unit(pooled[0] + pooled[1]), contrasts.astype(np.float32), _unit(scene))

    def __getitem__(self, rows: np.ndarray | slice) -> "Embeddings":
        return Embeddings(self.inside[rows], self.contrasts[rows], self.scene)


def embedding_feed(
    embeddings: Embeddings | None, box: np.ndarray, depth: int
) -> dict[str, np.ndarray]:
    """Return an image model's further inputs, for candidates of `box`. None is no image."""
    seen = embeddings is not None
    if embeddings is None:
        blank = np.zeros((1, depth), np.float32)
        embeddings, box = Embeddings(blank, np.zeros((1, CONTRASTS), np.float32), blank[0]), box * 0
    return {
        "inside": embeddings.inside.astype(np.float32, copy=False),
        "contrasts": embeddings.contrasts,
        "scene": embeddings.scene,
        "box": box,
        "seen": np.full(1, seen, np.float32),
    }


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / (np.linalg.norm(vectors, axis=-1, keepdims=True) + np.float32(1e-6))
