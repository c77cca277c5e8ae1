"""The demos: a few photos, before and after context."""

from pathlib import Path

DEMO_FOLDER = Path("out/demo")
