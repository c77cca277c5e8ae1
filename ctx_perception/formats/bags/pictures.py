"""Moved to `images`."""

from ctx_perception.formats.bags.images import camera_topics, choose_image_topic
from ctx_perception.formats.bags.images import image_frames as picture_frames

__all__ = ["camera_topics", "choose_image_topic", "picture_frames"]
