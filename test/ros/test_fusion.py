"""The live node with a lidar, radars and another detector."""

import json
from dataclasses import asdict, replace

import numpy as np
from diagnostic_msgs.msg import DiagnosticStatus
from ros.vehicle import Vehicle, launch_small, small_scene, without, xyz

from sparse4d_ros.geometry.scans import Scan
from sparse4d_ros.messages.objects import OBJECT
from sparse4d_ros.msg import TrackArray
from sparse4d_ros.sensors.rig import RangeSensor, load_rig


def test_the_node_fuses_names_a_silent_sensor_and_outlasts_its_cameras(probe, small_checkpoint):
    def with_a_box(frame):
        box = np.array([(0, 55, 1, 4, 2, 1.5, 0, 0.9, "car")], OBJECT)
        other = Scan("other", "objects", frame.stamp_ns, box, np.eye(4), frame.fixed_from_base)
        return replace(frame, scans=(*frame.scans[:2], other))

    frames = [with_a_box(frame) for frame in small_scene(3, lidar=True, radar=True)]
    rig = replace(load_rig("nuscenes_fused"), objects={"other": RangeSensor("/other")})
    vehicle = Vehicle(probe, frames, rig)
    launch_small(
        probe, small_checkpoint, rig=probe.write("rig.yaml", json.loads(json.dumps(asdict(rig))))
    )
    vehicle.wait_until_heard()

    tracks = vehicle.drive(frames[:8])[-1].array.tracks
    assert np.linalg.norm(xyz(t.pose.position for t in tracks) - (0, 55, 1), axis=1).min() < 0.5
    lidar = vehicle.figures("sensor LIDAR_TOP")
    assert float(lidar["weight"]) > 0.5 and float(lidar["silent for (s)"]) < 30
    assert float(vehicle.figures("model")["share of updates, other"]) > 0
    assert probe.statuses["sensor RADAR_FRONT"].level == DiagnosticStatus.OK
    assert vehicle.message("sensor RADAR_BACK_LEFT").endswith("no message has come")

    probe.tracks.clear()
    vehicle.stream_until(
        [without(frame, *rig.cameras) for frame in frames[8:]], lambda: probe.tracks
    )
    blind = probe.tracks[-1]
    assert blind.status & TrackArray.DEGRADED and set(blind.cameras_missing) == set(rig.cameras)
    assert "unknown" in {track.class_name for track in blind.tracks}
