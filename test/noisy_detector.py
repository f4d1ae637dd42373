"""Real tracks, turned into detections with the faults of the released model."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.interpolate import CubicSpline
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist
from scipy.stats import chi2

from sparse4d_ros.evaluation.scorer import Scorer
from sparse4d_ros.geometry.annotations import Annotations
from sparse4d_ros.geometry.forecasts import STEPS, forecast
from sparse4d_ros.geometry.poses import interpolate, invert, yaw_rotations
from sparse4d_ros.geometry.results import Detections, TrackState
from sparse4d_ros.recordings.nuscenes.categories import DETECTION_CLASSES
from sparse4d_ros.recordings.nuscenes.dataroot import Dataroot
from sparse4d_ros.tracking.manager import TrackManager


def true_frames(dataroot, scene, steps=1):
    """(frame, annotations) at the keyframes, and at `steps` - 1 moments between each two."""
    frames = [dataroot.keyframe(token, images=False) for token in dataroot.sample_tokens(scene)]
    truths = [dataroot.annotations(frame.token) for frame in frames]
    paths = _paths(frames, truths) if steps > 1 else {}
    for index, (frame, truth) in enumerate(zip(frames, truths, strict=True)):
        yield frame, truth.transformed(invert(frame.map_from_base))
        if index + 1 == len(frames):
            return
        after, staying = frames[index + 1], truth[np.isin(truth.ids, truths[index + 1].ids)]
        for fraction in np.arange(1, steps) / steps:
            stamp_ns = frame.stamp_ns + round(fraction * (after.stamp_ns - frame.stamp_ns))
            pose = interpolate(frame.fixed_from_base, after.fixed_from_base, fraction)
            centers, velocities = (
                np.array([paths[id_](stamp_ns / 1e9, order) for id_ in staying.ids])
                for order in (0, 1)
            )
            between = replace(staying, centers=centers, velocities=velocities)
            moment = replace(frame, stamp_ns=stamp_ns, fixed_from_base=pose, token=None)
            yield moment, between.transformed(invert(pose))


def _paths(frames, truths):
    points = {}
    for frame, truth in zip(frames, truths, strict=True):
        for id_, center in zip(truth.ids, truth.centers, strict=True):
            points.setdefault(id_, {})[frame.stamp_ns / 1e9] = center
    return {
        id_: CubicSpline(list(path), list(path.values()), bc_type="natural")
        for id_, path in points.items()
        if len(path) > 1
    }


@dataclass
class NoisyDetector:
    """Mean errors of about 0.55 m and 0.22 m/s. Its noise is not the one the filter assumes."""

    seed: int = 0
    persistence_s: float = 1.0
    persistent_share: float = 0.8
    missed_share: float = 0.1
    id_breaks_per_s: float = 0.1
    false_boxes: float = 2.0  # a frame
    has_ids: bool = True

    def __post_init__(self):
        self._rng = np.random.default_rng(self.seed)
        self._errors, self._ids = {}, {}
        self._next_id, self._stamp_ns = 0, 0

    def __call__(self, frame, truth: Annotations) -> Detections:
        rng, dt_s = self._rng, abs(frame.stamp_ns - self._stamp_ns) / 1e9
        self._stamp_ns = frame.stamp_ns
        truth = truth[np.hypot(*truth.centers[:, :2].T) < 55]
        noise = self._noise(truth.ids, dt_s)
        ids = self._network_ids(truth.ids, dt_s)
        real = np.flatnonzero(truth.visible & (rng.random(len(truth)) > self.missed_share))
        false = rng.choice(len(truth), rng.poisson(self.false_boxes) if len(truth) else 0)
        rows, is_false = np.r_[real, false], np.arange(len(real) + len(false)) >= len(real)
        boxes, noise, count = truth[rows], noise[rows], len(rows)

        places = boxes.centers[:, :2] @ [1, 1j]
        ranges_m = np.abs(places)
        along, across = 0.17 + 0.021 * ranges_m, 0.09 + 0.0055 * ranges_m
        places += (along * noise[:, 0] + 1j * across * noise[:, 1]) * places / ranges_m
        places[is_false] = rng.uniform(-40, 40, (len(false), 2)) @ [1, 1j]
        velocities = np.nan_to_num(boxes.velocities)
        speeds = np.linalg.norm(velocities, axis=1, keepdims=True)
        velocities[:, :2] += (0.16 + 0.025 * speeds) * noise[:, 2:4]
        turns = 0.1 * noise[:, 4] + np.pi * (rng.random(count) < 0.05)
        probabilities = np.clip(0.85 - 0.01 * ranges_m + 0.15 * noise[:, 5], 0.05, 0.99)
        probabilities[is_false] = 0.15 + rng.exponential(0.08, len(false)).clip(max=0.5)
        confused = (rng.random(count) < 0.02) & (boxes.labels < 2)  # cars and trucks
        return Detections(
            centers=np.column_stack([places.real, places.imag, boxes.centers[:, 2]]),
            sizes=boxes.sizes * np.exp(rng.normal(0, 0.08, (count, 3))),
            rotations=yaw_rotations(boxes.yaws + turns),
            velocities=velocities,
            labels=boxes.labels ^ confused,
            ids=np.r_[ids[real], [self._new_id() for _ in false]].astype(np.int64),
            classes=truth.classes,
            scores=probabilities * np.exp(-along),
            probabilities=probabilities,
            heading_confidences=np.full(count, 0.9),
        )

    def _noise(self, ids, dt_s):
        kept = np.exp(-dt_s / self.persistence_s)
        first, drift, fresh = self._rng.normal(size=(3, len(ids), 6))
        before = np.reshape(
            [self._errors.get(*pair) for pair in zip(ids, first, strict=True)], (-1, 6)
        )
        lasting = kept * before + np.sqrt(1 - kept**2) * drift
        self._errors = dict(zip(ids, lasting, strict=True))
        return np.sqrt(self.persistent_share) * lasting + np.sqrt(1 - self.persistent_share) * fresh

    def _network_ids(self, ids, dt_s):
        breaks = self._rng.random(len(ids)) < self.id_breaks_per_s * dt_s
        for id_, broken in zip(ids, breaks, strict=True):
            if broken or id_ not in self._ids or not self.has_ids:
                self._ids[id_] = self._new_id()
        return np.array([self._ids[id_] for id_ in ids], np.int64)

    def _new_id(self):
        self._next_id += 1
        return self._next_id


def inside_ellipses(tracks, truth):
    """For positions and for velocities, whether each error is inside the 95% ellipse."""
    distances = cdist(tracks.centers[:, :2], truth.centers[:, :2])
    distances[tracks.labels[:, None] != truth.labels] = 4
    rows, columns = linear_sum_assignment(np.minimum(distances, 4) ** 2)
    close = (distances[rows, columns] < 4) & np.isfinite(truth.velocities[columns, 0])
    tracks, truth = tracks[rows[close]], truth[columns[close]]
    errors = np.stack([tracks.centers - truth.centers, tracks.velocities - truth.velocities])
    covariances = np.stack([tracks.position_covariances, tracks.velocity_covariances])
    errors, inverses = errors[..., :2], np.linalg.inv(covariances[..., :2, :2])
    return np.einsum("kni,knij,knj->nk", errors, inverses, errors) < chi2.ppf(0.95, 2)


def track_real_objects(nuscenes, steps, has_ids=True):
    dataroot, detect = Dataroot(nuscenes / "minival-tables"), NoisyDetector(1, has_ids=has_ids)
    scorer, manager, inside = Scorer(DETECTION_CLASSES), TrackManager(DETECTION_CLASSES), []
    for scene in dataroot.scene_names():
        manager.reset()
        for frame, truth in true_frames(dataroot, scene, steps):
            found = detect(frame, truth)
            _, tracks = manager.update(found, frame)
            scorer.add(frame, found, tracks, truth if frame.token else None)
            if frame.token:
                inside.extend(inside_ellipses(tracks, truth[truth.visible]))
    return scorer, np.mean(inside, axis=0)


def forecast_errors(dataroot, scene, tracked):
    """A row for each tracked box with 3 s of annotations to come, from (frame, tracks) pairs."""
    truths = {token: dataroot.annotations(token) for token in dataroot.sample_tokens(scene)}
    tokens, rows = list(truths), []
    for frame, tracks in tracked:
        if frame.token not in tokens[:-STEPS]:
            continue
        truth, later = truths[frame.token], truths[tokens[tokens.index(frame.token) + STEPS]]
        _, now, then = np.intersect1d(truth.ids, later.ids, return_indices=True)
        tracks = tracks[tracks.states == TrackState.CONFIRMED].transformed(frame.map_from_base)
        distances = cdist(truth.centers[now, :2], tracks.centers[:, :2]).clip(max=2)
        paired = np.array(linear_sum_assignment(distances))
        ours, found = paired[:, distances[tuple(paired)] < 2]
        truth, later, tracks = truth[now[ours]], later[then[ours]], tracks[found]
        ahead = forecast(tracks)
        errors = (ahead.centers[:, -1] - later.centers)[:, :2]
        straight = (tracks.centers + 3 * tracks.velocities - later.centers)[:, :2]
        sigmas = np.einsum("ni,nij,nj->n", errors, np.linalg.inv(ahead.covariances[:, -1]), errors)
        moves = np.hypot(*(later.centers - truth.centers)[:, :2].T) > 3
        turns = (truth.sizes[:, 0] > 2) & (np.cos(later.yaws - truth.yaws) < np.cos(np.radians(15)))
        columns = np.hypot(*errors.T), np.hypot(*straight.T), sigmas < chi2.ppf(0.95, 2)
        rows += zip(*columns, moves, moves & turns, truth.ids, strict=True)
    return np.rec.fromrecords(rows, names="error_m,straight_m,inside,moves,turns,id")


def tracked_real_objects(dataroot, scene, steps, seed):
    manager, detect = TrackManager(DETECTION_CLASSES), NoisyDetector(seed)
    for frame, truth in true_frames(dataroot, scene, steps):
        yield frame, manager.update(detect(frame, truth), frame)[1]
