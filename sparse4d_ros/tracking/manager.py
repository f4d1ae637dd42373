"""The life cycle of tracks, in the fixed frame and in seconds, whatever the frame rate."""

from dataclasses import replace

import numpy as np

from sparse4d_ros.errors import unknown_name
from sparse4d_ros.geometry.frames import Frame
from sparse4d_ros.geometry.poses import Floats
from sparse4d_ros.geometry.results import Detections, Tracks
from sparse4d_ros.tracking import table
from sparse4d_ros.tracking.association import duplicates, match
from sparse4d_ros.tracking.echoes import Mask, find_echoes
from sparse4d_ros.tracking.neighbours import Rows
from sparse4d_ros.tracking.settings import TrackSettings

KEEP_SHARE = 0.75  # of the birth probability: a weaker box does not keep a track alive
TENTATIVE_PATIENCE_S = 0.55  # one missed frame at 2 Hz


class TrackManager:
    def __init__(self, classes: tuple[str, ...], settings: TrackSettings | None = None) -> None:
        self.classes = tuple(classes)
        self.settings = settings = settings or TrackSettings()
        births = dict.fromkeys(classes, settings.birth_probability)
        for name in settings.birth_probability_by_class:
            if name not in births:
                raise unknown_name("class", name, classes)
        self._births = np.array([*(births | settings.birth_probability_by_class).values()])
        self.reset(restart_ids=True)

    def reset(self, restart_ids: bool = False) -> None:
        """Forget all tracks. Their IDs are not used again, unless for another recording."""
        if restart_ids:
            self._next_id = 0
        self._tracks = table.empty_table(0, len(self.classes))  # oldest first
        self._loose_ids: dict[int, int] = {}  # ours for the network's, of boxes without a track
        self._stamp_ns: int | None = None

    def update(self, detections: Detections, frame: Frame) -> tuple[Detections, Tracks]:
        """Returns the same boxes under their tracks' IDs, and the tracks. All in the base frame."""
        dt_s = self._advance_to(frame.stamp_ns)
        boxes, ego = detections.transformed(frame.fixed_from_base), frame.fixed_from_model[:2, 3]
        rows, echoes = self._associate(boxes, ego)
        loose = rows < 0
        ids = np.empty(len(boxes), np.int64)
        ids[~loose] = self._tracks["id"][rows[~loose]]
        ids[loose] = self._ids_for(boxes.ids[loose])

        born = np.flatnonzero(loose & ~echoes & (boxes.probabilities >= self._births[boxes.labels]))
        if len(born):
            rows[born] = len(self._tracks) + np.arange(len(born))
            new = table.started(boxes[born], ids[born])
            self._tracks = np.concatenate([self._tracks, new], dtype=new.dtype)
        self._correct(rows[rows >= 0], boxes[rows >= 0], ego)
        self._merge_tracks(ids, dt_s)

        loose[born] = ~(ids[born, None] == self._tracks["id"]).any(axis=1)  # if merged away at once
        self._loose_ids = dict(zip(boxes.ids[loose].tolist(), ids[loose].tolist(), strict=True))
        tracks = table.published(self._tracks.take(self._shown()), self.classes, frame)
        return replace(detections, ids=ids), tracks

    def _advance_to(self, stamp_ns: int) -> float:
        dt_s = 0.0 if self._stamp_ns is None else (stamp_ns - self._stamp_ns) / 1e9
        if dt_s < 0:
            self.reset()
        self._stamp_ns = stamp_ns
        unseen_s = self._tracks["unseen_s"]
        alive = unseen_s + dt_s <= self.settings.cooldown_s
        alive &= (self._tracks["confirmed"] == 1) | (unseen_s <= TENTATIVE_PATIENCE_S)
        alive |= unseen_s == 0  # it gets its chance in this frame, however slow the cameras
        if not alive.all():
            self._tracks = self._tracks.compress(alive)
        table.predict(self._tracks, max(dt_s, 1e-6))
        return dt_s

    def _associate(self, boxes: Detections, ego: Floats) -> tuple[Rows, Mask]:
        """For each box, its track's row or -1, and whether it is an echo of another."""
        usable = np.flatnonzero(boxes.probabilities >= KEEP_SHARE * self._births[boxes.labels])
        rows, echoes, boxes = np.full(len(boxes), -1), np.zeros(len(boxes), bool), boxes[usable]
        echoes[usable] = find_echoes(boxes, ego, self.settings)
        errors = table.errors_of(self._tracks, ego, self.settings)
        matched_rows, matched_boxes = match(self._tracks, boxes, echoes[usable], errors)
        rows[usable[matched_boxes]] = matched_rows
        return rows, echoes

    def _correct(self, rows: Rows, boxes: Detections, ego: Floats) -> None:
        seen = self._tracks.take(rows)
        table.correct(seen, boxes, ego, self.settings)
        self._tracks.put(rows, seen)

    def _ids_for(self, network_ids: Rows) -> Rows:
        """A box without a track keeps one ID for as long as the network does."""
        ids = np.array([self._loose_ids.get(id_, -1) for id_ in network_ids.tolist()], np.int64)
        new = np.flatnonzero(ids < 0)
        ids[new] = self._next_id + np.arange(len(new))
        self._next_id += len(new)
        return ids

    def _merge_tracks(self, ids: Rows, dt_s: float) -> None:
        """Of two tracks on one object, the senior's ID stays, with the fresher estimate."""
        tracks = self._tracks
        kept = np.ones(len(tracks), bool)
        pairs = duplicates(tracks, self._shown(), dt_s, self.settings.position_error_m)
        for senior, junior in pairs:
            if not (kept[senior] and kept[junior]):
                continue
            kept[junior] = False
            if tracks["unseen_s"][senior] > 0 and tracks["unseen_s"][junior] == 0:
                ids[ids == tracks["id"][junior]] = tracks["id"][senior]
                for column in ("id", "age_s", "confirmed", "overlap_s", "class_votes"):
                    tracks[column][junior] = tracks[column][senior]
                tracks[senior] = tracks[junior]
        if not kept.all():
            self._tracks = tracks.compress(kept)

    def _shown(self) -> Rows:
        limits_s = np.where(self._tracks["confirmed"], self.settings.coast_s, 0.0)
        return np.flatnonzero(self._tracks["unseen_s"] <= limits_s)
