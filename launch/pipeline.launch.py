"""A camera's images through the detector, context and overlay nodes."""

from ctx_perception.ros.launching import description


def generate_launch_description():
    return description("pipeline")
