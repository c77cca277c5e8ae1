"""What the three nodes share: their lifecycle, their inputs and their worker thread."""

import gc
from collections.abc import Callable
from functools import partial
from threading import Thread
from typing import Any

from lifecycle_msgs.srv import ChangeState
from rcl_interfaces.srv import SetParameters, SetParametersAtomically
from rclpy.callback_groups import MutuallyExclusiveCallbackGroup
from rclpy.clock import Clock, ClockType
from rclpy.lifecycle import LifecycleNode, LifecycleState, TransitionCallbackReturn
from rclpy.parameter import Parameter
from rclpy.task import Future

from ctx_perception.core.errors import CtxError
from ctx_perception.ros.diagnostics import RUNNING, Diagnostics, describe
from ctx_perception.ros.parameters import Parameters
from ctx_perception.ros.settings import LifecycleSettings
from ctx_perception.ros.subscription import AdaptiveSubscription
from ctx_perception.ros.worker import Job, Worker

_WATCH_PERIOD_S = 0.25
_UNCONFIGURED = "unconfigured: input is ignored until the node is configured and activated"
_INACTIVE = "inactive: input is ignored until the node is activated"


class FrameNode(LifecycleNode):
    """A lifecycle node that queues its input in callbacks, and works on it in one thread.

    Callbacks only store bytes, so the node sees its whole backlog and can skip to the newest frame.
    It runs on any executor. Transitions and parameter changes may load a model, so they are
    coroutines that wait for a thread, while frames and diagnostics go on in a callback group of
    their own. They share the default group with `watch`, so these three never overlap.

    Attributes:
        worker: Its lock is held around each subscription's `receive` and around `next_job`.
    """

    def __init__(self, name: str, **options: Any) -> None:
        """`options` are those of rclpy's Node."""
        self._given: dict[str, Parameter] | None = None
        super().__init__(name, automatically_declare_parameters_from_overrides=True, **options)
        self._frame_group = MutuallyExclusiveCallbackGroup()
        self.diagnostics = Diagnostics(self, self._frame_group, _UNCONFIGURED)
        self.parameters = Parameters(self, self._given or {})
        self._inputs: list[AdaptiveSubscription] = []
        self.worker = Worker(self.next_job, self.diagnostics.failed)
        self._autostart = self.parameters.declare(LifecycleSettings).autostart
        self._load_error: Exception | None = None
        self._change: Thread | None = None  # the latest transition or parameter change
        steady = Clock(clock_type=ClockType.STEADY_TIME)  # simulated time may stand still
        self._start_timer = self.create_timer(0.001, self._on_first_spin, clock=steady)
        self.create_timer(_WATCH_PERIOD_S, self._watch_if_active, clock=steady)
        for service in self.services:
            if service.srv_type is ChangeState:
                service.callback = partial(self._change_state, service.callback)
            if service.srv_type in (ChangeState, SetParameters, SetParametersAtomically):
                service.callback = self._in_thread(service.callback)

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
        return self.worker.running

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
            self.worker,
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
        self.worker.start()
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
        if self._change:
            self._change.join()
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

    def _in_thread(self, function: Callable) -> Callable:
        """Return a coroutine function that leaves the executor free while `function` runs."""

        async def call(*arguments: Any) -> Any:
            outcome = Future()

            def run() -> None:
                try:
                    outcome.set_result(function(*arguments))
                except Exception as error:
                    outcome.set_exception(error)
                if executor := self.executor:
                    executor.wake()

            self._change = Thread(target=run, daemon=True)
            self._change.start()
            return await outcome

        return call

    async def _on_first_spin(self) -> None:
        self._start_timer.cancel()
        await self._in_thread(self._start)()

    def _start(self) -> None:
        """A failed autostart raises from the executor."""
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

    def _stop(self) -> None:
        """Return once the last frame is finished, so that nothing is published afterwards."""
        for subscription in list(self._inputs):
            self.stop_listening(subscription)
        self.worker.stop()
        self.clear_queues()

    def _release(self) -> None:
        self._stop()
        gc.unfreeze()
        self.unload()
        gc.collect()
