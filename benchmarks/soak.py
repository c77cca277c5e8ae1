"""`python -m benchmarks.soak`: frame age under tenfold overload, and memory over 200,000 frames.

It takes about eight minutes, so it is not part of the table.
"""

import statistics
import time
from itertools import count, islice

import psutil

from benchmarks.node_traffic import Route, announce_camera, messages
from ctx_perception.ros.camera import make_header
from ctx_perception.ros.rig import Rig

FRAMES = 200_000
OVERLOAD_SECONDS = 20


def overload(rig: Rig, route: Route) -> None:
    frame = next(messages(300, 1))
    stamps = count(time.time_ns() + 3600 * 10**9, 10**6)

    def restamped(stamp_ns: int) -> bytes:
        stamp = make_header(stamp_ns, "").stamp
        packed = stamp.sec.to_bytes(4, "little") + stamp.nanosec.to_bytes(4, "little")
        return frame[:4] + packed + frame[12:]

    each = statistics.median(route.round_trip_ms(restamped(next(stamps))) for _ in range(50)) / 1e3
    print(f"Overload: a frame of 300 boxes takes {1e3 * each:.1f} ms; offering ten in that time.")
    for _ in range(OVERLOAD_SECONDS // 4):
        sent, start = {}, time.perf_counter()
        route.arrivals.clear()
        while (now := time.perf_counter()) < start + 4:
            if len(sent) < (now - start) * 10 / each:
                sent[stamp_ns := next(stamps)] = now
                route.publisher.publish(restamped(stamp_ns))
            else:
                rig.executor.spin_once(timeout_sec=each / 10)
        ages = [at - sent[stamp] for stamp, at in route.arrivals.items() if stamp in sent]
        print(
            f"  {len(sent)} sent, {len(ages)} answered, age {1e3 * statistics.median(ages):.0f} ms"
        )


def main() -> None:
    with Rig() as rig:
        announce_camera(rig)
        route, frames = Route(rig), messages(20, 1)
        node = rig.start("context_node")
        route.connect(frames)
        for done in range(0, FRAMES, FRAMES // 10):
            for data in islice(frames, FRAMES // 10):
                route.round_trip_ms(data)
            resident = psutil.Process(node.pid).memory_info().rss / 1e6
            print(f"{done + FRAMES // 10:,} frames: {resident:.1f} MB", flush=True)
        overload(rig, route)


if __name__ == "__main__":
    main()
