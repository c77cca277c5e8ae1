import pytest
from scoring_scenes import boxes, square

from ctx_perception.core.frames import Frame
from ctx_perception.evaluation import align


def frames(stamps, cameras="a"):
    return [
        Frame(0, boxes((square(stamp), camera, 0.5)), stamp_ns=stamp, camera=camera)
        for stamp in stamps
        for camera in cameras
    ]


@pytest.mark.parametrize(
    ("first", "second", "paired"),
    [
        (frames(range(40)), frames(range(40)), 40),
        (frames(range(40)), frames(range(0, 40, 3)), 14),
        (frames(range(40)), frames(range(30, 60)), 10),
        (frames(range(30, 60)), frames(range(40)), 10),
        (frames(range(40), "ab"), frames(range(40), "ba"), 80),
        (frames(range(40), "a"), frames(range(40), "ab"), 40),
        (frames([*range(20)] * 3), frames([*range(20)] * 3), 60),
        (frames([0] * 40), frames([0] * 40), 40),
        (frames(range(40)), [], 0),
    ],
)
def test_a_bag_is_aligned_past_gaps_longer_than_the_look_ahead(monkeypatch, first, second, paired):
    monkeypatch.setattr(align, "LOOK_AHEAD_FRAMES", 8)
    aligner = align.BagAligner(second)
    pairs = [(frame, found) for frame in first if (found := aligner.take(frame)) is not None]
    assert len(pairs) == paired
    assert all((f.stamp_ns, f.camera) == (d.boxes_xyxy[0, 0], d.labels[0, 0]) for f, d in pairs)
