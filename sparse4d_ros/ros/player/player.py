"""Plays a recording to the node: never faster than it was recorded, nor than the node can take."""

import gc
import logging
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import chain

from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from rosgraph_msgs.msg import Clock
from std_msgs.msg import Float32
from std_srvs.srv import Trigger

from sparse4d_ros.errors import InputError
from sparse4d_ros.fields import setting
from sparse4d_ros.geometry.frames import Frame
from sparse4d_ros.messages.reading import NS_PER_S, stamp_of
from sparse4d_ros.msg import TrackArray
from sparse4d_ros.recordings.bags.reader import BagRecording
from sparse4d_ros.ros.messages import make
from sparse4d_ros.ros.parameters import Parameters
from sparse4d_ros.ros.playback import DEMO, announce_rig, open_frames
from sparse4d_ros.ros.player.frame_publisher import FramePublisher, rig_of
from sparse4d_ros.ros.player.live_guard import LiveGuard
from sparse4d_ros.ros.player.other_topics import OtherTopics
from sparse4d_ros.sensors.rig import load_rig

DISCOVERY_S = 4.5  # Fast DDS can take 3 s to find a node, be it RViz or a live vehicle
LISTEN_S = 0.7  # for an ego pose at 2 Hz
LONGEST_PAUSE_S = 1.0
LAP_PAUSE_S = 0.3  # sooner, a one-frame lap would look like one message delivered twice
CATCH_UP_S = 0.1  # so that one slow frame does not lower the rate
GIVE_UP_S = 2.0  # a node that is idle for this long is not going to answer
LAST_OUTPUTS_S = 0.2
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class PlayerParameters:
    recording: str = setting(DEMO, "A bag or a nuScenes dataroot, or 'demo'.")
    rig: str = setting("", "A rig's name or file, for what the recording lacks.")
    scene: str = setting("", "Only this scene of a dataroot.")
    sweeps: bool = setting(False, "Every exposure of a dataroot, not only its keyframes.")
    loop: bool = setting(False, "Play again and again.")
    allow_live: bool = setting(False, "Play even where a vehicle seems to be live.")


class Player:
    def __init__(self, node: Node) -> None:
        self._node = node
        self._values = Parameters(node, PlayerParameters).values
        self._executor = SingleThreadedExecutor()
        self._executor.add_node(node)
        self._clock = node.create_publisher(Clock, "/clock", 10)
        self._reset = node.create_client(Trigger, "sparse4d/reset")
        node.create_subscription(TrackArray, "sparse4d/tracks", self._on_tracks, 10)
        node.create_subscription(Float32, "sparse4d/idle_s", self._on_idle, 10)
        self._awaited: set[int] = set()  # the stamps that a result for the last frame may have
        self._node_idle_s: float | None = None
        self._guard: LiveGuard | None = None

    def run(self) -> None:
        values = self._values
        discovered_s = time.monotonic() + DISCOVERY_S
        lap = self._open()
        frames = iter(lap)
        if (first := next(frames, None)) is None:
            raise InputError(f"{values.recording} holds no usable frame")
        rig = rig_of(first, getattr(lap, "rig", None))
        others = OtherTopics(self._node, lap, rig) if isinstance(lap, BagRecording) else None
        if not values.allow_live:
            rigs = rig, load_rig(values.rig or "nuscenes")
            self._guard = LiveGuard(self._node, rigs, others.names if others else ())
        self._idle_until(max(discovered_s, time.monotonic() + LISTEN_S))
        if self._guard:
            self._guard.finish_listening()
        publisher = FramePublisher(self._node, rig)
        publisher.advertise(first)
        if others:
            others.advertise()
        announce_rig(self._node, rig)
        self._wait(lambda: self._node_is_ready() and publisher.is_heard)

        gc.freeze()  # a long collection between two images would look like a dead camera
        self._play(chain([first], frames), publisher, others)
        while values.loop:
            self._idle_until(time.monotonic() + LAP_PAUSE_S)
            self._play(lap, publisher, others)
        self._node_idle_s = 0.0
        self._wait(lambda: (self._node_idle_s or 0.0) > LAST_OUTPUTS_S)

    def _open(self) -> Iterable[Frame]:
        values = self._values
        frames = open_frames(values.recording, values.rig, values.scene, values.sweeps)
        # Drawn while the model loads, so that drawing does not slow the model later.
        return list(frames) if values.recording == DEMO else frames

    def _play(
        self, frames: Iterable[Frame], publisher: FramePublisher, others: OtherTopics | None
    ) -> None:
        previous, sent, lost = None, 0, 0
        if others:
            others.rewind()
        started_s = due_s = time.monotonic()
        for frame in frames:  # each is read while the node works on the one before
            lost += not self._await_result()
            if previous and frame.sequence == previous.sequence:
                gap_s = min((frame.stamp_ns - previous.stamp_ns) / NS_PER_S, LONGEST_PAUSE_S)
                due_s = max(due_s + gap_s, time.monotonic() - CATCH_UP_S)
                self._idle_until(due_s)
            elif previous:
                self._wait(self._reset.call_async(Trigger.Request()).done)
            if self._guard:
                self._guard.check_topics()
            self._clock.publish(Clock(clock=make.header(frame.stamp_ns, "").stamp))
            self._awaited = {image.stamp_ns for image in frame.images}
            publisher.publish(frame)
            if others:
                others.play(frame)
            previous, sent = frame, sent + 1
        lost += not self._await_result()
        log.info("Played %d frames in %.1f s", sent, time.monotonic() - started_s)
        if lost == sent:
            raise InputError("the node gave no result for any frame")
        if lost:
            log.warning("The node gave no result for %d of them", lost)

    def _await_result(self) -> bool:
        """However long the model takes. False if the node dropped the frame."""
        self._wait(lambda: not self._awaited, until_s=time.monotonic() + GIVE_UP_S)
        self._node_idle_s = 0.0
        self._wait(lambda: not self._awaited or (self._node_idle_s or 0.0) > GIVE_UP_S)
        return not self._awaited

    def _wait(self, is_done: Callable[[], bool], until_s: float = float("inf")) -> None:
        while not is_done() and (left_s := until_s - time.monotonic()) > 0:
            self._executor.spin_once(timeout_sec=min(left_s, 0.1))

    def _idle_until(self, until_s: float) -> None:
        self._wait(lambda: False, until_s)

    def _node_is_ready(self) -> bool:
        return self._node_idle_s is not None and self._reset.service_is_ready()

    def _on_tracks(self, tracks: TrackArray) -> None:
        if stamp_of(tracks) in self._awaited:
            self._awaited = set()

    def _on_idle(self, seconds: Float32) -> None:
        self._node_idle_s = seconds.data


def main(node: Node) -> None:
    Player(node).run()
