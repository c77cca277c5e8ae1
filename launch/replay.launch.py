"""A bag through the live nodes, on simulated time."""

from ctx_perception.ros.launching import description


def generate_launch_description():
    return description("replay")
