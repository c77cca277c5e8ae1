import pytest
from scoring_scenes import boxes, square, truth

from ctx_perception.evaluation.matching import match
from ctx_perception.evaluation.temporal import Flicker, track_figures

SEEN = {"c": [("cat", 0.9)], "d": [("dog", 0.9)], "f": [("cat", 0.2)], "-": []}
SEEN["b"] = SEEN["c"] + SEEN["d"]


def story(letters):
    """A frame a letter: cat, dog, faint cat, both, or nothing."""
    return [boxes(*[(square(f), *seen) for seen in SEEN[c]]) for f, c in enumerate(letters)]


@pytest.mark.parametrize(
    ("letters", "cameras", "dropouts", "changes"),
    [
        ("ccccc", "aaaaa", 0, 0),
        ("c-c-c", "aaaaa", 2, 0),
        ("cfccc", "aaaaa", 1, 0),
        ("cd-cc", "aaaaa", 1, 2),
        ("ccddd", "aabbb", 0, 0),
    ],
)
def test_dropouts_and_label_changes(letters, cameras, dropouts, changes):
    frames = story(letters)
    matched = match(frames, [truth((square(f), "cat"), track_ids=[7]) for f in range(5)])
    figures = track_figures(matched, matched, frames, cameras)
    assert figures == {"dropouts": dropouts, "label changes": changes}


def test_labels_without_tracks_give_no_figures():
    matched = match(story("cc"), [truth((square(0), "cat"))] * 2)
    assert track_figures(matched, matched, story("cc"), "aa") == {}


@pytest.mark.parametrize(
    ("letters", "step_s", "blinks", "switches"),
    [
        ("cccc", 0.1, 0, 0),
        ("c-c-", 0.1, 1, 0),
        ("c--c", 0.1, 0, 0),
        ("cdcc", 0.1, 0, 2),
        ("bbdb", 0.1, 1, 0),
        ("cd-c", 5, 0, 0),
        ("cd-c", -0.1, 0, 0),
    ],
)
def test_flicker_without_labels(letters, step_s, blinks, switches):
    flicker = Flicker()
    for index, frame in enumerate(story(letters)):
        flicker.add(frame, int((100 + index * step_s) * 1e9), "front")
        flicker.add(boxes(), int((100 + index * step_s) * 1e9), "rear")
    assert (flicker.blinks, flicker.switches) == (blinks, switches)


def test_photos_in_a_bag_are_no_stream():
    flicker = Flicker()
    for index, frame in enumerate(story("ccc")):
        flicker.add(frame, index, f"photo {index}")
    assert flicker.steps == 0
    flicker.add(frame, 3, "photo 2")
    assert flicker.steps == 1


def test_only_the_strongest_boxes_of_a_huge_frame_are_linked():
    flicker, frame = Flicker(), boxes(*[(square(x), "cat", 0.9) for x in range(20_000)])
    flicker.add(frame, 0, "")
    flicker.add(frame, 1, "")
    assert (flicker.boxes, flicker.switches) == (2000, 0)
