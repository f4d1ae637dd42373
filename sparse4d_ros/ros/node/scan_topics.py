"""The message types that the node takes from lidars, radars and other detectors."""

from importlib import import_module
from importlib.util import find_spec

from sensor_msgs.msg import PointCloud2
from vision_msgs.msg import Detection3DArray

from sparse4d_ros.geometry.scans import Kind


def scan_types(kind: Kind) -> list[type]:
    if kind == "objects":
        return [Detection3DArray]
    if kind == "radar" and find_spec("radar_msgs"):
        radar = import_module("radar_msgs.msg")
        return [PointCloud2, radar.RadarScan, radar.RadarTracks]
    return [PointCloud2]
