import numpy as np
import pytest
from scipy.optimize import linear_sum_assignment
from scoring_scenes import square, truth

from ctx_perception.core.detections import Detections
from ctx_perception.evaluation.identity import best_assignment, identity_figures
from ctx_perception.evaluation.matching import match

CAT = truth((square(0), "cat"), track_ids=[5])


def figures(frames, truths=None, streams=None):
    """Each frame is a list of (id, x, label)."""
    found = [
        Detections(
            [square(x) for _, x, _ in rows],
            [label for *_, label in rows],
            [0.9 - 0.1 * row for row in range(len(rows))],
            [key for key, *_ in rows],
        )
        for rows in frames
    ]
    matching = match(found, truths or [CAT] * len(found))
    return identity_figures(matching, found, streams or ["a"] * len(found))


def test_the_assignment_is_as_good_as_scipys():
    random = np.random.default_rng(0)
    for _ in range(200):
        shape = random.integers(1, 9, 2)
        table = random.integers(1, 20, shape) * (random.random(shape) < random.random())
        weights = {
            r: {c: w for c, w in enumerate(row) if w} for r, row in enumerate(table.tolist())
        }
        assert best_assignment(weights) == table[linear_sum_assignment(-table)].sum()


def test_only_the_longest_id_of_an_object_counts():
    one, two = [("1", 0, "cat")], [("2", 0, "cat")]
    assert figures([one] * 4) == {"IDF1": 100, "id switches": 0}
    assert figures([one] * 3 + [two]) == {"IDF1": 75, "id switches": 1}
    assert figures([one, [], two, one]) == {"IDF1": pytest.approx(400 / 7), "id switches": 2}
    assert figures([one, one, two, two], streams=list("aabb"))["IDF1"] == 100


def test_a_better_duplicate_is_no_switch_and_another_class_is_no_match():
    one = [("1", 0, "cat")]
    assert figures([one, [("2", 2, "cat"), *one], one])["id switches"] == 0
    assert figures([one, [("1", 0, "dog")]])["IDF1"] == 50


def test_a_box_on_a_crowd_is_left_out_and_one_without_an_id_stands_alone():
    crowded = truth(
        (square(0), "cat"), (square(200), "cat"), track_ids=[5, -1], crowd=[False, True]
    )
    assert figures([[("1", 0, "cat"), ("2", 200, "cat")]], [crowded])["IDF1"] == 100
    assert figures([[("1", 0, "cat")], [("", 0, "cat")]]) == {"IDF1": 50, "id switches": 0}
    assert figures([[("", 0, "cat")]]) == {}
