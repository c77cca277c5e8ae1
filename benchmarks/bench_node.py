"""The context node from outside, beside a typed rclpy relay that does nothing."""

import sys
import time
from itertools import islice

import numpy as np
import psutil

from benchmarks.node_traffic import Route, announce_camera, messages
from benchmarks.timing import Row
from ctx_perception.ros.rig import Rig

RELAY = """
import rclpy
from vision_msgs.msg import Detection2DArray
rclpy.init()
node = rclpy.create_node("relay")
publisher = node.create_publisher(Detection2DArray, "relay/out", 10)
node.create_subscription(Detection2DArray, "relay/in", publisher.publish, 10)
rclpy.spin(node)
"""
WARM_UP = 20
IDLE_SECONDS = 5
CASES = [  # boxes, hypotheses, frames, target
    (20, 1, 500, "1.3 times the relay's time"),
    (100, 5, 300, "0.3 of the relay's time"),
    (300, 5, 60, "about linear in the boxes"),
    (1000, 5, 30, "about linear in the boxes"),
]


def measure() -> list[Row]:
    rows, resident = [], {}
    with Rig() as rig:
        announce_camera(rig)
        ours, relay = Route(rig), Route(rig, "relay/in", "relay/out")
        start = time.perf_counter()
        process = psutil.Process(rig.start("context_node").pid)
        ours.connect(messages(20, 1))
        first_answer = min(ours.arrivals.values()) - start
        rig.spawn([sys.executable, "-c", RELAY])
        relay.connect(messages(20, 1))

        for boxes, hypotheses, count, target in CASES:
            frames = list(islice(messages(boxes, hypotheses), WARM_UP + count))
            times = [(ours.round_trip_ms(data), relay.round_trip_ms(data)) for data in frames]
            median, p99 = np.percentile(times[WARM_UP:], [50, 99], axis=0)
            what = f"Context node round trip, {boxes} boxes x {hypotheses}"
            note = f"p99 {p99[0]:.2f} ms; target: {target}"
            rows.append(Row(what, median[0], median[1], "typed rclpy relay", note=note))
            resident[boxes] = process.memory_info().rss / 1e6

        before = sum(process.cpu_times()[:2])
        rig.idle(IDLE_SECONDS)
        idle = 100 * (sum(process.cpu_times()[:2]) - before) / IDLE_SECONDS
    return [
        *rows,
        Row("Context node, start to first answer", first_answer, unit="s", note="target: 2 s"),
        Row("Context node, size after 100 x 5", resident[100], unit="MB", note="target: 150 MB"),
        Row("Context node, size after 1000 x 5", resident[1000], unit="MB"),
        Row("Context node, idle", idle, unit="% of a core"),
    ]
