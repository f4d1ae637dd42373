"""A made-up vehicle that drives the real node over DDS, with a model small enough to be quick."""

import gc
import json
import time
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from parity.weights import save_random
from rcl_interfaces.srv import SetParameters
from rclpy.parameter import Parameter
from vision_msgs.msg import Detection3DArray

from sparse4d_ros.geometry.cameras import Intrinsics
from sparse4d_ros.messages.reading import stamp_of
from sparse4d_ros.msg import TrackArray
from sparse4d_ros.ros.player.frame_publisher import FramePublisher
from sparse4d_ros.sensors.rig import load_rig
from sparse4d_ros.simulation.rigs import default_rig
from sparse4d_ros.simulation.scenes import generate_scene

TRACKING = {"birth_probability": 0.01, "confirm_s": 0.03}  # random weights are sure of nothing
SMALL_MODEL = {
    "name": "small",
    "classes": ["car", "pedestrian"],
    "range_m": 35,
    "input": {"height": 32, "width": 96, "focal_px": [40, 80], "horizon_row": [0, 20]},
    "backbone": {"kind": "compact", "channels": [8, 8, 16, 16], "blocks": [1, 1, 1]},
    "decoder": {
        "width": 32,
        "layers": 2,
        "groups": 2,
        "instances": 16,
        "remembered": 8,
        "outputs": 8,
    },
}


def save_small_model(folder):
    (folder / "small.yaml").write_text(json.dumps(SMALL_MODEL))
    return save_random(folder / "small.yaml", folder / "small.safetensors")


def small_scene(keyframes, **sensors):
    rig = default_rig(np.random.default_rng(0))
    lenses = [camera.intrinsics for camera in rig.cameras]
    lenses = [Intrinsics(160, 90, k.fx / 5, k.fy / 5, k.cx / 5, k.cy / 5) for k in lenses]
    cameras = tuple(replace(c, intrinsics=k) for c, k in zip(rig.cameras, lenses, strict=True))
    rig = replace(rig, cameras=cameras)
    return [
        each.frame
        for each in generate_scene(3, keyframes=range(keyframes), sweeps=True, rig=rig, **sensors)
    ]


def launch_small(probe, checkpoint, parameters=(), **arguments):
    values = {
        "precision": "fp32",
        "device": "cpu",
        "score_threshold": 0,
        "max_latency": 60,  # these three, because the machine may be busy
        "image_wait": 0.4,
        "max_pose_wait": 1.5,
        **{f"tracking.{name}": value for name, value in TRACKING.items()},
    } | dict(parameters)
    file = probe.write("parameters.yaml", {"/**": {"ros__parameters": values}})
    probe.environment |= {"OMP_NUM_THREADS": "1", "NUMBA_NUM_THREADS": "1"}
    probe.launch({"checkpoint": checkpoint, "params_file": file} | arguments)


def with_images(frame, change, only=None):
    images = (change(i) if only in (None, i.name) else i for i in frame.images)
    return replace(frame, images=tuple(images))


def without(frame, *cameras):
    images = tuple(image for image in frame.images if image.name not in cameras)
    return replace(frame, images=images, missing=(*frame.missing, *cameras))


def shifted(frame, seconds):
    by_ns = round(seconds * 1e9)
    frame = with_images(frame, lambda image: replace(image, stamp_ns=image.stamp_ns + by_ns))
    return replace(frame, stamp_ns=frame.stamp_ns + by_ns)


def moved(frame, new_from_old):
    """The same drive, as another localisation would report it."""
    frame = with_images(
        frame, lambda i: replace(i, fixed_from_base=new_from_old @ i.fixed_from_base)
    )
    return replace(frame, fixed_from_base=new_from_old @ frame.fixed_from_base)


class Output(NamedTuple):
    array: TrackArray
    detections: Detection3DArray

    @property
    def ids(self):
        return {track.id for track in self.array.tracks}


def xyz(vectors):
    return np.array([(vector.x, vector.y, vector.z) for vector in vectors]).reshape(-1, 3)


def assert_same_boxes(outputs, results):
    for (array, detections), result in zip(outputs, results, strict=True):
        assert stamp_of(array) == stamp_of(detections) == result.frame.stamp_ns
        assert set(array.cameras_used) == set(result.cameras)
        assert len(result.detections) and len(result.tracks)
        for found, expected in [
            (
                (box.bbox.center.position for box in detections.detections),
                result.detections.centers,
            ),
            ((track.pose.position for track in array.tracks), result.tracks.centers),
            ((track.velocity for track in array.tracks), result.tracks.velocities),
        ]:
            np.testing.assert_allclose(xyz(found), expected, atol=1e-3)


class Vehicle:
    def __init__(self, probe, scene, rig=None, image_qos=10):
        self.probe, self._scene, self._drives = probe, scene, 0
        self.detections = probe.listen(Detection3DArray, "sparse4d/detections")
        self.publisher = FramePublisher(probe.node, rig or load_rig("nuscenes"), image_qos)
        self.publisher.advertise(scene[0])

    def wait_until_heard(self):
        self.probe.wait(lambda: self.probe.statuses and self.publisher.is_heard)
        gc.freeze()  # a long collection between two images would look like a dead camera

    def fresh_frames(self, count):
        """Far later than any sent before, so that the node starts afresh."""
        self._drives += 1
        return [shifted(frame, 1000 * self._drives) for frame in self._scene[:count]]

    def send(self, frame, send=None):
        (send or self.publisher.publish)(frame)

    def drive(self, frames, send=None):
        """Send each frame once the one before has its result."""
        outputs = []
        for frame in frames:
            self.probe.tracks.clear()
            self.detections.clear()
            self.send(frame, send)
            self.probe.wait(lambda: self.probe.tracks and self.detections, timeout_s=30)
            outputs.append(Output(self.probe.tracks[0], self.detections[0]))
        return outputs

    def stream_until(self, frames, is_done, timeout_s=10):
        """Send at 12 Hz, whatever comes back."""
        for frame in frames:
            self.publisher.publish(frame)
            self.probe.spin_until(time.monotonic() + 1 / 12)
            if is_done():
                return
        self.probe.wait(is_done, timeout_s)

    def message(self, subject):
        status = self.probe.statuses.get(subject)
        return status.message if status else ""

    def figures(self, subject):
        """From diagnostics that are sent after this call."""
        for _ in range(2):
            self.probe.statuses.clear()
            self.probe.wait(lambda: self.probe.statuses)
        return {entry.key: entry.value for entry in self.probe.statuses[subject].values}

    def call(self, kind, service, request):
        client = self.probe.node.create_client(kind, f"sparse4d/{service}")
        self.probe.wait(client.service_is_ready)
        answer = client.call_async(request)
        self.probe.wait(answer.done)
        return answer.result()

    def set(self, name, value):
        request = SetParameters.Request(
            parameters=[Parameter(name, value=value).to_parameter_msg()]
        )
        return self.call(SetParameters, "set_parameters", request).results[0]
