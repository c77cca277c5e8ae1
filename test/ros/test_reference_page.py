"""docs/reference.md and config/params.yaml say what the settings declare."""

import re
from pathlib import Path
from xml.etree import ElementTree

import pytest
import yaml

import ctx_perception
from ctx_perception.detectors.settings import DetectorSettings
from ctx_perception.refiner.settings import RefinerSettings
from ctx_perception.ros.launch_plan import arguments
from ctx_perception.ros.settings import (
    ContextNodeSettings,
    DetectorNodeSettings,
    LifecycleSettings,
    OverlayNodeSettings,
)

ROOT = Path(__file__).parents[2]
SPECS = {
    "detector_node": DetectorSettings.specs() | DetectorNodeSettings.specs(),
    "context_node": RefinerSettings.specs() | ContextNodeSettings.specs(),
    "overlay_node": OverlayNodeSettings.specs(),
}
SPECS = {node: specs | LifecycleSettings.specs() for node, specs in SPECS.items()}


def as_yaml(value):
    if value is None:
        return "null"
    if isinstance(value, tuple):
        return f"[{', '.join(value)}]"
    return str(value).lower() if isinstance(value, bool) else str(value) or '""'


def row(name, spec):
    values = "{:g} to {:g}".format(*spec.limits) if spec.limits else ""
    values = values or ", ".join(f"`{choice}`" for choice in spec.choices)
    default = "unset" if spec.default is None else f"`{as_yaml(spec.default)}`"
    return f"| `{name}` | {default} | {values} | {spec.description} |"


@pytest.mark.parametrize("node", SPECS)
def test_the_reference_lists_exactly_the_declared_parameters(node):
    page = (ROOT / "docs" / "reference.md").read_text(encoding="utf-8")
    section = page.partition(f"\n## {node}\n")[2].partition("\n## ")[0]
    table = section.partition("| Parameter |")[2].partition("\n\n")[0].splitlines()[2:]
    wanted = [row(name, spec) for name, spec in SPECS[node].items()]
    assert table == wanted, "\n".join(wanted)


@pytest.mark.parametrize("node", SPECS)
def test_the_parameter_file_holds_every_default(node):
    text = (ROOT / "config" / "params.yaml").read_text(encoding="utf-8")
    given = yaml.safe_load(re.sub(r"# (\w+: \S+)$", r"\1", text, flags=re.M))
    given = given[f"/**/{node}"]["ros__parameters"]
    defaults = {name: yaml.safe_load(as_yaml(spec.default)) for name, spec in SPECS[node].items()}
    # A parameter with no default is commented out, beside an example.
    examples = {name: given[name] for name, default in defaults.items() if default is None}
    assert given == defaults | examples
    assert all(f"# {name}:" in text for name in examples)


def test_the_reference_lists_every_launch_argument():
    names = [argument.name for argument in arguments("replay")]
    page = (ROOT / "docs" / "reference.md").read_text(encoding="utf-8")
    section = page.partition("\n## Launch files\n")[2].partition("\n## ")[0]
    assert "bag" in names and [name for name in names if f"`{name}`" not in section] == []


def test_the_manifest_has_the_packages_version():
    assert ElementTree.parse(ROOT / "package.xml").findtext("version") == ctx_perception.__version__
