import csv
import itertools
import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from typer.testing import CliRunner

from ctx_perception.cli.app import app
from ctx_perception.core.errors import InputError
from ctx_perception.core.relations import RELATIONS, paired_relations
from ctx_perception.studies import cooccurrence, cooccurrence_report

CUP, TABLE = [10, 0, 20, 10], [0, 20, 100, 60]


def counted(*scenes):
    return cooccurrence.count_scenes(
        [
            (np.reshape([b for _, b in s], (-1, 4)), np.array([n for n, _ in s], object))
            for s in scenes
        ]
    )


def test_cups_above_tables():
    counts = counted(
        [("cup", CUP), ("Cup", CUP), ("table", TABLE)], [("table", TABLE)], [], [("cat", CUP)]
    )
    assert counts.classes == ("cat", "cup", "table") and counts.scenes == 4
    assert counts.together.tolist() == [[0, 0, 0], [0, 1, 1], [0, 1, 0]]
    assert (counts.conditional[1, 2], counts.conditional[2, 1], counts.lift[1, 2]) == (1, 0.5, 2)
    assert counts.relations[RELATIONS.index("above")].tolist() == [[0] * 3, [0, 0, 2], [0] * 3]
    (row,) = cooccurrence_report.tables(counts)[0].rows
    assert row[:3] == ["cup", "table", 1] and "smaller, above" in row[-1]


@given(st.lists(st.lists(st.sampled_from("abc"), max_size=6), min_size=1).filter(any))
def test_batched_counts_equal_a_plain_loop(names):
    random = np.random.default_rng(0)
    scenes = [[(n, np.sort(random.integers(0, 9, (2, 2)), 0).ravel()) for n in s] for s in names]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(cooccurrence, "_PAIRS_AT_ONCE", 4)
        counts = counted(*scenes)
    together, pairs = np.zeros_like(counts.together), np.zeros_like(counts.relations)
    for scene in scenes:
        met = np.zeros_like(together)
        for (a, box), (b, other) in itertools.permutations(scene, 2):
            i, j = counts.classes.index(a), counts.classes.index(b)
            met[i, j] = 1
            pairs[:, i, j] += paired_relations(box, other)
        together += met
    assert (counts.together == together).all() and (counts.relations == pairs).all()


def test_nothing_to_count_is_an_error():
    with pytest.raises(InputError, match="no box to count"):
        counted([], [])


def test_the_command_counts_labels_or_sure_detections_and_names_stay_text(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = [
        {
            "image_id": image,
            "category_id": category,
            "bbox": [0, 9 * category, 5, 5],
            "score": score,
        }
        for image, category, score in [(1, 1, 0.9), (1, 2, 0.8), (2, 1, 0.9), (2, 2, 0.1)]
    ]
    categories = [{"id": 1, "name": "=SUM(1,2)"}, {"id": 2, "name": "<b>café</b>"}]
    labels = {"images": [{"id": 1}, {"id": 2}], "annotations": rows, "categories": categories}
    (tmp_path / "rows.json").write_text(json.dumps(rows))
    (tmp_path / "labels.json").write_text(json.dumps(labels))

    def run(line):
        result = CliRunner().invoke(app, f"analyze cooccurrence {line}", catch_exceptions=False)
        return result.stdout

    assert json.loads(run("rows.json --json"))["together"] == [[0, 1], [1, 0]]
    assert json.loads(run("labels.json --json"))["together"] == [[0, 2], [2, 0]]
    assert "<b>café</b>" in run("--labels labels.json --csv pairs.csv --report page.html")
    with open("pairs.csv", encoding="utf-8", newline="") as file:
        row = list(csv.DictReader(file))[1]
    assert (row["class"], row["other"], row["above"]) == ("'=SUM(1,2)", "<b>café</b>", "2")
    assert "<b>café" not in (tmp_path / "page.html").read_text("utf-8")
    with pytest.raises(InputError, match="one thing to count"):
        run("rows.json --labels labels.json")
