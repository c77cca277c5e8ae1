"""The nodes' own settings, beside those of the refiner and the detector."""

from dataclasses import dataclass

from ctx_perception.core.camera import MATRICES
from ctx_perception.core.settings import Settings, setting
from ctx_perception.core.spatial_inputs import DEFAULT_WORLD_FRAME


@dataclass(frozen=True)
class LifecycleSettings(Settings):
    autostart: bool = setting(
        True, "Configure and activate at start-up. Set it to false under a lifecycle manager."
    )


@dataclass(frozen=True)
class ContextNodeSettings(Settings):
    image_width: int = setting(
        0, "Width of the image that the boxes lie in. 0 takes it from camera_info.", (0, 100_000)
    )
    image_height: int = setting(
        0, "Height of that image. 0 takes it from camera_info.", (0, 100_000)
    )
    max_lag: float = setting(
        0.1, "Seconds that a frame may queue before it is skipped for a newer one.", (0, 60)
    )
    image_wait: float = setting(
        0.05, "Seconds that a model with image context waits for a frame's image.", (0, 10)
    )
    world_frame: str = setting(
        DEFAULT_WORLD_FRAME, "The fixed frame of poses and the map, with z up. Empty uses no poses."
    )
    sync_wait: float = setting(
        0.15, "Most seconds that a frame waits for a depth image or pose that is due.", (0, 10)
    )
    camera_matrix: str = setting(
        "auto",
        "K for boxes in raw images, P for rectified ones. auto takes P if the image topic, or else"
        " the depth topic, has rect in its name.",
        choices=MATRICES,
    )
    second_image_width: int = setting(
        0, "Width of the image that the second opinion's boxes lie in, if it differs.", (0, 100_000)
    )
    second_image_height: int = setting(0, "Height of that image.", (0, 100_000))


@dataclass(frozen=True)
class DetectorNodeSettings(Settings):
    cameras: tuple[str, ...] = setting(
        (), "For each NAME, read NAME/image and publish NAME/detections_raw. Set at start-up."
    )
    paused: bool = setting(False, "Ignore images, and keep the detector loaded.")
    max_rate: float = setting(
        0.0, "Most frames a second to take from each camera. 0 sets no cap.", (0, 1000)
    )


@dataclass(frozen=True)
class OverlayNodeSettings(Settings):
    marker_distance: float = setting(
        1.0, "Metres in front of the camera at which the markers stand.", (0.01, 1000)
    )
