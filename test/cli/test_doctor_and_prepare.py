import json

import pytest
from tiny_detectors import person_and_skis
from typer.testing import CliRunner

from ctx_perception.cli.app import app
from ctx_perception.core.errors import ModelError
from ctx_perception.jobs import doctor as checks
from ctx_perception.runtime.cache import export_dir


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("CTX_PERCEPTION_CACHE", str(tmp_path / "cache"))


def doctor(*arguments):
    result = CliRunner().invoke(app, ["doctor", "--json", *arguments], catch_exceptions=False)
    return result.exit_code, {finding["subject"]: finding for finding in json.loads(result.stdout)}


def test_a_detector_that_is_not_prepared_is_a_warning_and_nothing_is_fetched(tmp_path):
    status, findings = doctor("--detector", "someone/unfetched")
    assert status == 0 and findings["context model"]["level"] == "ok"
    assert "prepare --detector someone/unfetched" in findings["detector"]["remedy"]
    assert all(found["remedy"] for found in findings.values() if found["level"] == "warning")
    assert not (tmp_path / "cache").exists()


def test_broken_files_are_errors_and_every_check_still_runs(tmp_path):
    (tmp_path / "bad.onnx").write_text("not a model")
    status, findings = doctor("--detector", str(tmp_path / "bad.onnx"), "--model", "absent")
    assert status == 1 and "not a usable ONNX file" in findings["detector"]["detail"]
    assert "There is no model 'absent'" in findings["context model"]["detail"]


def test_a_damaged_cache_is_an_error():
    export_dir("someone/detr", "detector").mkdir(parents=True)
    export_dir("facebook/dinov2-small", "backbone").mkdir()
    status, findings = doctor("--detector", "someone/detr", "--model", "detr_resnet50_image")
    assert status == 1 and "is damaged" in findings["context model"]["detail"]
    assert "is damaged" in findings["detector"]["detail"] or findings["GPU"]["level"] == "ok"


def test_damaged_torchvision_weights_are_an_error(tmp_path, monkeypatch):
    monkeypatch.setattr("torch.hub.get_dir", lambda: str(tmp_path / "hub"))
    (folder := tmp_path / "hub" / "checkpoints").mkdir(parents=True)
    (folder / "ssdlite320_mobilenet_v3_large_coco-a79551df.pth").write_text("half a download")
    status, findings = doctor("--detector", "ssdlite320_mobilenet_v3_large")
    assert status == 1 and "is damaged. Delete it" in findings["detector"]["detail"]


def test_a_ros_built_for_another_python_is_explained(tmp_path, monkeypatch):
    (tmp_path / "rclpy.py").write_text("raise ImportError('No module named _rclpy_pybind11')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.setattr(checks, "installed", lambda module: True)
    status, findings = doctor()
    assert status == 1 and "_rclpy_pybind11" in findings["ROS 2"]["detail"]
    assert "--system-site-packages" in findings["ROS 2"]["remedy"]


def test_the_plain_install_only_warns(monkeypatch):
    monkeypatch.setattr(checks, "installed", lambda module: False)
    status, findings = doctor()
    assert status == 0 and "pip install" in findings["packages"]["remedy"]
    assert "setup.bash" in findings["ROS 2"]["remedy"]


def test_prepare_runs_the_detector_and_its_model(tmp_path):
    def prepare(*arguments):
        return CliRunner().invoke(app, ["prepare", *arguments], catch_exceptions=False).output

    said = prepare("--detector", person_and_skis(tmp_path / "tiny.onnx"))
    assert "tiny.onnx is ready on" in said and "generic is ready" in said
    assert "is ready on" not in prepare("--context-only")
    with pytest.raises(ModelError, match="no model 'absent'"):
        prepare("--context-only", "--model", "absent")
