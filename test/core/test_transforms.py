"""The transform buffer, against tf2 where Debian's is installed."""

import json
import subprocess

import numpy as np
import pytest

from ctx_perception.core.errors import InputError
from ctx_perception.core.transforms import Transform, TransformBuffer, from_matrix, to_matrix

SECOND = 10**9
TF2 = """
import json, sys, genpy, tf2_py
from geometry_msgs.msg import TransformStamped
transforms, queries = json.load(sys.stdin)
core, answers = tf2_py.BufferCore(), []
for (parent, child, stamp_ns, values), static in transforms:
    message = TransformStamped(child_frame_id=child)
    message.header.frame_id, message.header.stamp = parent, genpy.Time(0, stamp_ns)
    t, q = message.transform.translation, message.transform.rotation
    t.x, t.y, t.z, q.x, q.y, q.z, q.w = values
    (core.set_transform_static if static else core.set_transform)(message, "test")
for target, source, stamp_ns in queries:
    try:
        found = core.lookup_transform_core(target, source, genpy.Time(0, stamp_ns)).transform
        t, q = found.translation, found.rotation
        answers.append([t.x, t.y, t.z, q.x, q.y, q.z, q.w])
    except tf2_py.TransformException:
        answers.append(None)
print(json.dumps(answers))
"""


def random_values(rng):
    turn = rng.normal(size=4)
    return (*rng.normal(size=3).tolist(), *(turn / np.linalg.norm(turn)).tolist())


def sliding(buffer, *seconds, x=None):
    for time in seconds:
        values = time if x is None else x, 0, 0, 0, 0, 0, 1
        buffer.add(Transform("/odom", "base", int(time * SECOND), values))


def x_at(buffer, seconds):
    return buffer.lookup("odom", "/base", int(seconds * SECOND))[0, 3]


def test_random_trees_match_tf2():
    if subprocess.run("/usr/bin/python3 -Ic 'import tf2_py'", shell=True).returncode:
        pytest.skip("python3-tf2 is not installed")
    rng, buffer, transforms = np.random.default_rng(0), TransformBuffer(), []
    for child in range(1, 9):
        parent, static = rng.integers(child) if child < 8 else 9, child % 3 == 0
        stamps = np.arange(10, 40) * SECOND // 10 + rng.integers(0, SECOND // 2, 30)
        for stamp_ns in stamps.tolist():
            transform = Transform(f"f{parent}", f"f{child}", stamp_ns, random_values(rng))
            transforms.append((transform, static))
            buffer.add(transform, static)
    queries = [
        [*(f"f{n}" for n in rng.choice(10, 2, replace=False)), int(rng.integers(1, 5 * SECOND))]
        for _ in range(400)
    ]
    text = json.dumps([transforms, queries])
    answers = json.loads(
        subprocess.check_output(["/usr/bin/python3", "-Ic", TF2], input=text.encode())
    )
    assert 100 < answers.count(None) < 300
    for query, answer in zip(queries, answers, strict=True):
        if answer is None:
            with pytest.raises(InputError):
                buffer.lookup(*query)
        else:
            np.testing.assert_allclose(buffer.lookup(*query), to_matrix(answer), atol=1e-6)


def test_a_matrix_survives_the_trip_through_a_quaternion():
    rng = np.random.default_rng(0)
    for values in [(0, 0, 0, 1, 0, 0, 0), *(random_values(rng) for _ in range(50))]:
        pose = to_matrix(values)
        np.testing.assert_allclose(to_matrix(from_matrix(pose)), pose, atol=1e-12)


def test_history_is_bounded_and_starts_anew_when_time_goes_back():
    buffer = TransformBuffer()
    sliding(buffer, *range(100))
    assert x_at(buffer, 90.5) == 90.5
    with pytest.raises(InputError, match="after the frame"):
        x_at(buffer, 80)
    sliding(buffer, 1, 2, x=7)
    assert x_at(buffer, 1.5) == 7
    with pytest.raises(InputError, match="behind the frames"):
        x_at(buffer, 95)


def test_no_pose_is_made_up_while_the_localiser_is_lost():
    buffer = TransformBuffer()
    sliding(buffer, 1)
    sliding(buffer, 2, 3, x=np.nan)
    sliding(buffer, 4)
    with pytest.raises(InputError, match="gap of 3"):
        x_at(buffer, 2)


def test_a_loop_in_the_tree_ends():
    buffer = TransformBuffer()
    for pair in ("ab", "ba"):
        buffer.add(Transform(*pair, 0, (0, 0, 0, 0, 0, 0, 1)), static=True)
    with pytest.raises(InputError, match="No transform leads"):
        buffer.lookup("odom", "a", 1)
