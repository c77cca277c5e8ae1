"""An input topic: follows its publishers' type and QoS, and speaks up when nothing arrives."""

from collections.abc import Callable
from time import monotonic
from typing import Any

from rclpy.callback_groups import CallbackGroup
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy

from ctx_perception.ros.diagnostics import Diagnostics
from ctx_perception.ros.worker import Worker

try:
    from rclpy.event_handler import SubscriptionEventCallbacks
except ImportError:  # Humble
    from rclpy.qos_event import SubscriptionEventCallbacks

_SILENCE_S = 3.0  # seconds of silence before the first complaint
_REMINDER_S = 30.0  # seconds until it is repeated, unless there is something new to say


class AdaptiveSubscription:
    """Hands each message of a topic, still serialised, to `receive` along with its type.

    Args:
        worker: Its lock is held around `receive`, and it is woken afterwards.
        types: The message types that the topic may have.
        latched: Take a transient-local publisher's last message. Never for frames: it is old.
        required: Complain when nothing arrives.
        patience_s: Complain when it stops for this long, even if it is not required.
        urgent: Says whether a message may let the worker go on. By default each one may.
    """

    def __init__(
        self,
        node: Node,
        diagnostics: Diagnostics,
        group: CallbackGroup,
        worker: Worker,
        name: str,
        types: tuple[type, ...],
        receive: Callable[[bytes, type], None],
        *,
        depth: int = 10,
        latched: bool = False,
        required: bool = True,
        patience_s: float | None = None,
        urgent: Callable[[], bool] = lambda: True,
    ) -> None:
        self.topic: str = node.resolve_topic_name(name)
        self._subscription: Any = None
        self._group, self._worker = group, worker
        self._node, self._diagnostics, self._name, self._receive = node, diagnostics, name, receive
        self._types = {f"{t.__module__.partition('.')[0]}/msg/{t.__name__}": t for t in types}
        self._depth, self._latched, self._required = depth, latched, required
        self._patience_s, self._urgent = patience_s, urgent
        self._type = types[-1 if self.topic.endswith(("/compressed", "/compressedDepth")) else 0]
        self._policy: tuple[Any, ...] = ()
        self._heard = self._ever_heard = self._closed = False
        self._silent_since = self._complain_at = self._remind_at = 0.0
        self._diagnosis = ""
        self._end_silence()

    def watch(self) -> None:
        """Look at the topic's publishers. Call it a few times a second."""
        publishers = self._node.get_publishers_info_by_topic(self._name)
        self._follow([p for p in publishers if p.topic_type in self._types])
        if self._heard:
            self._heard, self._ever_heard = False, True
            if self.topic in self._diagnostics.conditions:
                self._node.get_logger().info(f"Receiving {self.topic}.")
            self._end_silence()
        elif self._is_missed(publishers) and (now := monotonic()) >= self._complain_at:
            self._complain_at = now + _SILENCE_S
            diagnosis = self._diagnose(publishers)
            if diagnosis == self._diagnosis and now < self._remind_at:
                return
            self._diagnosis, self._remind_at = diagnosis, now + _REMINDER_S
            if self._ever_heard:
                state = f"Input on {self.topic} has stopped."
            else:
                state = f"Waiting for {self.topic}."
            self._diagnostics.conditions[self.topic] = state
            silence = f"Nothing has arrived for {now - self._silent_since:.0f} s."
            self._node.get_logger().warning(f"{state} {silence} {diagnosis}")

    def close(self) -> None:
        """`receive` is not called again once this returns."""
        with self._worker.lock:
            self._closed = True
        self._diagnostics.conditions.pop(self.topic, None)
        self._unsubscribe()

    def _is_missed(self, publishers: list[Any]) -> bool:
        """An optional topic is missed if it has stopped, or is published as another type."""
        if self._ever_heard:
            return self._required or self._patience_s is not None
        mistyped = any(publisher.topic_type not in self._types for publisher in publishers)
        return self._required or mistyped

    def _deliver(self, kind: type, data: bytes) -> None:
        self._heard = True
        with self._worker.lock:
            if self._closed:
                return
            try:
                self._receive(data, kind)
            except Exception as error:
                self._diagnostics.failed(self.topic, error)
            if self._urgent():
                self._worker.wake()

    def _end_silence(self) -> None:
        self._diagnostics.conditions.pop(self.topic, None)
        self._silent_since = monotonic()
        self._complain_at = self._remind_at = self._silent_since + (self._patience_s or _SILENCE_S)

    def _unsubscribe(self) -> None:
        if self._subscription is not None:
            self._node.destroy_subscription(self._subscription)
            self._subscription = None

    def _follow(self, publishers: list[Any]) -> None:
        """Subscribe with the strongest QoS that every publisher offers.

        A best-effort subscription would match them all, but loses large images from a reliable
        camera; a reliable one hears nothing from a best-effort camera.
        """
        kinds = [self._types[publisher.topic_type] for publisher in publishers]
        kind = kinds[0] if kinds and self._type not in kinds else self._type
        offers = [p.qos_profile for p, k in zip(publishers, kinds, strict=True) if k is kind]
        lossy = any(offer.reliability == ReliabilityPolicy.BEST_EFFORT for offer in offers)
        durabilities = {offer.durability for offer in offers}
        latched = self._latched and durabilities == {DurabilityPolicy.TRANSIENT_LOCAL}
        if self._policy == (kind, lossy, latched):
            return
        if kind is not self._type and self._subscription is not None:
            # A topic has one type in a process, and the executor may still hold the old
            # subscription. The next call makes the new one.
            self._unsubscribe()
            self._policy = ()
            return
        self._type, self._policy = kind, (kind, lossy, latched)
        qos = QoSProfile(
            depth=self._depth,
            reliability=ReliabilityPolicy.BEST_EFFORT if lossy else ReliabilityPolicy.RELIABLE,
            durability=DurabilityPolicy.TRANSIENT_LOCAL if latched else DurabilityPolicy.VOLATILE,
        )
        self._unsubscribe()
        self._subscription = self._node.create_subscription(
            kind,
            self._name,
            lambda data: self._deliver(kind, data),
            qos,
            callback_group=self._group,
            # The default one warns of a QoS mismatch, which the next `watch` cures.
            event_callbacks=SubscriptionEventCallbacks(use_default_callbacks=False),
            raw=True,
        )
        if lossy:
            self._node.get_logger().info(
                f"{self.topic} has a best-effort publisher, so this node's QoS is now best effort."
            )

    def _diagnose(self, publishers: list[Any]) -> str:
        wanted = " or ".join(self._types)
        if fitting := [p for p in publishers if p.topic_type in self._types]:
            offers = ", ".join(
                f"{p.node_name} ({p.qos_profile.reliability.short_key})" for p in fitting
            )
            found = f"Its publishers, whose QoS this node matches, are idle or unheard: {offers}."
            if "Image" in wanted and "best_effort" in offers:
                found += " Large best-effort images need config/fastdds_shm.xml in the camera."
        elif publishers:
            found = f"It is published as {publishers[0].topic_type}, but must be {wanted}."
            if publishers[0].topic_type == "yolo_msgs/msg/DetectionArray":
                found += " To read that type, source yolo_ros's workspace before this node starts."
        else:
            found = "Nobody publishes it."
        if others := [] if self._ever_heard else self._alternatives():
            return (
                f"{found} Other topics of the type {wanted}: {', '.join(others)}. "
                f"Choose one with `--ros-args -r {self._name}:=TOPIC`."
            )
        if publishers or self._ever_heard:
            return found
        return f"{found} No other topic has the type {wanted}; check ROS_DOMAIN_ID."

    def _alternatives(self) -> list[str]:
        """Return the published topics of a fitting type, but for the package's own results."""
        own = {self.topic, *(publisher.topic_name for publisher in self._node.publishers)}
        return [
            topic
            for topic, types in self._node.get_topic_names_and_types()
            if self._types.keys() & types
            and topic not in own
            and not topic.endswith("/detections/image")
            and self._node.count_publishers(topic)
        ]
