"""Our own network, as one of the tracker's sources."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from sparse4d_ros.geometry.frames import Frame
from sparse4d_ros.geometry.poses import invert, transform_covariances
from sparse4d_ros.geometry.results import Detections
from sparse4d_ros.network.spec import ModelSpec
from sparse4d_ros.tracking.box_errors import camera_errors
from sparse4d_ros.tracking.settings import TrackSettings
from sparse4d_ros.tracking.shapes import SHAPE_ERROR, YAW, Z
from sparse4d_ros.tracking.sources import FieldOfView, Observation, Source, Trust

NAME = "cameras"
TRUST = Trust.POSITION | Trust.VELOCITY | Trust.SHAPE | Trust.IDENTITY | Trust.SCORE
# A box's score also falls with range, but an object that scores 0.5 is hardly in doubt.
SCORE_CURVE = (0.0, 0.3, 0.5, 1.0), (0.0, 0.3, 0.9, 1.0)


def for_model(settings: TrackSettings, spec: ModelSpec) -> TrackSettings:
    """With the model's errors, where the user has given none."""
    return replace(
        settings,
        position_error_m=settings.position_error_m or spec.position_error_m,
        velocity_error_m_s=settings.velocity_error_m_s or spec.velocity_error_m_s,
    )


def network_observation(
    detections: Detections,
    frame: Frame,
    settings: TrackSettings,
    left_out: Collection[str] = (),
    warming_up: bool = False,
) -> Observation:
    errors = camera_errors(
        settings.position_error_m or ModelSpec.position_error_m,
        settings.velocity_error_m_s or ModelSpec.velocity_error_m_s,
    )
    source = Source(NAME, replace(errors, guesses_speed=warming_up), TRUST, _view(frame, left_out))
    boxes = replace(detections, scores=np.interp(detections.scores, *SCORE_CURVE))
    boxes = boxes.transformed(frame.fixed_from_base)
    return Observation(source, frame.stamp_ns, boxes, frame.fixed_from_model)


def with_covariances(detections: Detections, frame: Frame, seen: Observation) -> Detections:
    """`seen` is the observation that was made of those detections."""
    boxes, covariances = seen.boxes, np.zeros((len(detections), 3, 3))
    axes = seen.error_axes(boxes.centers, boxes.velocities, boxes.probabilities)[:, :2, :2]
    covariances[:, :2, :2], covariances[:, 2, 2] = axes @ axes.swapaxes(1, 2), SHAPE_ERROR[Z] ** 2
    return replace(
        detections,
        position_covariances=transform_covariances(invert(frame.fixed_from_base), covariances),
        yaw_variances=np.full(len(boxes), SHAPE_ERROR[YAW] ** 2),
    )


def _view(frame: Frame, left_out: Collection[str]) -> FieldOfView:
    sectors = []
    for image in frame.images:
        if image.name not in left_out:
            x, y, _ = image.base_from_camera[:3, 2] @ frame.base_from_model[:3, :3]
            lens = image.intrinsics
            sectors.append((np.arctan2(y, x), 2 * np.arctan(lens.width / (2 * lens.fx))))
    return FieldOfView(sectors=tuple(sectors)) if frame.images or frame.missing else FieldOfView()
