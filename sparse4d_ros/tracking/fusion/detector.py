"""Another detector's boxes as a source for the tracker."""

from dataclasses import replace

import numpy as np

from sparse4d_ros.geometry.boxes import UNKNOWN
from sparse4d_ros.geometry.poses import invert, yaw_rotations
from sparse4d_ros.geometry.scans import Scan
from sparse4d_ros.messages.objects import NUMBERS
from sparse4d_ros.tracking.box_errors import LIDAR_ERRORS
from sparse4d_ros.tracking.fusion.sensor import NO_VIEW, Expected, Sensor, nameless
from sparse4d_ros.tracking.neighbours import nearest
from sparse4d_ros.tracking.sources import Observation, Source, Trust

TRUST = Trust.POSITION | Trust.SHAPE | Trust.SCORE
SAME_OBJECT_M = 2.0
MOST_BOXES = 500
ABSURD = 1e8  # beyond any map's metres


class Detector(Sensor):
    def observe(self, scan: Scan, expected: Expected) -> Observation:
        frame, classes = expected.frame, expected.tracks.classes
        values = np.column_stack([scan.records[name] for name in NUMBERS])
        rows = np.flatnonzero((abs(values) < ABSURD).all(axis=1) & (values[:, 7] > 0))
        rows = rows[np.argsort(-values[rows, 7])[:MOST_BOXES]]
        centers, sizes, yaws, scores = np.split(values[rows], [3, 6, 7], axis=1)
        shapes = centers, sizes, yaw_rotations(yaws[:, 0]), np.zeros_like(centers)
        known = {name: label for label, name in enumerate(classes)}
        labels = np.array(
            [known.get(name, UNKNOWN) for name in scan.records["name"][rows]], np.int64
        )
        boxes = replace(nameless(*shapes, np.minimum(scores[:, 0], 1), classes), labels=labels)
        boxes = boxes.transformed(scan.fixed_from_sensor)

        judged, lead_s = expected.can_judge, (scan.stamp_ns - frame.stamp_ns) / 1e9
        places = (expected.places + lead_s * expected.tracks.velocities[:, :2])[judged]
        theirs = boxes.transformed(invert(frame.fixed_from_base)).centers[:, :2]
        partners = nearest(places, theirs, 1, SAME_OBJECT_M)[:, 0]
        places, information = places[partners >= 0], np.linalg.inv(expected.covariances[judged])
        residuals = theirs[partners[partners >= 0]] - places
        self.agreement.add(scan.stamp_ns, places, residuals, information[partners >= 0])
        source = Source(scan.name, LIDAR_ERRORS, TRUST, NO_VIEW, self.weight)
        return Observation(source, scan.stamp_ns, boxes, scan.fixed_from_base)
