"""All that is known of each track, a row each, in the fixed frame."""

from functools import cache
from typing import TypeAlias

import numpy as np

from sparse4d_ros.tracking.kalman import STATE
from sparse4d_ros.tracking.looks import MAX_SOURCES
from sparse4d_ros.tracking.motion import MODES, MotionFilter

Table: TypeAlias = np.ndarray  # structured

BOX_IDS = 16  # one for each of the network's chains of memories, up to 30 Hz


def empty_table(rows: int, class_count: int) -> Table:
    return np.zeros(rows, _row_type(class_count))


@cache
def _row_type(class_count: int) -> np.dtype:
    columns = [
        ("id", "i8"),
        ("box_ids", "i8", (BOX_IDS,)),  # of its latest boxes
        ("age_s", "f8"),
        ("unseen_s", "f8"),
        ("absent_s", "f8"),  # the same, less the long waits for a slow source
        ("missed_s", "f8"),  # the part of it in which a source had the place in view
        ("overlap_s", "f8"),  # how long it has been inside an older track
        ("established", "?"),  # seen for long enough to be worth waiting for,
        ("confirmed", "?"),  # and once surely enough to be vouched for
        ("in_sight", "?"),  # the latest look of some source found it
        ("score", "f8"),
        ("probability", "f8"),  # of the last box
        ("best_probability", "f8"),
        # For each source:
        ("seen_by", "?", (MAX_SOURCES,)),  # in its latest look
        ("says", "f8", (MAX_SOURCES,)),  # its weight, if it has the track in view
        ("scores", "f8", (MAX_SOURCES,)),
        ("leads_s", "f8", (MAX_SOURCES,)),  # how much longer it has lately seen it than missed it
        # What the object is like:
        ("label", "i8"),
        ("sure_of_class", "?"),
        ("class_votes", "f8", (class_count,)),
        ("heading_votes", "f8", (2,)),  # for the yaw, and for its opposite
        ("shape", "f8", (5,)),
        ("shape_variances", "f8", (5,)),
        # How it moves:
        ("position", "f8", (2,)),
        ("velocity", "f8", (2,)),
        ("followed", "f8", (3,)),  # the velocity and the yaw after the last box,
        ("trends", "f8", (3,)),  # and their rates of change
        ("weights", "f8", (MODES,)),
        ("means", "f8", (MODES, STATE)),
        ("covariances", "f8", (MODES, STATE, STATE)),
    ]
    return np.dtype(columns, align=True)


def motion_of(tracks: Table) -> MotionFilter:
    return MotionFilter(tracks["weights"], tracks["means"], tracks["covariances"])


def set_motion(tracks: Table, motion: MotionFilter) -> None:
    tracks["weights"], tracks["means"] = motion.weights, motion.means
    tracks["covariances"] = motion.covariances
    mean = motion.mean
    tracks["position"], tracks["velocity"] = mean[:, :2], mean[:, 2:4]
