"""The demo without ROS."""

import logging
from collections.abc import Iterator
from pathlib import Path

from ctx_perception.core.frames import Frame
from ctx_perception.demo.clips import PERIOD_NS, WORLD
from ctx_perception.demo.showcase import Showcase
from ctx_perception.detectors.loading import load_detector
from ctx_perception.detectors.settings import DetectorSettings
from ctx_perception.models.catalog import DEFAULT_DETECTOR, model_for
from ctx_perception.refiner.refiner import Refiner

log = logging.getLogger(__name__)


def run_demo(folder: Path, detector_name: str = DEFAULT_DETECTOR) -> Iterator[str]:
    """Detect, refine and draw each photo, and then each clip. Yield what changed in each."""
    showcase = Showcase(folder, detector_name)
    log.info("Loading %s. The first run downloads and prepares it.", detector_name)
    detector = load_detector(DetectorSettings(detector=detector_name))
    refiner = Refiner(model=model_for(detector_name))
    for name, rgb in showcase.photos.items():
        height, width = rgb.shape[:2]
        refinement = refiner.refine(detector.detect(rgb), (width, height))
        yield showcase.show(name, refinement.graph)
    for clip in showcase.clips:
        refiner.reset()
        graphs = []
        for number, shot in enumerate(clip.shots, 1):
            frame = Frame(
                number,
                detector.detect(shot.rgb),
                shot.intrinsics.size_wh,
                number * PERIOD_NS,
                intrinsics=shot.intrinsics,
                pose=shot.pose,
                world=WORLD,
                depth=shot.depth,
            )
            graphs.append(refiner.refine_frame(frame).graph)
        yield showcase.show_clip(clip, graphs, refiner.object_map())
