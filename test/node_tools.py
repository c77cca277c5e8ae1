"""Ways to talk to node processes, shared by their tests."""

import itertools

import pytest

pytest.importorskip("rclpy")

from diagnostic_msgs.msg import DiagnosticArray
from lifecycle_msgs.msg import Transition
from lifecycle_msgs.srv import ChangeState, GetState
from rcl_interfaces.srv import ListParameters, SetParameters
from rclpy.parameter import Parameter
from vision_msgs.msg import Detection2DArray

from ctx_perception.core.detections import Detections
from ctx_perception.formats.detection_array import encode_new, read_header

DESK = Detections(
    [[200, 100, 420, 280], [202, 103, 418, 284], [210, 300, 400, 350], [430, 310, 470, 345]],
    [["tv", "laptop"], ["tv"], ["keyboard"], ["cell phone", "mouse", "remote"]],
    [[0.9, 0.05], [0.55], [0.85], [0.35, 0.3, 0.1]],
)
_stamps = itertools.count(10**9, 10**8)
_namespaces = (f"/robot{number}" for number in itertools.count())


def next_stamp():
    return next(_stamps)


class Running:
    """One node's process, by default in a namespace of its own."""

    def __init__(self, rig, executable, *arguments, namespace=None, ready=True, **parameters):
        self.rig, self.namespace = rig, namespace or next(_namespaces)
        self.name = f"{self.namespace}/{executable}"
        self.process = rig.start(
            executable, "-r", f"__ns:={self.namespace}", *arguments, **parameters
        )
        if ready:
            self.wait_until_active()

    def wait_until_active(self):
        self.rig.wait_until_active(self.name)

    def state(self):
        return self.call(GetState, "get_state").current_state.label

    def transition(self, label="", id=0):
        """Ask for a lifecycle transition, and return whether it succeeded."""
        request = Transition(label=label, id=id)
        return self.call(ChangeState, "change_state", transition=request).success

    def topic(self, name):
        return f"{self.namespace}/{name}"

    def says(self, text):
        self.rig.wait(lambda: text in self.process.log, f"the words '{text}'", 30)

    def listen(self, kind, name, **options):
        """Collect a topic's messages, once the node knows that someone does."""
        messages = self.rig.collect(kind, self.topic(name), **options)
        self._settle()
        return messages

    def publisher(self, kind, name, qos=10):
        publisher = self.rig.publisher(kind, self.topic(name), qos)
        self._settle()
        return publisher

    def _settle(self):
        """Discovery keeps its order: a node that answers a new client knows the older endpoints."""
        self.rig.ask(ListParameters, f"{self.name}/list_parameters")

    def client(self, kind, service):
        """An answer that is sent before the node knows its client is lost, so this waits."""
        client = self.rig.node.create_client(kind, f"{self.name}/{service}")
        self.rig.wait(client.service_is_ready, service)
        self._settle()
        return client

    def call(self, kind, service, **fields):
        client = self.client(kind, service)
        future = client.call_async(kind.Request(**fields))
        self.rig.wait(future.done, service)
        self.rig.node.destroy_client(client)
        return future.result()

    def set(self, name, value):
        parameters = [Parameter(name, value=value).to_parameter_msg()]
        return self.call(SetParameters, "set_parameters", parameters=parameters).results[0]

    def status(self, wanted=lambda status: True):
        """Wait for a status on /diagnostics; its values come as a dict, with level and message."""
        arrays = self.rig.collect(DiagnosticArray, "/diagnostics")

        def found():
            for status in (s for array in arrays for s in array.status if s.name == self.name):
                values = {item.key: item.value for item in status.values}
                if wanted(values := values | {"level": status.level, "message": status.message}):
                    return values

        return self.rig.wait(found, "a status", 30)


class Context(Running):
    """A context node, with a publisher of its input and a reader of its output."""

    def __init__(self, rig, *arguments, qos=10, **parameters):
        super().__init__(rig, "context_node", *arguments, **parameters)
        self.answers = self.listen(Detection2DArray, "detections", raw=True)
        self.input = self.publisher(Detection2DArray, "detections_raw", qos)

    def send(self, detections=DESK, stamp_ns=None, frame_id="camera"):
        """Publish a frame and return its answer, serialised."""
        return self.send_bytes(encode_new(detections, stamp_ns or next_stamp(), frame_id))

    def send_bytes(self, data):
        self.input.publish(data)
        return answer_to(self.rig, self.answers, read_header(data)[0])


def answer_to(rig, answers, stamp_ns):
    return rig.wait(
        lambda: next((data for data in answers if read_header(data)[0] == stamp_ns), None),
        "an answer",
        30,
    )
