"""A result file with an image list, depth and poses: a level camera slides past a cup."""

import json

import numpy as np
from PIL import Image

CUP_ID, BOWL_ID = 47, 51
CUP_XYZ = 0.0, 1.0, 0.8  # in the world
STEP_M = 0.005
_FOCAL, _WALL_MM = 300.0, 3000


def write_room(folder, frames=12, videos=(1,)):
    """Write raw.json, list.json (with labels) and depth/. Returns the list."""
    (folder / "depth").mkdir(exist_ok=True)
    images, rows = [], []
    for video in videos:
        for number in range(frames):
            x, key = STEP_M * number, len(images) + 1
            left = 160 - _FOCAL * x - 15
            depth = np.full((240, 320), _WALL_MM, np.uint16)
            depth[105:135, round(left) : round(left) + 30] = 1000
            Image.fromarray(depth).save(folder / "depth" / f"{key}.png")
            images.append(
                {
                    "id": key,
                    "file_name": f"{key}.jpg",
                    "width": 320,
                    "height": 240,
                    "video_id": video,
                    "frame_id": number,
                    "depth_file": f"{key}.png",
                    "intrinsics": [_FOCAL, _FOCAL, 160, 120],
                    "pose": [[1, 0, 0, x], [0, 0, 1, 0], [0, -1, 0, 0.8], [0, 0, 0, 1]],
                }
            )
            box = {"image_id": key, "category_id": CUP_ID, "bbox": [left, 105, 30, 30]}
            rows.append(box | {"score": 0.9})
    listing = {
        "images": images,
        "videos": [{"id": video, "fps": 10} for video in videos],
        "annotations": [row | {"track_id": 1} for row in rows],
    }
    (folder / "raw.json").write_text(json.dumps(rows))
    (folder / "list.json").write_text(json.dumps(listing))
    return listing
