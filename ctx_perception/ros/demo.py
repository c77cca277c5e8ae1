"""`make demo`: photos, then two clips with depth, through the three nodes on ROS 2."""

import argparse
import sys
from importlib.util import find_spec
from itertools import chain
from pathlib import Path

from ctx_perception.core.errors import CtxError
from ctx_perception.demo import DEMO_FOLDER
from ctx_perception.models.catalog import DEFAULT_DETECTOR


def play(folder: Path, detector: str) -> None:
    from ctx_perception.ros.demo_player import Player
    from ctx_perception.ros.rig import Rig
    from ctx_perception.ros.transport import use_large_segment

    print(f"Starting the nodes. The first run downloads and prepares {detector}.")
    use_large_segment()  # or an image overwrites the pose that was sent before it
    with Rig() as rig:
        player = Player(rig, folder, detector)
        for changes in chain(player.photos(), player.clips()):
            print(changes)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-o", "--output", type=Path, default=DEMO_FOLDER, help="for the images")
    parser.add_argument("--detector", default=DEFAULT_DETECTOR, help="the detector to show")
    arguments = parser.parse_args()
    if not find_spec("rclpy"):
        sys.exit("ROS 2 is not available here. `.venv/bin/ctx-perception demo` runs without it.")
    try:
        play(arguments.output, arguments.detector)
    except CtxError as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        sys.exit(130)
