"""What the three nodes share: their lifecycle, their inputs and their worker thread."""

import gc
from collections.abc import Callable
from functools import partial
from threading import Condition, Thread
from typing import Any, NamedTuple

from lifecycle_msgs.srv import ChangeState
from rclpy.callback_groups import MutuallyExclusiveCallbackGroup
from rclpy.clock import Clock, ClockType
from rclpy.lifecycle import LifecycleNode, LifecycleState, TransitionCallbackReturn
from rclpy.parameter import Parameter

from ctx_perception.core.errors import CtxError
from ctx_perception.ros.diagnostics import RUNNING, Diagnostics, describe
from ctx_perception.ros.parameters import Parameters
from ctx_perception.ros.settings import LifecycleSettings
from ctx_perception.ros.subscription import AdaptiveSubscription

_WATCH_PERIOD_S = 0.25
_UNCONFIGURED = "unconfigured: input is ignored until the node is configured and activated"
_INACTIVE = "inactive: input is ignored until the node is activated"


class Job(NamedTuple):
    """The work on one frame, and the topic to name if it fails."""

    topic: str
    run: Callable[[], None]


class FrameNode(LifecycleNode):
    """A lifecycle node that queues its input in callbacks, and works on it in one thread.

    Callbacks only store bytes, so the node sees its whole backlog and can skip to the newest frame.
    It runs on any executor. On a multi-threaded one, frames and diagnostics go on while a model
    loads: they have their own callback group. Transitions, parameter changes and `watch` share the
    default group, so they never overlap.

    Attributes:
        queue_lock: Held around each subscription's `receive` and around `next_job`.
    """

    def __init__(self, name: str, **options: Any) -> None:
        """`options` are those of rclpy's Node."""
        self._given: dict[str, Parameter] | None = None
        super().__init__(name, automatically_declare_parameters_from_overrides=True, **options)
        self.queue_lock = Condition()
        self._frame_group = MutuallyExclusiveCallbackGroup()
        self.diagnostics = Diagnostics(self, self._frame_group, _UNCONFIGURED)
        self.parameters = Parameters(self, self._given or {})
        self._inputs: list[AdaptiveSubscription] = []
        self._worker: Thread | None = None
        self._autostart = self.parameters.declare(LifecycleSettings).autostart
        self._load_error: Exception | None = None
        steady = Clock(clock_type=ClockType.STEADY_TIME)  # simulated time may stand still
        self._start_timer = self.create_timer(0.001, self._start, clock=steady)
        self.create_timer(_WATCH_PERIOD_S, self._watch_if_active, clock=steady)
        for service in self.services:
            if service.srv_type is ChangeState:
                service.callback = partial(self._change_state, service.callback)

    def load(self) -> None:
        """On configure: do the slow part of starting."""

    def unload(self) -> None:
        """On cleanup: free what `load` took."""

    def subscribe(self) -> None:
        """On activate: `listen` to the inputs."""
        raise NotImplementedError

    def clear_queues(self) -> None:
        """On deactivate: forget the input that was not worked on."""
        raise NotImplementedError

    def next_job(self) -> Job | float:
        """Take a frame from the queues, or return the seconds until one may be due by itself."""
        raise NotImplementedError

    def watch(self) -> None:
        """Runs a few times a second while the node is active."""
        for subscription in self._inputs:
            subscription.watch()

    @property
    def is_active(self) -> bool:
        return self._worker is not None

    def listen(
        self,
        name: str,
        types: tuple[type, ...],
        receive: Callable[[bytes, type], None],
        **options: Any,
    ) -> AdaptiveSubscription:
        """Subscribe until the node is deactivated. `receive` must be quick."""
        subscription = AdaptiveSubscription(
            self,
            self.diagnostics,
            self._frame_group,
            self.queue_lock,
            name,
            types,
            receive,
            **options,
        )
        self._inputs.append(subscription)
        subscription.watch()
        return subscription

    def stop_listening(self, subscription: AdaptiveSubscription) -> None:
        self._inputs.remove(subscription)
        subscription.close()

    def on_configure(self, state: LifecycleState) -> TransitionCallbackReturn:
        self.diagnostics.state = "loading"
        try:
            self.load()
        except Exception as error:
            self._load_error = error
            if not self._autostart:  # otherwise `_start` raises it
                self.get_logger().error(f"Cannot configure. {describe(error)}")
            self.on_cleanup(state)
            return TransitionCallbackReturn.FAILURE
        gc.freeze()  # or a full collection, now and then, would stall a frame for 10 ms or more
        self._report(_INACTIVE)
        return TransitionCallbackReturn.SUCCESS

    def on_activate(self, state: LifecycleState) -> TransitionCallbackReturn:
        self.subscribe()
        self._worker = Thread(target=self._work, daemon=True)
        self._worker.start()
        self.diagnostics.state = RUNNING
        self.get_logger().info("The node is active.")
        return TransitionCallbackReturn.SUCCESS

    def on_deactivate(self, state: LifecycleState) -> TransitionCallbackReturn:
        self._stop()
        self._report(_INACTIVE)
        return TransitionCallbackReturn.SUCCESS

    def on_cleanup(self, state: LifecycleState) -> TransitionCallbackReturn:
        self._release()
        self._report(_UNCONFIGURED)
        return TransitionCallbackReturn.SUCCESS

    def on_error(self, state: LifecycleState) -> TransitionCallbackReturn:
        self.get_logger().error(f"A transition from the state {state.label} failed.")
        return self.on_cleanup(state)

    def on_shutdown(self, state: LifecycleState) -> TransitionCallbackReturn:
        self._release()
        self._report("finalized")
        return TransitionCallbackReturn.SUCCESS

    def destroy_node(self) -> None:
        self._stop()
        super().destroy_node()

    def declare_parameters(self, namespace: str, parameters: list, *args: Any, **kw: Any) -> list:
        """Keep the values given at start-up, which Node's constructor offers here first.

        `Parameters` declares them later, with their descriptors, and reports misspelt names.
        """
        if self._given is None:
            self._given = {name: Parameter(name, value=value) for name, value, _ in parameters}
            return []
        return super().declare_parameters(namespace, parameters, *args, **kw)

    def _start(self) -> None:
        """Runs once, when the node is first spun. A failed autostart raises from the executor."""
        self._start_timer.cancel()
        for complaint in self.parameters.unknown():
            self.diagnostics.warn(complaint)
        if not self._autostart:
            self._report(self.diagnostics.state)
        elif self.diagnostics.state == _UNCONFIGURED:
            started = all(
                trigger() == TransitionCallbackReturn.SUCCESS
                for trigger in (self.trigger_configure, self.trigger_activate)
            )
            if not started:
                raise self._load_error or CtxError("The node could not be activated.")
        self._autostart = False

    def _change_state(self, change: Callable, request: Any, response: Any) -> Any:
        """Refuse a transition that the state does not allow; rclpy would raise and never answer."""
        try:
            return change(request, response)
        except RuntimeError:
            name = request.transition.label or request.transition.id
            self.get_logger().warning(
                f"Refused the transition {name}: the node is {self.diagnostics.state}. Under a "
                "lifecycle manager, set autostart to false."
            )
            response.success = False
            return response

    def _report(self, state: str) -> None:
        self.diagnostics.state = state
        if not (self._autostart and self._start_timer.is_canceled()):
            self.get_logger().info(f"The node is {state}.")

    def _watch_if_active(self) -> None:
        if self.is_active:
            self.watch()

    def _work(self) -> None:
        while job := self._wait_for_job():
            try:
                job.run()
            except Exception as error:  # a bad frame, or a GPU out of memory
                self.diagnostics.failed(job.topic, error)

    def _wait_for_job(self) -> Job | None:
        with self.queue_lock:
            while self.is_active:
                if isinstance(job := self.next_job(), Job):
                    return job
                self.queue_lock.wait(min(job, 1.0))
        return None

    def _stop(self) -> None:
        """Return once the last frame is finished, so that nothing is published afterwards."""
        for subscription in list(self._inputs):
            self.stop_listening(subscription)
        with self.queue_lock:
            worker, self._worker = self._worker, None
            self.queue_lock.notify()
        if worker:
            worker.join()
            self.clear_queues()

    def _release(self) -> None:
        self._stop()
        gc.unfreeze()
        self.unload()
        gc.collect()
