"""How the node and the player start and stop. Slow imports come after the signals are set up."""

import logging
import os
import signal
import sys
import threading
import time
import traceback
from importlib import import_module
from typing import Any, NoReturn

from sparse4d_ros.errors import InputError
from sparse4d_ros.runtimes.threads import share_the_cpus

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)
TIDY_UP_S = 1.5
log = logging.getLogger("sparse4d_ros")


def node() -> NoReturn:
    share_the_cpus()
    _run("sparse4d", "sparse4d_ros.ros.node.node")


def player() -> NoReturn:
    _run("sparse4d_player", "sparse4d_ros.ros.player.player")


def _run(name: str, module: str) -> NoReturn:
    stopping = threading.Event()
    _stop_on_signals(stopping)
    status, ros_node = 0, None
    try:
        ros_node = _create_node(name)
        log.setLevel(logging.INFO)
        log.addHandler(_RosLog(ros_node))
        import_module(module).main(ros_node)
    except BaseException as error:
        # An interrupted library may raise anything, so after a signal nothing is a failure.
        if not stopping.is_set():
            status = 1
            log.error(_describe(error))
    stopping.set()
    if ros_node:
        ros_node.destroy_node()
        ros_node.context.try_shutdown()
    os._exit(status)  # an ordinary exit would wait for the libraries' threads


def _create_node(name: str) -> Any:
    import rclpy
    from rclpy.signals import SignalHandlerOptions

    try:
        rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
    except RuntimeError as error:
        raise InputError(f"ROS cannot use the arguments or the params_file: {error}") from None
    return rclpy.create_node(name)


def _describe(error: BaseException) -> str:
    if isinstance(error, ModuleNotFoundError):
        return (
            f"{sys.executable} cannot import {error.name}. Activate the virtual environment "
            "that sparse4d_ros was installed in with pip (docs/install.md)"
        )
    return str(error) if isinstance(error, InputError | OSError) else traceback.format_exc()


def _stop_on_signals(stopping: threading.Event) -> None:
    """Unwind the main thread once, and end the process anyway if it is stuck in a library."""

    def unwind(*_: object) -> None:
        if not stopping.is_set():
            stopping.set()
            raise KeyboardInterrupt

    def end_anyway() -> None:
        while os.read(signalled, 1)[0] not in STOP_SIGNALS:
            pass
        time.sleep(TIDY_UP_S)
        os._exit(0)

    signalled, wakeup = os.pipe()
    os.set_blocking(wakeup, False)
    signal.set_wakeup_fd(wakeup)
    threading.Thread(target=end_anyway, daemon=True).start()
    for number in STOP_SIGNALS:
        signal.signal(number, unwind)


class _RosLog(logging.Handler):
    """Sends the library's messages to ROS's console and to /rosout."""

    def __init__(self, ros_node: Any) -> None:
        super().__init__()
        self._logger = ros_node.get_logger()

    def emit(self, record: logging.LogRecord) -> None:
        # rclpy wants one severity for each line of code that logs.
        if record.levelno >= logging.ERROR:
            self._logger.error(record.getMessage())
        elif record.levelno >= logging.WARNING:
            self._logger.warning(record.getMessage())
        else:
            self._logger.info(record.getMessage())
