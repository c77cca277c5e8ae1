import pytest

from ctx_perception.core.errors import ModelError
from ctx_perception.runtime import cache
from ctx_perception.runtime.packages import pip_hint, require


def test_retrained_weights_get_an_export_of_their_own(tmp_path):
    (tmp_path / "model.safetensors").write_text("old")
    before = cache.export_dir(str(tmp_path), "backbone")
    assert cache.export_dir(str(tmp_path), "backbone") == before
    (tmp_path / "model.safetensors").write_text("newer")
    assert cache.export_dir(str(tmp_path), "backbone") != before


def test_a_failed_export_gives_its_reason_and_leaves_nothing(tmp_path, monkeypatch):
    (tmp_path / "failing_exporter.py").write_text(
        "import sys; open(sys.argv[2] + '/half.onnx', 'w'); sys.exit('noise\\nThe reason.')"
    )
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("CTX_PERCEPTION_CACHE", str(tmp_path / "cache"))
    with pytest.raises(ModelError, match=r"^The reason\.$"):
        cache.exported("failing_exporter", "a/b", "backbone")
    assert not list((tmp_path / "cache").iterdir())
    monkeypatch.setenv("CTX_PERCEPTION_CACHE", str(tmp_path / "failing_exporter.py" / "cache"))
    with pytest.raises(ModelError, match="Set CTX_PERCEPTION_CACHE"):
        cache.exported("failing_exporter", "a/b", "backbone")


@pytest.mark.parametrize(
    "damage",
    [
        lambda folder: (folder / "net.onnx").write_text("weighty"),
        lambda folder: (folder / "net.onnx").unlink(),
        lambda folder: (folder / "checksums.json").write_text(""),
        lambda folder: (folder / "checksums.json").unlink(),
    ],
)
def test_a_damaged_export_is_reported_and_made_again(tmp_path, monkeypatch, damage):
    (tmp_path / "exporter.py").write_text(
        "import sys; open(sys.argv[2] + '/net.onnx', 'w').write('weights')"
    )
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("CTX_PERCEPTION_CACHE", str(tmp_path / "cache"))
    assert not cache.is_exported("a/b", "backbone")
    damage(folder := cache.exported("exporter", "a/b", "backbone"))
    with pytest.raises(ModelError, match=r"is damaged.*prepare"):
        cache.is_exported("a/b", "backbone")
    ((abandoned := folder.with_name(".partial-killed")) / "drafts").mkdir(parents=True)
    (abandoned / "lock").touch()
    assert (cache.exported("exporter", "a/b", "backbone") / "net.onnx").read_text() == "weights"
    assert cache.is_exported("a/b", "backbone") and not abandoned.exists()


@pytest.mark.parametrize(
    ("numpy", "distro", "pinned"),
    [("1.26.4", "", True), ("2.1.0", "jazzy", True), ("2.1.0", "", False)],
)
def test_pip_hints_keep_the_numpy_that_ros_needs(monkeypatch, numpy, distro, pinned):
    monkeypatch.setattr("importlib.metadata.version", lambda name: numpy)
    monkeypatch.setenv("ROS_DISTRO", distro)
    assert pip_hint("openvino") == 'pip install "openvino"' + ' "numpy<2"' * pinned
    with pytest.raises(ModelError, match="needs no_such_module") as raised:
        require("This", "no_such_module")
    assert ("numpy<2" in str(raised.value)) == pinned
