import os
import shutil

import pytest
from bag_builders import read_back, recording, write_ros2
from command_line import fail, run, succeed
from distributed import LocalCluster

from ctx_perception.models.catalog import model_path
from ctx_perception.parallel import resume


@pytest.fixture
def bags(tmp_path):
    return [write_ros2(tmp_path / robot / "run", recording(n)) for n, robot in enumerate("abc", 2)]


def refined(path):
    return repr(read_back(path)["/detections"])


def test_local_processes_give_what_one_gives_and_go_on_past_a_broken_bag(bags, tmp_path, capsys):
    (bags[1] / "run.db3").write_text("rubbish")
    (bags[2] / "run_1.db3").touch()
    finished = run(capsys, "refine", *bags, "-o", tmp_path / "out", "--workers", 2)
    assert finished.status == 1
    assert f"failed: Cannot read the bag file {bags[1]}" in finished.err
    assert "run_1.db3" in finished.err  # a worker's warning
    for bag in bags[::2]:
        succeed(capsys, "refine", bag, "-o", tmp_path / "alone")
        assert refined(tmp_path / "out" / f"{bag.parent.name}_run") == refined(tmp_path / "alone")


def test_a_cluster_takes_paths_relative_to_the_caller(bags, tmp_path, capsys, monkeypatch):
    shutil.copy(model_path("generic"), tmp_path / "mine.onnx")
    options = {"dashboard_address": None, "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    with LocalCluster(n_workers=1, threads_per_worker=2, host="127.0.0.1", **options) as cluster:
        monkeypatch.chdir(tmp_path)
        flags = "--scheduler", cluster.scheduler_address, "--model", "mine.onnx"
        succeed(capsys, "refine", "a/run", "b/run", "-o", "out", *flags)
        succeed(capsys, "refine", "c/run", "-o", "single", *flags)
        assert cluster.scheduler.n_tasks == 3
    assert [len(read_back(tmp_path / name)["/detections"]) for name in ("out/b_run", "single")] == [
        3,
        4,
    ]


def test_a_rerun_skips_finished_work_but_not_stale_work(bags, tmp_path, capsys):
    model = shutil.copy(model_path("generic"), tmp_path / "mine.onnx")

    def written(*flags):
        common = "-o", tmp_path / "out", "--workers", 1, "--model", model
        return succeed(capsys, "refine", *bags, *common, *flags).count("Wrote")

    assert (written(), written()) == (3, 0)
    shutil.rmtree(bags[0])
    write_ros2(bags[0], recording(7))
    assert written() == 1
    os.truncate(tmp_path / "out" / "b_run" / "b_run.db3", 100)
    shutil.rmtree(tmp_path / "out" / "c_run")
    assert written() == 2
    os.utime(model, ns=(1, 1))
    assert written() == 3
    assert written("--min-score", 0.9) == 3


def test_new_code_makes_finished_work_stale(bags, tmp_path, capsys, monkeypatch):
    def written_with(code):
        (package := tmp_path / code).mkdir(exist_ok=True)
        (package / "module.py").write_text(code)
        monkeypatch.setattr(resume, "_PACKAGE", package)
        return succeed(capsys, "refine", *bags, "-o", tmp_path / "out", "--workers", 1).count(
            "Wrote"
        )

    assert [written_with(code) for code in ("old", "old", "new")] == [3, 0, 3]


def test_a_link_in_the_output_folder_does_not_lead_to_an_input(tmp_path, capsys):
    sources = [tmp_path / "a.json", tmp_path / "b.json"]
    for source in sources:
        source.write_text("[ ]")
    (tmp_path / "out").mkdir()
    (tmp_path / "out" / "a.json").symlink_to(sources[1])
    assert "is a link" in fail(capsys, "refine", *sources, "-o", tmp_path / "out")
    assert sources[1].read_text() == "[ ]"


def test_several_inputs_need_a_folder(bags, tmp_path, capsys):
    assert "-o is a folder" in fail(capsys, "refine", *bags, "-o", tmp_path / "out.json")


def test_a_malformed_scheduler_address(bags, tmp_path, capsys):
    flags = "-o", tmp_path / "out", "--scheduler", "tcp://127.0.0.1:1x"
    assert "Cannot reach the Dask scheduler" in fail(capsys, "refine", *bags, *flags)
