"""All that is known of each track, a row each, in the fixed frame."""

from dataclasses import replace
from functools import cache
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from sparse4d_ros.geometry.frames import Frame
from sparse4d_ros.geometry.poses import Floats, invert, yaw_rotations
from sparse4d_ros.geometry.results import Detections, Tracks, TrackState
from sparse4d_ros.tracking import shapes
from sparse4d_ros.tracking.box_errors import SURE, error_axes
from sparse4d_ros.tracking.kalman import STATE
from sparse4d_ros.tracking.motion import MODES, MotionFilter
from sparse4d_ros.tracking.settings import TrackSettings
from sparse4d_ros.tracking.shapes import SHAPE_ERROR, SIZE, YAW, Z, shapes_of

Table: TypeAlias = np.ndarray  # structured

VOTE_MEMORY_S = 2.0
VOTE_LEAD = 1.2  # a class, or an end as the front, must lead by this factor to take over
SCORE_MEMORY_S = 0.15
FIRST_SCORE = 0.3  # as a share of the first box's
# A box's score also falls with range, but an object that scores 0.5 is hardly in doubt.
SCORE_CURVE = (0.0, 0.3, 0.5, 1.0), (0.0, 0.3, 0.9, 1.0)
CREEP_M_S = 0.06  # too slow to tell from standing
CLIMB_M_S = 0.3  # vertical speed is not estimated


def empty_table(rows: int, class_count: int) -> Table:
    return np.zeros(rows, _row_type(class_count))


@cache
def _row_type(class_count: int) -> np.dtype:
    columns = [
        ("id", "i8"),
        ("network_id", "i8"),  # of the last box
        ("age_s", "f8"),
        ("unseen_s", "f8"),
        ("step_s", "f8"),  # since the frame before
        ("lead_s", "f8"),  # how much longer it has lately been seen than missed
        ("overlap_s", "f8"),  # how long it has been inside an older track
        ("confirmed", "i8"),
        ("score", "f8"),
        ("probability", "f8"),  # of the last box
        ("best_probability", "f8"),
        ("label", "i8"),
        ("class_votes", "f8", (class_count,)),
        ("heading_votes", "f8", (2,)),  # for the yaw, and for its opposite
        ("shape", "f8", (5,)),
        ("shape_variances", "f8", (5,)),
        ("position", "f8", (2,)),
        ("velocity", "f8", (2,)),
        ("weights", "f8", (MODES,)),
        ("means", "f8", (MODES, STATE)),
        ("covariances", "f8", (MODES, STATE, STATE)),
    ]
    return np.dtype(columns)


def started(boxes: Detections, ids: NDArray[np.int64]) -> Table:
    """New tracks, which know next to nothing until they are corrected by those boxes."""
    tracks = empty_table(len(boxes), len(boxes.classes))
    tracks["id"], tracks["label"], tracks["score"] = ids, boxes.labels, FIRST_SCORE * boxes.scores
    tracks["shape"], tracks["shape_variances"] = shapes_of(boxes), 1e6
    _set_motion(tracks, MotionFilter.unknown(boxes.centers[:, :2]))
    return tracks


def predict(tracks: Table, dt_s: float) -> None:
    """Forward in time, or backward if `dt_s` is negative."""
    _set_motion(tracks, motion_of(tracks).predicted(dt_s))
    tracks["age_s"] += dt_s
    tracks["unseen_s"] += abs(dt_s)
    tracks["step_s"] = abs(dt_s)
    shapes.drift(tracks["shape_variances"], _speeds(tracks), abs(dt_s))


def correct(tracks: Table, boxes: Detections, ego: Floats, settings: TrackSettings) -> None:
    """Take in one box for each track."""
    tracks["probability"] = boxes.probabilities
    errors = errors_of(tracks, ego, settings)
    measured = np.hstack([boxes.centers[:, :2], boxes.velocities[:, :2]])
    _set_motion(tracks, motion_of(tracks).corrected(measured, errors, tracks["age_s"]))
    fading = np.exp(-tracks["unseen_s"] / VOTE_MEMORY_S)[:, None]
    tracks["heading_votes"] *= fading
    tracks["class_votes"] *= fading
    _correct_shape(tracks, boxes)
    _vote_on_class(tracks, boxes)
    # A missed frame counts as a score of zero, so a box that flickers stays weak.
    kept, recent = (np.exp(-tracks[name] / SCORE_MEMORY_S) for name in ("unseen_s", "step_s"))
    tracks["score"] = kept * tracks["score"] + (1 - recent) * boxes.scores
    tracks["best_probability"] = np.maximum(tracks["best_probability"], boxes.probabilities)
    missed_s = tracks["unseen_s"] - tracks["step_s"]
    seen_s = tracks["step_s"] * np.minimum(boxes.probabilities / SURE, 1)
    tracks["lead_s"] = np.maximum(tracks["lead_s"] - missed_s, 0) + seen_s
    tracks["network_id"], tracks["unseen_s"] = boxes.ids, 0.0
    tracks["confirmed"] |= tracks["lead_s"] >= settings.confirm_s


def fuse(tracks: Table, others: Table) -> None:
    """Take in independent estimates of the same objects at the same moment."""
    _set_motion(tracks, motion_of(tracks).fused(motion_of(others)))
    shape, votes = tracks["shape"], others["heading_votes"]
    agrees = shapes.correct(
        shape, tracks["shape_variances"], others["shape"], others["shape_variances"]
    )
    tracks["heading_votes"] += np.where(agrees[:, None], votes, votes[:, ::-1])
    shapes.face_the_majority(tracks["heading_votes"], shape, VOTE_LEAD)


def published(tracks: Table, classes: tuple[str, ...], frame: Frame) -> Tracks:
    """In the base frame."""
    _, covariance = motion_of(tracks).merged()
    position_covariances, velocity_covariances = np.zeros((2, len(tracks), 3, 3))
    position_covariances[:, :2, :2] = covariance[:, :2, :2]
    velocity_covariances[:, :2, :2] = covariance[:, 2:4, 2:4] + CREEP_M_S**2 * np.eye(2)
    position_covariances[:, 2, 2] = tracks["shape_variances"][:, Z] + SHAPE_ERROR[Z] ** 2
    velocity_covariances[:, 2, 2] = CLIMB_M_S**2
    seen_states = np.where(tracks["confirmed"], TrackState.CONFIRMED, TrackState.TENTATIVE)
    in_base = Tracks(
        centers=np.column_stack([tracks["position"], tracks["shape"][:, Z]]),
        sizes=tracks["shape"][:, SIZE].copy(),
        rotations=yaw_rotations(tracks["shape"][:, YAW]),
        velocities=np.column_stack([tracks["velocity"], np.zeros(len(tracks))]),
        labels=tracks["label"].copy(),
        ids=tracks["id"].copy(),
        classes=classes,
        scores=np.interp(tracks["score"] * np.exp(-tracks["unseen_s"]), *SCORE_CURVE),
        heading_confidences=tracks["heading_votes"][:, 0] / tracks["heading_votes"].sum(axis=1),
        position_covariances=position_covariances,
        velocity_covariances=velocity_covariances,
        yaw_variances=tracks["shape_variances"][:, YAW] + SHAPE_ERROR[YAW] ** 2,
        states=np.where(tracks["unseen_s"] > 0, TrackState.COASTING, seen_states),
        ages_s=tracks["age_s"].copy(),
        unseen_s=tracks["unseen_s"].copy(),
    ).transformed(invert(frame.fixed_from_base))
    # Objects stand on the road as the vehicle does, also on a slope.
    return replace(in_base, rotations=yaw_rotations(in_base.yaws))


def motion_of(tracks: Table) -> MotionFilter:
    return MotionFilter(tracks["weights"], tracks["means"], tracks["covariances"])


def errors_of(tracks: Table, ego: Floats, settings: TrackSettings) -> Floats:
    return error_axes(tracks["position"] - ego, _speeds(tracks), tracks["probability"], settings)


def _set_motion(tracks: Table, motion: MotionFilter) -> None:
    tracks["weights"], tracks["means"] = motion.weights, motion.means
    tracks["covariances"] = motion.covariances
    mean = motion.mean
    tracks["position"], tracks["velocity"] = mean[:, :2], mean[:, 2:4]


def _speeds(tracks: Table) -> Floats:
    return np.asarray(np.hypot(*tracks["velocity"].T))


def _correct_shape(tracks: Table, boxes: Detections) -> None:
    shape, votes = tracks["shape"], tracks["heading_votes"]
    noises = np.full(shape.shape, SHAPE_ERROR**2)
    agrees = shapes.correct(shape, tracks["shape_variances"], shapes_of(boxes), noises)
    shapes.vote_on_front(votes, shape, tracks["velocity"], boxes.heading_confidences, agrees)
    shapes.face_the_majority(votes, shape, VOTE_LEAD)


def _vote_on_class(tracks: Table, boxes: Detections) -> None:
    votes, rows = tracks["class_votes"], np.arange(len(tracks))
    votes[rows, boxes.labels] += boxes.probabilities
    overtaken = votes[rows, boxes.labels] > VOTE_LEAD * votes[rows, tracks["label"]]
    tracks["label"][overtaken] = boxes.labels[overtaken]
