"""Runs the node until a signal comes, and brakes before it exits."""

import logging
import signal
import threading
import time

import rclpy
from rclpy.executors import SingleThreadedExecutor
from rclpy.signals import SignalHandlerOptions

from delaybench.adapters.ros2.node import PolicyNode
from delaybench.control.clock import PAUSE_S
from delaybench.errors import DelaybenchError

_SIGNALS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]
_POLL_S = 0.05
_LONGEST_EXIT_S = 30.0


def run(arguments: list[str]) -> None:
    try:
        rclpy.init(args=arguments, signal_handler_options=SignalHandlerOptions.NO)  # its own would cut off the brake
    except RuntimeError as error:
        cause = " ".join(str(error).split())
        mend = (
            "Give each number of that list a decimal point." if "same type" in cause else "Check them and their file."
        )
        raise DelaybenchError(f"ROS cannot read the arguments: {cause}. {mend}") from None
    try:
        node = PolicyNode()
        try:
            _serve(node)
        finally:
            node.pilot.close()
            node.destroy_node()
    finally:
        rclpy.shutdown()


def _serve(node: PolicyNode) -> None:
    signals: list[int] = []
    for number in _SIGNALS:
        signal.signal(number, lambda number, _: signals.append(number))
    logging.getLogger("delaybench").addHandler(_ToRos(node))
    executor = SingleThreadedExecutor()
    executor.add_node(node)
    done = threading.Event()
    ticker = threading.Thread(target=_tick, args=(node, done), name="delaybench steps", daemon=True)
    ticker.start()
    try:
        while not signals and ticker.is_alive():
            executor.spin_once(_POLL_S)
    finally:
        node.exiting = True
        node.pilot.stop("the node is exiting")
        deadline_s = time.monotonic() + _LONGEST_EXIT_S
        while node.pilot.moves and ticker.is_alive() and time.monotonic() < deadline_s:
            executor.spin_once(_POLL_S)
        done.set()
        node.due.set()
        ticker.join(PAUSE_S)  # one that still waits for a first chunk is left behind
        node.flush()
    if node.pilot.moves or not signals:
        raise DelaybenchError("The control loop failed, so the last command may not be one that rests. Check the arm.")


def _tick(node: PolicyNode, done: threading.Event) -> None:
    """At the exit, a paused clock is not waited for. To the runtime that is a pause, after which it rests at once."""
    patience_s = 1.1 * max(PAUSE_S, 4 * node.settings.period_s)
    while not done.is_set():
        if node.due.wait(patience_s) or node.exiting:
            node.due.clear()
            node.pilot.tick()


class _ToRos(logging.Handler):
    def __init__(self, node: PolicyNode) -> None:
        super().__init__(logging.WARNING)
        self._logger = node.get_logger()

    def emit(self, record: logging.LogRecord) -> None:
        self._logger.warning(record.getMessage())
