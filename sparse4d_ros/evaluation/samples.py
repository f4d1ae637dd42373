"""The boxes of one scored frame: in the map frame, and only those that nuScenes would keep."""

from dataclasses import dataclass, field

import numpy as np
from scipy.spatial.distance import cdist

from sparse4d_ros.geometry.annotations import Annotations
from sparse4d_ros.geometry.boxes import Boxes
from sparse4d_ros.geometry.poses import Floats
from sparse4d_ros.recordings.nuscenes.categories import attribute_of

MATCH_M = 2.0  # within which a box counts as found, for the error terms and for tracking
WIDEST_MATCH_M = 4.0  # of the limits that AP is the mean over
CYCLES = ("bicycle", "motorcycle")
BOX = np.dtype(
    [
        ("id", "i8"),
        ("name", "O"),
        ("attribute", "O"),
        ("score", "f8"),
        ("range_m", "f8"),
        ("length_m", "f8"),  # the longer side on the ground; of a found box, its true box's
        ("translation", "f8", 3),
        ("size", "f8", 3),
        ("yaw", "f8"),
        ("velocity", "f8", 2),
        ("step", "f8", 2),  # the move since the frame before, scored or not; NaN if it is new
    ]
)


@dataclass(frozen=True, eq=False)
class Sample:
    scene: int
    stamp_ns: int
    truth: np.ndarray  # of BOX, as are the others
    outputs: dict[str, np.ndarray] = field(default_factory=dict)


def box_rows(boxes: Boxes, before: Boxes | None, ego: Floats) -> np.ndarray:
    rows = np.zeros(len(boxes), BOX)
    if not len(boxes):
        return rows
    rows["id"], rows["name"] = boxes.ids, boxes.names
    rows["score"] = getattr(boxes, "scores", -1.0)
    rows["range_m"] = np.linalg.norm(boxes.centers[:, :2] - ego[:2], axis=1)
    rows["translation"], rows["size"], rows["yaw"] = boxes.centers, boxes.sizes, boxes.yaws
    rows["velocity"], rows["step"] = boxes.velocities[:, :2], np.nan
    rows["length_m"] = boxes.sizes[:, :2].max(axis=1)
    speeds = np.linalg.norm(rows["velocity"], axis=1)
    rows["attribute"] = list(map(attribute_of, rows["name"], speeds))
    if before is not None:
        _, now, then = np.intersect1d(boxes.ids, before.ids, return_indices=True)
        rows["step"][now] = boxes.centers[now, :2] - before.centers[then, :2]
    return rows


def center_distances(rows: np.ndarray, columns: np.ndarray) -> Floats:
    """Seen from above."""
    return np.asarray(cdist(rows["translation"][:, :2], columns["translation"][:, :2]))


def take_true_lengths(found: np.ndarray, truth: np.ndarray) -> None:
    """So that a box counts in its object's band of size, even if its own size is off."""
    if len(found) and len(truth):
        distances = distances_in_class(found, truth)
        near = distances.min(axis=1) < WIDEST_MATCH_M
        found["length_m"][near] = truth["length_m"][distances.argmin(axis=1)[near]]


def distances_in_class(rows: np.ndarray, others: np.ndarray) -> Floats:
    """Infinite between classes."""
    return np.where(rows["name"][:, None] == others["name"], center_distances(rows, others), np.inf)


def kept_rows(
    rows: np.ndarray, ranges_m: dict[str, float], bicycle_racks: Annotations | None
) -> np.ndarray:
    """Those within their class's range, less unknown obstacles and cycles in racks."""
    kept = rows["range_m"] < np.array([ranges_m.get(name, 0) for name in rows["name"]])
    if bicycle_racks is not None and len(bicycle_racks):
        offsets = (rows["translation"] - bicycle_racks.centers[:, None]) @ bicycle_racks.rotations
        racked = (np.abs(offsets) <= bicycle_racks.sizes[:, None] / 2).all(axis=2).any(axis=0)
        kept &= ~(racked & np.isin(rows["name"], CYCLES))
    return np.asarray(rows[kept])
