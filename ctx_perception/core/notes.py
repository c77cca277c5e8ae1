"""What the user should hear about a frame that was refined all the same."""

from enum import Enum
from typing import NamedTuple


class NoteKind(Enum):
    """Each value is the note's text, with fields for its particulars."""

    BOXES_LEFT_OUT = "Left out a box that cannot be used. {reason}"
    TOO_MANY_BOXES = (
        "A frame has over {limit} boxes. The strongest {limit} are refined; the rest keep the "
        "detector's scores, and min_score applies to those."
    )
    NUMERIC_CLASSES = (
        'class_id is a number, and "16" is a dog in one numbering and a bird in another, so those '
        "boxes get no scene context. Set class_ids to coco_index, coco_id or coco_byte, or give "
        "label_file."
    )
    OUTSIDE_NUMBERING = (
        "Some class_id numbers are outside the numbering that class_ids or label_file gives. "
        "Those boxes get no scene context; check that it is the detector's own."
    )
    UNKNOWN_CLASSES = (
        "The model knows none of a frame's classes, so its boxes get no scene context and none is "
        "removed. `ctx-perception train` makes a model for your own classes."
    )
    UNSEEN_CLASS = (
        "{setting} names {name!r}, which the model does not know and the detector has not "
        "reported so far.{hint}"
    )
    BOXES_DO_NOT_FIT = (
        "Boxes do not fit the {width}x{height} image, so its size is not used. The detector may "
        "give them in its network's pixels or as fractions: set image_width and image_height."
    )
    IMAGE_UNUSABLE = "{reason} The frame was refined from its boxes alone."
    UNCALIBRATED = (
        "Depth and poses are not used, since the camera's intrinsics are unknown. Publish a "
        "calibrated camera_info, or give `intrinsics` in the image list."
    )
    OTHER_PIXELS = (
        "Depth and poses are not used: the boxes lie in an image of {boxes}, and the calibration "
        "is for {camera}. Whether the detector stretched, cropped or padded the image is unknown. "
        "Have it publish boxes in the camera's pixels, or give the camera_info of its own input."
    )
    FOREIGN_PIXELS = (
        "Depth and poses are not used: the boxes do not fit the {camera} image, and seem to be in "
        "the network's pixels. Have the detector publish them in the camera's, or give the "
        "camera_info of its own input."
    )
    DEPTH_SHAPE = (
        "Depth is not used: its image is {depth} and the colour image {camera}, so they do not "
        "show the same view. Have the driver register depth to the colour image."
    )
    DEPTH_UNITS = (
        "Depth is not used: its {kind} values should be {unit}, and then all is {distance:g} m "
        "away. Publish 16UC1 in millimetres, or 32FC1 in metres."
    )
    OPINION_DOES_NOT_FIT = (
        "The second opinion is not used: its boxes do not fit the {width}x{height} image. Give the "
        "size of the image that they lie in."
    )
    OPINION_NUMBERS = (
        "The second opinion is not used: its class_id is a number. Set second_class_ids to "
        "coco_index, coco_id or coco_byte, or give second_label_file."
    )
    OPINION_UNMATCHED = (
        "A second opinion is not used: no frame of the last 5 s has a stamp near its own. The "
        "second detector must copy its image's header, and a late one needs `memory`."
    )
    POSE_JUMPED = (
        "The camera's pose jumped while its image did not, so the map was moved with it. A "
        "world_frame that never jumps, such as odom, avoids this."
    )

    def note(self, **particulars: object) -> "Note":
        return Note(self, self.value.format(**particulars))


class Note(NamedTuple):
    kind: NoteKind
    text: str

    def __str__(self) -> str:
        return self.text
