"""What the player and the node agree on. A bag's cameras are not known until it is opened, so
the player tells the node about them, as robot_description tells of a robot."""

import json
from collections.abc import Iterable
from dataclasses import asdict

import rclpy
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile
from std_msgs.msg import String

import sparse4d_ros
from sparse4d_ros.geometry.frames import Frame
from sparse4d_ros.sensors.rig import Rig
from sparse4d_ros.settings import build

DEMO = "demo"  # in place of a recording's path
RIG_TOPIC = "sparse4d_player/rig"
LATCHED = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)


def open_frames(recording: str, rig: str, scene: str = "", sweeps: bool = False) -> Iterable[Frame]:
    if recording == DEMO:
        from sparse4d_ros.simulation.scenes import generate_scene  # slow to import

        return (labelled.frame for labelled in generate_scene(0, sweeps=True))
    frames: Iterable[Frame] = sparse4d_ros.open_recording(
        recording, rig=rig or None, scenes=[scene] if scene else None, sweeps=sweeps
    )
    return frames


def announce_rig(node: Node, rig: Rig) -> None:
    node.create_publisher(String, RIG_TOPIC, LATCHED).publish(String(data=json.dumps(asdict(rig))))


def wait_for_rig(node: Node) -> Rig:
    heard: list[String] = []
    subscription = node.create_subscription(String, RIG_TOPIC, heard.append, LATCHED)
    while not heard:
        rclpy.spin_once(node, timeout_sec=0.1)
    node.destroy_subscription(subscription)
    return build(Rig, json.loads(heard[0].data), RIG_TOPIC)
