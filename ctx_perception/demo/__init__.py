"""The demos: a few photos, before and after context, and two clips with depth."""

from pathlib import Path

DEMO_FOLDER = Path("out/demo")
