"""Builds with pip and, as an ament_python package, with colcon."""

from glob import glob
from pathlib import Path
from xml.etree import ElementTree

from setuptools import find_packages, setup

NAME = "ctx_perception"
MANIFEST = ElementTree.parse(Path(__file__).with_name("package.xml"))

# The bounds are loose, since a robot's own NumPy, OpenCV and torch have to satisfy them. rosbags
# has an upper one because the bag reader uses its storage classes, and transformers because the
# DETR export calls its layers.
PLAIN = [
    "backports.zstd; python_version < '3.14'",
    "lz4",
    "msgspec",
    "numpy>=1.21",
    "onnxruntime>=1.18",
    "pillow>=10.0.1",
    "rich",
    "rosbags>=0.11.9,<0.12",
    "ruamel.yaml",
    "typer",
]
IMAGES = ["opencv-python-headless"]
TORCH = ["torch>=2.6", "onnx", "onnxscript"]
X86 = "platform_machine == 'x86_64' or platform_machine == 'AMD64'"
OPENVINO = f"openvino; {X86}"
DETECT = [*IMAGES, *TORCH, OPENVINO, "timm", "torchvision", "transformers>=5.1,<6"]
EVALUATE = [*IMAGES, "jinja2", "matplotlib>=3.7"]
EXTRAS = {
    "images": IMAGES,
    "detect": DETECT,
    "int8": [*IMAGES, OPENVINO, f"nncf>=3.4; {X86}", "scikit-image"],
    "demo": [*DETECT, "scikit-image"],
    "evaluate": EVALUATE,
    "train": [*EVALUATE, *TORCH, "faster-coco-eval", "scipy"],
    "fleet": ["dask[distributed]"],
}
EXTRAS["all"] = sorted(set().union(*EXTRAS.values()))
EXTRAS["dev"] = [
    *EXTRAS["all"],
    "hypothesis",
    "import-linter",
    "mypy",
    "psutil",
    "pycocotools",
    "pytest",
    "pyyaml",
    "ruff",
]

setup(
    name=NAME,
    version=MANIFEST.findtext("version"),
    description=MANIFEST.findtext("description"),
    license=MANIFEST.findtext("license"),
    python_requires=">=3.10",
    packages=find_packages(include=[NAME, f"{NAME}.*"]),
    package_data={NAME: ["py.typed", "models/bundled/*", "*/templates/*", "ros/*.xml"]},
    data_files=[
        ("share/ament_index/resource_index/packages", [f"resource/{NAME}"]),
        (f"share/{NAME}", ["package.xml"]),
        (f"share/{NAME}/launch", glob("launch/*.launch.py")),
        (f"share/{NAME}/config", glob("config/*")),
    ],
    install_requires=PLAIN,
    extras_require=EXTRAS,
    entry_points={
        "console_scripts": [
            f"ctx-perception = {NAME}.cli.app:main",
            f"context_node = {NAME}.ros.main:context_node",
            f"detector_node = {NAME}.ros.main:detector_node",
            f"overlay_node = {NAME}.ros.main:overlay_node",
        ]
    },
    zip_safe=False,
)
