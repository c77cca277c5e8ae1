"""The context node behind someone else's detector."""

from ctx_perception.ros.launching import description


def generate_launch_description():
    return description("context")
