"""A made-up vehicle that sends messages to an assembler, with poses that are known exactly."""

import math
from dataclasses import replace

import numpy as np
from scipy.spatial.transform import Rotation

from sparse4d_ros.geometry.cameras import Intrinsics
from sparse4d_ros.geometry.frames import Picture
from sparse4d_ros.geometry.poses import make_pose
from sparse4d_ros.messages.maker import MessageMaker
from sparse4d_ros.messages.standard_topics import link
from sparse4d_ros.recordings.bags.message_types import bag_types
from sparse4d_ros.sensors.assembler import Assembler
from sparse4d_ros.sensors.poses.history import PoseHistory
from sparse4d_ros.sensors.poses.model_frame import MODEL_AXES
from sparse4d_ros.sensors.rig import Camera, Placement, Rig

make = MessageMaker(bag_types)

MS = 1_000_000
START_NS = 1_700_000_000_000 * MS
LENS = Intrinsics(8, 6, 6.0, 6.0, 4.0, 3.0)
LIDAR = make_pose((0.95, 0, 1.84), MODEL_AXES)
# nuScenes' order of firing: ms before the turn's end, position, yaw.
RING = {
    "CAM_FRONT_LEFT": (43, (1.54, 0.5, 1.54), 55),
    "CAM_FRONT": (36, (1.7, 0, 1.54), 0),
    "CAM_FRONT_RIGHT": (28, (1.54, -0.5, 1.54), -55),
    "CAM_BACK_RIGHT": (20, (1.03, -0.48, 1.54), -110),
    "CAM_BACK": (10, (0.03, 0, 1.54), 180),
    "CAM_BACK_LEFT": (0, (1.03, 0.48, 1.54), 110),
}
MOUNTS = {name: Placement(at, rpy_deg=(0, 0, yaw)).pose for name, (_, at, yaw) in RING.items()}
RIG = Rig({name: Camera(f"/{name}/image_raw") for name in RING})


def ego_pose(stamp_ns):
    """10 m/s round a circle of 100 m."""
    turn = 0.1 * (stamp_ns - START_NS) / 1e9
    position = 100 * math.sin(turn), 100 * (1 - math.cos(turn)), 0
    return make_pose(position, Rotation.from_euler("z", turn))


def turn_end_ns(turn):
    """nuScenes' 12 Hz: gaps of 100, 100 and 50 ms."""
    return START_NS + (250 * (turn // 3) + 100 * (turn % 3)) * MS


def picture(number):
    return Picture(int(number).to_bytes(8, "big") * 18, "rgb8", 8, 6, 24)


def tf(parent, child, stamp_ns, pose):
    return make.tf_message([link(parent, child, stamp_ns, pose)])


class Vehicle:
    """Messages arrive in real time: `now_s` runs on by the turns' gaps."""

    def __init__(self, rig=RIG, mounts=MOUNTS, lens=LENS, fixed="map", poses=None, **settings):
        self.assembler = Assembler(rig, poses or PoseHistory(), **settings)
        self.frames, self.made_s, self.now_s = [], [], 0.0
        self.fixed, self.ego_pose = fixed, ego_pose
        self.cameras = [name for name in RING if name in rig.cameras]
        for name, pose in mounts.items():
            self.assembler.add_transforms(tf("base_link", name, 0, pose), static=True)
        for name in rig.cameras if lens else ():
            self.assembler.add_camera_info(name, make.camera_info(lens, make.header(0, name)))

    def wait(self, seconds):
        for _ in range(max(steps := math.ceil(seconds / 0.01), 1)):
            self.now_s += seconds / max(steps, 1)
            frames = self.assembler.poll(self.now_s)
            self.frames += frames
            self.made_s += [self.now_s] * len(frames)

    def send_pose(self, stamp_ns):
        self.assembler.add_transforms(
            tf(self.fixed, "base_link", stamp_ns, self.ego_pose(stamp_ns))
        )

    def send_image(self, name, stamp_ns, **changes):
        message = make.image(picture(stamp_ns), make.header(stamp_ns, name))
        self.assembler.add_image(name, replace(message, **changes), self.now_s)
        self.wait(0)

    def drive(self, turns, without=(), shift_ms=None, changes=None, poses=True):
        """`shift_ms` and `changes` to the message are by camera."""
        for turn in turns:
            sent_ms = -(turn_end_ns(turn) - turn_end_ns(turn - 1)) // MS
            for name in self.cameras:
                early_ms = RING[name][0]
                self.wait((-early_ms - sent_ms) / 1e3)
                sent_ms, stamp_ns = -early_ms, turn_end_ns(turn) - early_ms * MS
                if poses:
                    self.send_pose(stamp_ns)
                if name not in without:
                    stamp_ns += (shift_ms or {}).get(name, 0) * MS
                    self.send_image(name, stamp_ns, **(changes or {}).get(name, {}))
        return self

    def report(self, name):
        return self.assembler.cameras(self.now_s)[name]

    @property
    def problem(self):
        return self.assembler.problem(self.now_s)

    @property
    def turns(self):
        """Each frame's turn, provided that all its images are from that one."""
        ends = {turn_end_ns(turn): turn for turn in range(-600, 1200)}
        found = [{ends[i.stamp_ns + RING[i.name][0] * MS] for i in f.images} for f in self.frames]
        assert all(len(turns) == 1 for turns in found), "a frame mixes two turns"
        return [turns.pop() for turns in found]

    @property
    def missing(self):
        pairs = zip(self.turns, self.frames, strict=True)
        return {turn: frame.missing for turn, frame in pairs if frame.missing}


def assert_true_poses(frames, within_m=1e-3, pose=ego_pose):
    for frame in frames:
        np.testing.assert_allclose(frame.fixed_from_base, pose(frame.stamp_ns), 0, within_m)
        for image in frame.images:
            np.testing.assert_allclose(image.fixed_from_base, pose(image.stamp_ns), 0, within_m)
