"""`scripts/demo`: runs the launch file on a generated scene and watches it, as any node could."""

import math
import os
import shutil
import signal
import subprocess
import time
from collections import Counter
from pathlib import Path
from typing import Annotated

import rclpy
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from rclpy.signals import SignalHandlerOptions
from sensor_msgs.msg import Image
from typer import Argument, Exit, Option, echo, run

from sparse4d_ros.drawing.video import VideoWriter, write_video
from sparse4d_ros.errors import InputError
from sparse4d_ros.geometry.frames import Picture
from sparse4d_ros.messages.reading import NS_PER_S, stamp_of
from sparse4d_ros.msg import Track, TrackArray
from sparse4d_ros.ros.environment import dds_profile, localhost_only
from sparse4d_ros.ros.tools.probe import LAUNCH
from sparse4d_ros.sensors.images import decode

DOMAINS = range(215, 233)  # valid on Linux, and above those that vehicles use
QUEUE = 24


class Viewer:
    """Prints the tracks once a second, and records every picture."""

    def __init__(self, node: Node, video: VideoWriter) -> None:
        self._video = video
        self._arrivals_s: list[float] = []
        self._second = 0
        self._seen: dict[int, str] = {}
        node.create_subscription(TrackArray, "sparse4d/tracks", self._on_tracks, QUEUE)
        node.create_subscription(Image, "sparse4d/debug_image", self._on_image, QUEUE)

    def summary(self) -> str:
        counts = Counter(self._seen.values()).most_common()
        return (
            f"{len(self._arrivals_s)} frames at {_rate_hz(self._arrivals_s):.1f} Hz, "
            f"{len(self._seen)} tracks: {', '.join(f'{n} {name}' for name, n in counts)}"
        )

    def _on_tracks(self, message: TrackArray) -> None:
        self._arrivals_s.append(time.monotonic())
        tracks = [track for track in message.tracks if track.state != Track.TENTATIVE]
        self._seen |= {track.id: track.class_name for track in tracks}
        if stamp_of(message) // NS_PER_S != self._second and len(self._arrivals_s) > 1:
            nearest = " | ".join(map(_describe, sorted(tracks, key=_distance_m)[:2]))
            echo(f"{_rate_hz(self._arrivals_s[-13:]):4.1f} Hz {len(tracks):3d} tracks | {nearest}")
        self._second = stamp_of(message) // NS_PER_S

    def _on_image(self, image: Image) -> None:
        picture = Picture(
            memoryview(image.data), image.encoding, image.width, image.height, image.step
        )
        self._video.add(decode(picture), stamp_of(image))


def _rate_hz(times_s: list[float]) -> float:
    return (len(times_s) - 1) / (times_s[-1] - times_s[0]) if len(times_s) > 1 else 0.0


def _distance_m(track: Track) -> float:
    return math.hypot(track.pose.position.x, track.pose.position.y)


def _describe(track: Track) -> str:
    speed = math.hypot(track.velocity.x, track.velocity.y)
    return f"{track.class_name:>12} {track.id:<3} {_distance_m(track):4.1f} m {speed:4.1f} m/s"


def _keep_to_this_machine() -> None:
    """Made-up objects must never reach a vehicle's network."""
    os.environ.pop("ROS_DISCOVERY_SERVER", None)
    os.environ.update(localhost_only(os.environ) | dds_profile(os.environ))
    os.environ["ROS_DOMAIN_ID"] = str(DOMAINS[os.getpid() % len(DOMAINS)])


def _launch(arguments: list[str]) -> subprocess.Popen[bytes]:
    has_screen = os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")
    rviz = bool(has_screen and shutil.which("rviz2"))
    command = [*LAUNCH, "demo:=true", f"rviz:={rviz}", *arguments]
    # In a session of its own, it hears of Ctrl-C once, from us.
    launch = subprocess.Popen(command, start_new_session=True)
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda *_: launch.send_signal(signal.SIGINT))
    return launch


def _watch(arguments: list[str], video: VideoWriter) -> Viewer:
    rclpy.init(args=[], signal_handler_options=SignalHandlerOptions.NO)
    namespace = dict(word.partition(":=")[::2] for word in arguments).get("namespace")
    node, executor = (
        rclpy.create_node("sparse4d_demo", namespace=namespace),
        SingleThreadedExecutor(),
    )
    executor.add_node(node)
    viewer, launch = Viewer(node, video), _launch(arguments)
    try:
        while launch.poll() is None:
            executor.spin_once(timeout_sec=0.1)
    finally:
        launch.send_signal(signal.SIGINT)
        launch.wait()
        node.destroy_node()
        rclpy.shutdown()
    if launch.returncode or video.is_empty:  # it has said why, or was stopped early
        raise Exit(launch.returncode)
    return viewer


def demo(
    arguments: Annotated[
        list[str] | None, Argument(help="For the launch file: NAME:=VALUE.")
    ] = None,
    video: Annotated[Path, Option(help="The MP4 to write.")] = Path("out/demo.mp4"),
) -> None:
    """Track a generated scene with the demo model, over DDS."""
    _keep_to_this_machine()
    echo(f"Generating a scene and loading the model. ROS_DOMAIN_ID={os.environ['ROS_DOMAIN_ID']}")
    try:
        with write_video(video) as writer:
            viewer = _watch(arguments or [], writer)
    except (InputError, OSError) as error:
        raise SystemExit(f"error: {error}") from None
    echo(f"{viewer.summary()}\nThe video is {video}")


if __name__ == "__main__":
    run(demo)
