"""The life cycle of tracks, in the fixed frame and in seconds, whatever the frame rate."""

from dataclasses import replace

import numpy as np

from sparse4d_ros.errors import unknown_name
from sparse4d_ros.geometry.frames import Frame
from sparse4d_ros.geometry.poses import Floats, invert, yaw_of, yaw_rotations
from sparse4d_ros.geometry.results import Detections, Tracks, TrackState
from sparse4d_ros.tracking import table
from sparse4d_ros.tracking.association import (
    Rows,
    best_matches,
    log_densities,
    nearby_pairs,
    overlapping_pairs,
)
from sparse4d_ros.tracking.motion import observation
from sparse4d_ros.tracking.settings import TrackSettings
from sparse4d_ros.tracking.table import SIZE, YAW, Z

KEEP_SHARE = 0.5  # of the birth probability: a weaker box does not keep a track alive
MERGE_AFTER_S = 0.4

# Log odds that a box continues a track, on top of the density of its position.
ANY_BOX = 6.5
SAME_NETWORK_ID = 4.0
OTHER_CLASS = -2.5
TENTATIVE = -1.0
PER_UNSEEN_S = -0.5
PER_LOG_PROBABILITY = 1.5


class TrackManager:
    def __init__(self, classes: tuple[str, ...], settings: TrackSettings | None = None) -> None:
        self.classes = tuple(classes)
        self.settings = settings = settings or TrackSettings()
        births = dict.fromkeys(classes, settings.birth_probability)
        for name in settings.birth_probability_by_class:
            if name not in births:
                raise unknown_name("class", name, classes)
        self._births = np.array([*(births | settings.birth_probability_by_class).values()])
        self._next_id = 0
        self.reset()

    def reset(self) -> None:
        """Forget all tracks. Their IDs are not used again."""
        self._tracks = table.empty_table(0, len(self.classes))  # oldest first
        self._loose_ids: dict[int, int] = {}  # ours for the network's, of boxes without a track
        self._stamp_ns: int | None = None

    def update(self, detections: Detections, frame: Frame) -> tuple[Detections, Tracks]:
        """Returns the same boxes under their tracks' IDs, and the tracks. All in the base frame."""
        dt_s = self._advance_to(frame.stamp_ns)
        boxes = detections.transformed(frame.fixed_from_base)
        ego = frame.fixed_from_model[:2, 3]
        ids = self._continue_tracks(boxes, ego)
        loose = ids < 0
        ids[loose] = self._ids_for(boxes.ids[loose])
        self._start_tracks(boxes, ids, loose, ego)
        self._merge_tracks(ids, dt_s)
        loose &= ~np.isin(ids, self._tracks["id"])
        self._loose_ids = dict(zip(boxes.ids[loose].tolist(), ids[loose].tolist(), strict=True))
        return replace(detections, ids=ids), self._published(frame)

    def _advance_to(self, stamp_ns: int) -> float:
        dt_s = 0.0 if self._stamp_ns is None else (stamp_ns - self._stamp_ns) / 1e9
        if dt_s < 0:
            self.reset()
        self._stamp_ns = stamp_ns
        # A track seen in the last frame gets its chance in this one, however slow the cameras.
        unseen_s, settings = self._tracks["unseen_s"], self.settings
        alive = (unseen_s == 0) | (unseen_s + dt_s <= settings.cooldown_s)
        if not alive.all():
            self._tracks = self._tracks[alive]
        table.predict(self._tracks, max(dt_s, 1e-6))
        return dt_s

    def _continue_tracks(self, boxes: Detections, ego: Floats) -> Rows:
        """Correct the tracks that have a box. Returns each box's track ID, or -1."""
        usable = np.flatnonzero(boxes.probabilities >= KEEP_SHARE * self._births[boxes.labels])
        errors = table.errors_of(self._tracks, ego, self.settings)
        rows, columns = self._match(boxes[usable], errors)
        seen = self._tracks[rows]
        table.correct(seen, boxes[usable[columns]], errors[rows])
        seen["confirmed"] |= seen["age_s"] >= self.settings.confirm_s
        self._tracks[rows] = seen
        ids = np.full(len(boxes), -1)
        ids[usable[columns]] = seen["id"]
        return ids

    def _match(self, boxes: Detections, errors: Floats) -> tuple[Rows, Rows]:
        tracks = self._tracks
        mean, covariance = table.motion_of(tracks).merged()
        observe, noise = observation(errors)
        expected = (observe[:, :2] @ mean[..., None])[..., 0]
        spread = observe[:, :2] @ covariance @ observe[:, :2].swapaxes(1, 2) + noise[:, :2, :2]
        rows, columns = nearby_pairs(expected, boxes.centers[:, :2])
        gains = (
            ANY_BOX
            + log_densities(boxes.centers[columns, :2] - expected[rows], spread[rows])
            + SAME_NETWORK_ID * (tracks["network_id"][rows] == boxes.ids[columns])
            + OTHER_CLASS * (tracks["label"][rows] != boxes.labels[columns])
            + TENTATIVE * (1 - tracks["confirmed"][rows])
            + PER_UNSEEN_S * tracks["unseen_s"][rows]
            + PER_LOG_PROBABILITY * np.log(boxes.probabilities[columns])
        )
        return best_matches(rows, columns, gains)

    def _ids_for(self, network_ids: Rows) -> Rows:
        """A box without a track keeps one ID for as long as the network does."""
        ids = np.array([self._loose_ids.get(id_, -1) for id_ in network_ids.tolist()], np.int64)
        new = np.flatnonzero(ids < 0)
        ids[new] = self._next_id + np.arange(len(new))
        self._next_id += len(new)
        return ids

    def _start_tracks(self, boxes: Detections, ids: Rows, loose: Rows, ego: Floats) -> None:
        born = loose & (boxes.probabilities >= self._births[boxes.labels])
        if born.any():
            new = table.started(boxes[born], ego, self.settings)
            new["id"], new["confirmed"] = ids[born], self.settings.confirm_s == 0
            self._tracks = np.concatenate([self._tracks, new])

    def _merge_tracks(self, ids: Rows, dt_s: float) -> None:
        """Of two tracks on one object, the older ID stays, with the fresher estimate."""
        tracks = self._tracks
        shown = np.flatnonzero(self._shown())
        shapes = tracks["shape"][shown]
        pairs = overlapping_pairs(tracks["position"][shown], shapes[:, SIZE], shapes[:, YAW])
        olders, youngers = shown[pairs[0]], shown[pairs[1]]
        overlap_s = tracks["overlap_s"][youngers] + dt_s
        tracks["overlap_s"] = 0.0
        tracks["overlap_s"][youngers] = overlap_s
        due = (overlap_s >= MERGE_AFTER_S) | (tracks["confirmed"][youngers] == 0)
        kept = np.ones(len(tracks), bool)
        for older, younger in zip(olders[due], youngers[due], strict=True):
            if not (kept[older] and kept[younger]):
                continue
            kept[younger] = False
            if tracks["unseen_s"][older] > 0 and tracks["unseen_s"][younger] == 0:
                ids[ids == tracks["id"][younger]] = tracks["id"][older]
                for column in ("id", "age_s", "confirmed", "overlap_s"):
                    tracks[column][younger] = tracks[column][older]
                tracks[older] = tracks[younger]
        if not kept.all():
            self._tracks = tracks[kept]

    def _shown(self) -> Rows:
        limits_s = np.where(self._tracks["confirmed"], self.settings.coast_s, 0.0)
        return np.asarray(self._tracks["unseen_s"] <= limits_s)

    def _published(self, frame: Frame) -> Tracks:
        tracks = self._tracks[self._shown()]
        _, covariance = table.motion_of(tracks).merged()
        position_covariances, velocity_covariances = np.zeros((2, len(tracks), 3, 3))
        position_covariances[:, :2, :2] = covariance[:, :2, :2]
        velocity_covariances[:, :2, :2] = covariance[:, 2:4, 2:4]
        position_covariances[:, 2, 2] = tracks["shape_variances"][:, Z] + table.SHAPE_ERROR[Z] ** 2
        velocity_covariances[:, 2, 2] = self.settings.velocity_error_m_s**2
        seen_states = np.where(tracks["confirmed"], TrackState.CONFIRMED, TrackState.TENTATIVE)
        in_base = Tracks(
            centers=np.column_stack([tracks["position"], tracks["shape"][:, Z]]),
            sizes=tracks["shape"][:, SIZE].copy(),
            rotations=yaw_rotations(tracks["shape"][:, YAW]),
            velocities=np.column_stack([tracks["velocity"], np.zeros(len(tracks))]),
            labels=tracks["label"].copy(),
            ids=tracks["id"].copy(),
            classes=self.classes,
            scores=tracks["score"] * np.exp(-tracks["unseen_s"]),
            heading_confidences=tracks["heading_votes"][:, 0] / tracks["heading_votes"].sum(axis=1),
            position_covariances=position_covariances,
            velocity_covariances=velocity_covariances,
            yaw_variances=tracks["shape_variances"][:, YAW] + table.SHAPE_ERROR[YAW] ** 2,
            states=np.where(tracks["unseen_s"] > 0, TrackState.COASTING, seen_states),
            ages_s=tracks["age_s"].copy(),
            unseen_s=tracks["unseen_s"].copy(),
        ).transformed(invert(frame.fixed_from_base))
        # Objects stand on the road as the vehicle does, also on a slope.
        return replace(in_base, rotations=yaw_rotations(yaw_of(in_base.rotations)))
