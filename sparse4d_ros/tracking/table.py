"""A track's estimate: begun from a box, moved through time, corrected, and published."""

from dataclasses import replace

import numpy as np

from sparse4d_ros.geometry.boxes import UNKNOWN
from sparse4d_ros.geometry.frames import Frame
from sparse4d_ros.geometry.poses import Floats, invert, yaw_rotations
from sparse4d_ros.geometry.results import Detections, Tracks, TrackState
from sparse4d_ros.tracking import existence, shapes, trends
from sparse4d_ros.tracking.columns import Table, empty_table, motion_of, set_motion
from sparse4d_ros.tracking.looks import MAX_SOURCES, Look
from sparse4d_ros.tracking.motion import ANY_SPEED_M_S, MotionFilter, Readings
from sparse4d_ros.tracking.neighbours import Rows
from sparse4d_ros.tracking.settings import TrackSettings
from sparse4d_ros.tracking.shapes import SHAPE_ERROR, SIZE, YAW, Z, shapes_of
from sparse4d_ros.tracking.sources import Trust

VOTE_MEMORY_S = 2.0
VOTE_LEAD = 1.2  # a class, or an end as the front, must lead by this factor to take over
LONGEST_WAIT_S = 2.0  # a source that takes longer is slow, which is not held against a track
WALKER_LENGTH_M, WALKING_M_S = 1.2, 1.5
CREEP_M_S = 0.06  # too slow to tell from standing
CLIMB_M_S = 0.3  # vertical speed is not estimated


def started(boxes: Detections, look: Look) -> Table:
    """New tracks, which know next to nothing until they are corrected by those boxes."""
    tracks = empty_table(len(boxes), len(boxes.classes))
    tracks["id"], tracks["label"], tracks["box_ids"] = boxes.ids, boxes.labels, -1
    tracks["age_s"] = tracks["unseen_s"] = tracks["absent_s"] = look.lag_s
    tracks["shape"], tracks["shape_variances"] = shapes_of(boxes), (10 * SHAPE_ERROR) ** 2
    set_motion(tracks, MotionFilter.unknown(boxes.centers[:, :2], _first_velocities(boxes, look)))
    return tracks


def predict(tracks: Table, dt_s: float) -> None:
    """Forward in time, or backward if `dt_s` is negative."""
    span_s = abs(dt_s)
    set_motion(tracks, motion_of(tracks).predicted(dt_s))
    tracks["age_s"] += dt_s
    tracks["unseen_s"] += span_s
    tracks["absent_s"] += min(span_s, LONGEST_WAIT_S)
    shapes.drift(tracks["shape_variances"], np.hypot(*tracks["velocity"].T), span_s)
    trends.fade(tracks, span_s)
    for votes in ("class_votes", "heading_votes"):
        tracks[votes] *= np.exp(-min(span_s, LONGEST_WAIT_S) / VOTE_MEMORY_S)


def correct(
    tracks: Table, rows: Rows, boxes: Detections, look: Look, settings: TrackSettings
) -> None:
    """Take in a look that has one box for each of the tracks in `rows`."""
    seen = tracks.take(rows)
    seen["probability"] = boxes.probabilities
    measured = np.hstack([boxes.centers[:, :2], boxes.velocities[:, :2]])
    # Until a camera detector has seen an object twice, its speed is a guess.
    errors = look.source.errors
    known_s = np.where(errors.from_pictures, seen["age_s"] * (not errors.guesses_speed), np.inf)
    motion = motion_of(seen).corrected(
        readings_of(seen, look), measured, look.source.measured_axes, known_s
    )
    set_motion(seen, motion)
    _correct_shape(seen, boxes, look)
    trends.follow(seen, look.period_s)
    _vote_on_class(seen, boxes, look)
    if Trust.IDENTITY in look.source.trust:
        seen["box_ids"] = np.column_stack([box_ids(boxes, look), seen["box_ids"][:, :-1]])
    tracks.put(rows, seen)
    existence.weigh(tracks, rows, boxes, look, settings)


def fuse(tracks: Table, others: Table) -> None:
    """Take in independent estimates of the same objects at the same moment."""
    set_motion(tracks, motion_of(tracks).fused(motion_of(others)))
    shape, votes = tracks["shape"], others["heading_votes"]
    agrees = shapes.correct(
        shape, tracks["shape_variances"], others["shape"], others["shape_variances"]
    )
    tracks["heading_votes"] += np.where(agrees[:, None], votes, votes[:, ::-1])
    shapes.face_the_majority(tracks["heading_votes"], shape, VOTE_LEAD)


def published(
    tracks: Table, classes: tuple[str, ...], sources: tuple[str, ...], frame: Frame
) -> Tracks:
    """In the base frame."""
    _, covariance = motion_of(tracks).merged()
    position_covariances, velocity_covariances = np.zeros((2, len(tracks), 3, 3))
    position_covariances[:, :2, :2] = covariance[:, :2, :2]
    velocity_covariances[:, :2, :2] = covariance[:, 2:4, 2:4] + CREEP_M_S**2 * np.eye(2)
    position_covariances[:, 2, 2] = tracks["shape_variances"][:, Z] + SHAPE_ERROR[Z] ** 2
    velocity_covariances[:, 2, 2] = CLIMB_M_S**2
    seen_states = np.where(tracks["confirmed"], TrackState.CONFIRMED, TrackState.TENTATIVE)
    votes = tracks["heading_votes"] + 1e-9
    accelerations, yaw_rates = trends.rates_of(tracks)
    class_votes = tracks["class_votes"]
    in_base = Tracks(
        centers=np.column_stack([tracks["position"], tracks["shape"][:, Z]]),
        sizes=tracks["shape"][:, SIZE].copy(),
        rotations=yaw_rotations(tracks["shape"][:, YAW]),
        velocities=np.column_stack([tracks["velocity"], np.zeros(len(tracks))]),
        labels=tracks["label"].copy(),
        ids=tracks["id"].copy(),
        classes=classes,
        scores=existence.scores_of(tracks),
        heading_confidences=votes[:, 0] / votes.sum(axis=1),
        position_covariances=position_covariances,
        velocity_covariances=velocity_covariances,
        yaw_variances=tracks["shape_variances"][:, YAW] + SHAPE_ERROR[YAW] ** 2,
        states=np.where(tracks["in_sight"], seen_states, TrackState.COASTING),
        ages_s=np.maximum(tracks["age_s"], 0),
        unseen_s=tracks["unseen_s"].copy(),
        accelerations=np.column_stack([accelerations, np.zeros(len(tracks))]),
        yaw_rates=yaw_rates,
        stationary=trends.are_stationary(tracks),
        class_probabilities=class_votes / np.maximum(class_votes.sum(axis=1), 1e-30)[:, None],
        seen_by=tracks["seen_by"][:, : len(sources)].copy(),
        sources=sources,
    ).transformed(invert(frame.fixed_from_base))
    # Objects stand on the road as the vehicle does, also on a slope.
    return replace(in_base, rotations=yaw_rotations(in_base.yaws))


def readings_of(tracks: Table, look: Look) -> Readings:
    axes = look.error_axes(tracks["position"], tracks["velocity"], tracks["probability"])
    return Readings(axes, look.source.errors.from_pictures, look.lag_s)


def box_ids(boxes: Detections, look: Look) -> Rows:
    """Two sources may use the same numbers."""
    return boxes.ids * MAX_SOURCES + look.slot


def _first_velocities(boxes: Detections, look: Look) -> Floats:
    """Their covariance, if the objects move. Vehicles go along their length, and walkers slowly."""
    spreads = np.full((len(boxes), 2), ANY_SPEED_M_S)
    if Trust.SHAPE in look.source.trust and Trust.VELOCITY not in look.source.trust:
        spreads[:, 1] = spreads[boxes.sizes[:, 0] < WALKER_LENGTH_M, 0] = WALKING_M_S
    axes = yaw_rotations(boxes.yaws)[:, :2, :2] * spreads[:, None]
    return np.asarray(axes @ axes.swapaxes(1, 2))


def _correct_shape(tracks: Table, boxes: Detections, look: Look) -> None:
    shape, votes, measured = tracks["shape"], tracks["heading_votes"], shapes_of(boxes)
    if Trust.SHAPE not in look.source.trust:
        unshaped = ~votes.any(axis=1)  # its outline is better than none
        shape[unshaped] = measured[unshaped]
        return
    noises = np.full(shape.shape, SHAPE_ERROR**2)
    agrees = shapes.correct(shape, tracks["shape_variances"], measured, noises)
    shapes.vote_on_front(votes, shape, tracks["velocity"], boxes.heading_confidences, agrees)
    shapes.face_the_majority(votes, shape, VOTE_LEAD)


def _vote_on_class(tracks: Table, boxes: Detections, look: Look) -> None:
    rows = np.flatnonzero(boxes.labels != UNKNOWN)
    votes, labels, held = tracks["class_votes"], boxes.labels[rows], tracks["label"][rows]
    votes[rows, labels] += boxes.probabilities[rows]
    overtaken = (held == UNKNOWN) | (votes[rows, labels] > VOTE_LEAD * votes[rows, held])
    tracks["label"][rows[overtaken]] = labels[overtaken]
    tracks["sure_of_class"][rows] |= Trust.CLASS in look.source.trust
