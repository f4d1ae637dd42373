"""The perception node: one thread receives and groups messages, and another runs the model."""

import gc
import logging
import sys
import threading
import time
from typing import NamedTuple

import numpy as np
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from std_msgs.msg import Float32
from std_srvs.srv import Trigger

from sparse4d_ros.errors import InputError
from sparse4d_ros.geometry.frames import Frame
from sparse4d_ros.geometry.poses import Pose
from sparse4d_ros.perception.perception import Perception
from sparse4d_ros.ros.node.diagnostics import Diagnostics
from sparse4d_ros.ros.node.inputs import FrameFilter, check_topics, steady_timer
from sparse4d_ros.ros.node.model_health import ModelHealth
from sparse4d_ros.ros.node.newest import Newest
from sparse4d_ros.ros.node.outputs import ResultPublishers
from sparse4d_ros.ros.node.settings import NodeParameters
from sparse4d_ros.ros.parameters import Parameters
from sparse4d_ros.ros.playback import open_frames, wait_for_rig
from sparse4d_ros.sensors.rig import Rig, load_rig

REPORT_S = 0.5
LINGER_S = 0.3  # subscribers lose what they have not read when its publisher goes
SAME_CLOCK_S = 10.0  # an image older than this comes from a recording, or from another clock
log = logging.getLogger(__name__)


class PendingFrame(NamedTuple):
    frame: Frame
    output_frame: str
    output_from_base: Pose
    since_s: float  # where its latency starts, in monotonic time
    resets: int  # how many had been asked for when it arrived


class PerceptionNode:
    def __init__(self, node: Node) -> None:
        self._node = node
        self._parameters = Parameters(node, NodeParameters)
        # Before the model loads, so that subscribers have found them by the first result.
        self._outputs, self._diagnostics = ResultPublishers(node), Diagnostics(node)
        values = self._parameters.values
        if not values.rig_from_player:  # first, since a mistake in it is quick to find
            rig = usable_rig(values, load_rig(values.rig or "nuscenes"))
        self._perception = load_perception(values)
        if values.rig_from_player:
            rig = usable_rig(values, wait_for_rig(node))
        self._perception.warm_up(len(rig.cameras))
        if rig.range_sensors:
            _ = self._perception.fusion  # compiled now, not at the first frame

        self._resets_asked = self._resets_done = 0
        self._jobs = Newest[PendingFrame]()
        self._health = ModelHealth(self._perception, self._jobs)
        self._frames = FrameFilter(node, rig, values, self._player_is_waiting)
        self._frames.registerCallback(self._on_frame)
        node.create_service(Trigger, "~/reset", self._on_reset)
        steady_timer(node, REPORT_S, self._report)
        log.info("Ready: %s, %d cameras", self._health.description, len(rig.cameras))

    def run(self) -> None:
        """The model stays on the thread that loaded it: torch is 30% slower on a second one."""
        gc.freeze()  # a full collection over torch's objects would stall a frame for 100 ms
        sys.setswitchinterval(0.0002)  # how long one thread may keep the other waiting
        executor = SingleThreadedExecutor()
        executor.add_node(self._node)
        spinner = threading.Thread(target=self._spin, args=[executor], name="executor", daemon=True)
        spinner.start()
        try:
            while True:
                self._process(self._jobs.take())
        finally:
            executor.shutdown()
            spinner.join()  # while it holds the node, DDS cannot give its shared memory back
            self._outputs.markers.clear()
            time.sleep(LINGER_S)

    def _spin(self, executor: SingleThreadedExecutor) -> None:
        try:
            executor.spin()
        except Exception as error:
            self._jobs.fail(error)

    def _player_is_waiting(self) -> bool:
        return self._parameters.values.rig_from_player and not self._jobs.idle_s

    def _on_frame(self, frame: Frame) -> None:
        assembler = self._frames.assembler
        name = self._parameters.values.output_frame or assembler.base_frame
        try:
            is_base = name == assembler.base_frame
            output_from_base = np.eye(4) if is_base else assembler.frame_from_base(name, frame)
        except InputError as error:
            self._health.record_failure(InputError(f"output_frame: {error}"))
            return
        age_s = (self._node.get_clock().now().nanoseconds - frame.stamp_ns) * 1e-9
        since_s = time.monotonic() - (age_s if 0 < age_s < SAME_CLOCK_S else 0.0)
        self._jobs.offer(PendingFrame(frame, name, output_from_base, since_s, self._resets_asked))

    def _process(self, job: PendingFrame) -> None:
        values = self._parameters.values
        if job.resets != self._resets_done:
            self._resets_done = job.resets
            self._perception.reset("~/reset was called")
        try:
            result = self._perception.step(job.frame, score_threshold=values.score_threshold)
        except InputError as error:
            self._health.record_failure(error)
            return
        if job.resets != self._resets_asked:
            return  # whoever asked for the reset must not get a result from before it
        latency_s = time.monotonic() - job.since_s
        late = latency_s > values.max_latency
        self._outputs.publish(result, job.output_frame, job.output_from_base, late)
        self._health.record(result, latency_s, late)
        self._outputs.show(result, job.output_frame, job.output_from_base, values.marker_threshold)

    def _on_reset(self, _: Trigger.Request, response: Trigger.Response) -> Trigger.Response:
        self._resets_asked += 1
        self._outputs.markers.clear()
        response.success, response.message = True, "The next frame starts afresh"
        return response

    def _report(self) -> None:
        self._diagnostics.publish(self._frames, self._health)
        self._outputs.idle_s.publish(Float32(data=self._jobs.idle_s))


def usable_rig(values: NodeParameters, rig: Rig) -> Rig:
    check_topics(rig)
    if values.min_cameras > len(rig.cameras):
        raise InputError(f"min_cameras is {values.min_cameras}; the rig has {len(rig.cameras)}")
    return rig


def load_perception(values: NodeParameters) -> Perception:
    calibrating = values.precision == "int8" and values.calibration
    frames = open_frames(values.calibration, values.rig) if calibrating else None
    return Perception(values, calibration=frames)


def main(node: Node) -> None:
    PerceptionNode(node).run()
