import errno
import os
import subprocess
import sys

import pytest

from ctx_perception.core.errors import InputError
from ctx_perception.formats.output import atomic_output, protect_inputs


def test_an_interrupted_write_leaves_the_old_file_and_nothing_else(tmp_path):
    (path := tmp_path / "out.json").write_text("old")
    with pytest.raises(KeyboardInterrupt), atomic_output(path) as draft:
        draft.write_text("half")
        raise KeyboardInterrupt
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("out.json", "old")]


def test_a_folder_with_content_is_replaced_only_on_request(tmp_path):
    (folder := tmp_path / "out").mkdir()
    (folder / "old").touch()
    with pytest.raises(InputError, match="not empty"), atomic_output(folder):
        pass
    with atomic_output(folder, replace_bag=True) as draft:
        draft.mkdir()
        (draft / "new").touch()
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["new", "out"]


def test_a_link_is_written_through_and_a_pipe_is_not_replaced(tmp_path):
    (tmp_path / "link").symlink_to(tmp_path / "new" / "real")
    with atomic_output(tmp_path / "link") as draft:
        draft.write_text("text")
    assert (tmp_path / "new" / "real").read_text() == "text"
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(InputError, match="not a regular file"), atomic_output(tmp_path / "pipe"):
        pass


def test_an_output_may_not_replace_an_input(tmp_path):
    protect_inputs(tmp_path / "b", tmp_path / "a", None)
    for output in (tmp_path / "x" / ".." / "a", tmp_path):
        with pytest.raises(InputError, match="would replace the input"):
            protect_inputs(output, tmp_path / "a")


def test_the_next_write_removes_a_killed_runs_draft_but_not_a_live_one(tmp_path):
    killed = (
        "import os, sys; from ctx_perception.formats.output import atomic_output\n"
        "with atomic_output(sys.argv[1]) as draft: draft.touch(); os.kill(os.getpid(), 9)"
    )
    with atomic_output(tmp_path / "live") as live:
        live.touch()
        subprocess.run([sys.executable, "-c", killed, tmp_path / "killed"], check=False)
        assert len(list(tmp_path.glob(".partial-*"))) == 2
        with atomic_output(tmp_path / "next") as draft:
            draft.touch()
    assert sorted(path.name for path in tmp_path.iterdir()) == ["live", "next"]


def test_a_full_disk_names_the_output(tmp_path):
    with (
        pytest.raises(InputError, match=r"out\.json: No space"),
        atomic_output(tmp_path / "out.json"),
    ):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", ["run.db3", "run.MCAP", "run.bag", "run.db3.zstd"])
def test_no_kind_of_output_replaces_a_recording(tmp_path, name):
    (tmp_path / name).write_text("precious")
    (tmp_path / "model.onnx").symlink_to(name)
    for output in (name, "model.onnx"):
        with pytest.raises(InputError, match="is a recording"), atomic_output(tmp_path / output):
            pass
