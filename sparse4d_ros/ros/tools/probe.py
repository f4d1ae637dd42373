"""Runs the launch file in a DDS domain of its own, and listens to it as any other node would."""

import json
import os
import signal
import subprocess
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import rclpy
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus
from rclpy.executors import SingleThreadedExecutor
from rclpy.signals import SignalHandlerOptions

from sparse4d_ros.errors import InputError
from sparse4d_ros.msg import TrackArray
from sparse4d_ros.ros.environment import dds_profile, localhost_only

LAUNCH = ("ros2", "launch", "sparse4d_ros", "perception.launch.py")
DOMAINS = range(60, 100)  # far from the low numbers that people choose
PATIENCE_S = 120.0
_turns = count(os.getpid() * 7)


class Probe:
    """A context manager. It confines this process's DDS to localhost from then on."""

    def __init__(self, namespace: str = "", raw: bool = False) -> None:
        os.environ.update(localhost_only(os.environ))
        os.environ.update(dds_profile(os.environ))
        domain = DOMAINS[next(_turns) % len(DOMAINS)]
        self.environment = os.environ | {"ROS_DOMAIN_ID": str(domain)}
        self._context = rclpy.Context()
        no_handlers = SignalHandlerOptions.NO
        rclpy.init(
            args=[], context=self._context, domain_id=domain, signal_handler_options=no_handlers
        )
        self.node = rclpy.create_node("probe", namespace=namespace, context=self._context)
        self._executor = SingleThreadedExecutor(context=self._context)
        self._executor.add_node(self.node)
        self._folder = TemporaryDirectory()
        self._log = Path(self._folder.name) / "launch.log"
        self.process: subprocess.Popen[bytes] | None = None
        self.statuses: dict[str, DiagnosticStatus] = {}  # the latest, by subject
        self.node.create_subscription(DiagnosticArray, "/diagnostics", self._on_diagnostics, 10)
        self.tracks = self.listen(TrackArray, "sparse4d/tracks", raw)

    def write(self, name: str, settings: Any) -> Path:
        """A settings file that lasts as long as the probe. JSON is YAML too."""
        path = self._log.with_name(name)
        path.write_text(json.dumps(settings))
        return path

    def launch(self, arguments: Mapping[str, Any]) -> None:
        words = [f"{name}:={value}" for name, value in arguments.items() if value is not None]
        if signal.getsignal(signal.SIGINT) == signal.SIG_IGN:  # as in a script's background job
            signal.signal(signal.SIGINT, signal.default_int_handler)  # or launch would ignore ours
        with self._log.open("wb") as log:
            self.process = subprocess.Popen(
                [*LAUNCH, *words],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env=self.environment,
            )

    @property
    def log(self) -> str:
        return self._log.read_text(errors="replace")

    def listen(self, kind: type, topic: str, raw: bool = False) -> list[Any]:
        """A list that grows while `wait` runs. With `raw`, of bytes that are yet to be decoded."""
        heard: list[Any] = []
        self.node.create_subscription(kind, topic, heard.append, 100, raw=raw)
        return heard

    def wait(self, is_done: Callable[[], Any], timeout_s: float = PATIENCE_S) -> None:
        """An error, with the launch's output, if it ends or time runs out first."""
        deadline_s, has_ended = time.monotonic() + timeout_s, False
        while not is_done():
            if time.monotonic() > deadline_s:
                raise InputError(f"the node {'ended' if has_ended else 'is silent'}:\n{self.log}")
            if not has_ended and self.process and self.process.poll() is not None:
                deadline_s, has_ended = time.monotonic() + 2, True  # its last messages may be due
            self._executor.spin_once(timeout_sec=0.02)

    def spin_until(self, until_s: float) -> None:
        while (left_s := until_s - time.monotonic()) > 0:
            self._executor.spin_once(timeout_sec=left_s)

    def __enter__(self) -> "Probe":
        return self

    def __exit__(self, *_: object) -> None:
        if self.process and self.process.poll() is None:
            self.process.send_signal(signal.SIGINT)
            with suppress(subprocess.TimeoutExpired):
                self.process.wait(10)
            self.process.kill()
            self.process.wait()
        self._executor.shutdown()
        self.node.destroy_node()
        self._context.shutdown()
        self._folder.cleanup()

    def _on_diagnostics(self, array: DiagnosticArray) -> None:
        self.statuses |= {status.name.partition(": ")[2]: status for status in array.status}
