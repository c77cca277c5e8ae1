"""IDF1 against the data sets' own scorer, which shares no code with the package."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from command_line import run, succeed

pytestmark = pytest.mark.shared
SHARED = Path(__file__).parents[3] / "shared"


@pytest.mark.parametrize("stream", ["desk", "davis"])
def test_idf1_is_the_scorers(capsys, tmp_path, stream):
    folder, refined = SHARED / "data/streams" / stream, tmp_path / "refined.json"
    raw, labels = folder / "detections/yolo11n.json.gz", folder / "labels.json.gz"
    succeed(capsys, "refine", raw, "--images", labels, "--min-score", 0.1, "-o", refined)
    found = json.loads(run(capsys, "evaluate", refined, "--labels", labels, "--json").out)
    command = sys.executable, SHARED / "tools/score.py", labels, refined, "--json"
    [expected] = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    assert found["results"][0]["IDF1"] == pytest.approx(expected["IDF1"], abs=0.01)
