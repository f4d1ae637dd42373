"""The life cycle of tracks, in the fixed frame and in seconds, whatever the sources' rates."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from sparse4d_ros.errors import InputError, unknown_name
from sparse4d_ros.geometry.frames import Frame
from sparse4d_ros.geometry.results import Detections, Tracks
from sparse4d_ros.tracking import existence, table
from sparse4d_ros.tracking.association import duplicates, match
from sparse4d_ros.tracking.columns import empty_table
from sparse4d_ros.tracking.echoes import find_echoes
from sparse4d_ros.tracking.journal import Journal
from sparse4d_ros.tracking.looks import Channels, Look
from sparse4d_ros.tracking.neighbours import Rows
from sparse4d_ros.tracking.network_source import network_observation, with_covariances
from sparse4d_ros.tracking.settings import TrackSettings
from sparse4d_ros.tracking.sources import Mask, Observation

KEEP_SHARE = 0.75  # of the birth probability: a weaker box does not keep a track alive
TENTATIVE_PATIENCE_S = 0.55  # one missed frame at 2 Hz
FAINT_PATIENCE_S = 1.2  # for one that lacks only a sure box to be confirmed
LATEST_S = 10.0  # how much older than the newest an observation may be
SENIORS_COLUMNS = "id", "age_s", "established", "confirmed", "overlap_s", "class_votes"
NO_TRACK = -1
FIRST_LOOSE_ID = 10**9  # boxes without a track count from here, so that tracks' IDs stay short


class TrackManager:
    """Give it each source's observations as they come, and ask for the tracks at any time."""

    def __init__(self, classes: tuple[str, ...], settings: TrackSettings | None = None) -> None:
        self.classes = tuple(classes)
        self.settings = settings or TrackSettings()
        for name in self.settings.birth_probability_by_class:
            if name not in (*classes, "unknown"):
                raise unknown_name("class", name, classes)
        self._tracks = empty_table(0, len(self.classes))  # oldest first
        self._now_ns: int | None = None
        self.journal: Journal | None = None  # set one to have a track explained
        self.reset(restart_ids=True)

    def reset(self, restart_ids: bool = False) -> None:
        """Forget all tracks. Their IDs are not used again, unless for another recording."""
        if self.journal:
            self.journal.deleted(self._now_ns or 0, self._tracks, "all tracks were cleared")
        if restart_ids:
            self._next_id = 0
        self._tracks, self._now_ns, self._channels = self._tracks[:0], None, Channels()

    def update(
        self,
        detections: Detections,
        frame: Frame,
        left_out: Collection[str] = (),
        warming_up: bool = False,
    ) -> tuple[Detections, Tracks]:
        """Observe the network's boxes. Returns them under their tracks' IDs, and the tracks."""
        seen = network_observation(detections, frame, self.settings, left_out, warming_up)
        ids = self.observe(seen)
        ids = np.where(ids == NO_TRACK, FIRST_LOOSE_ID + detections.ids, ids)
        detections = with_covariances(detections, frame, seen)
        return replace(detections, ids=ids), self.tracks_at(frame)

    def observe(self, observation: Observation) -> Rows:
        """Returns each box's track ID, or NO_TRACK. A late observation counts at its own time."""
        look, dt_s = self._advance_for(observation)
        boxes, expected = look.boxes, self._tracks.copy() if self.journal else self._tracks
        births = existence.birth_probabilities(boxes, self.settings)
        rows, echoes = self._associate(look, boxes.probabilities >= KEEP_SHARE * births)
        born = (rows < 0) & ~echoes & (boxes.probabilities >= births)
        if look.source.weight and born.any():
            new = table.started(boxes[born], look)
            new["id"] = NO_TRACK  # until it has outlived the merging
            rows[born] = len(self._tracks) + np.arange(len(new))
            self._tracks = np.concatenate([self._tracks, new], dtype=new.dtype)
        table.correct(self._tracks, rows[rows >= 0], boxes[rows >= 0], look, self.settings)
        kept = self._merge_tracks(rows, dt_s, look)

        unnumbered = np.flatnonzero(kept & (self._tracks["id"] == NO_TRACK))
        self._tracks["id"][unnumbered] = self._next_id + np.arange(len(unnumbered))
        self._next_id += len(unnumbered)
        ids = np.append(np.where(kept, self._tracks["id"], NO_TRACK), NO_TRACK)[rows]
        self._keep(kept)
        if self.journal:
            self.journal.looked(look, ids, expected)
        return ids

    def tracks_at(self, frame: Frame) -> Tracks:
        """At the frame's stamp, in its base frame. This changes nothing."""
        tracks = self._tracks
        if self._now_ns not in (None, frame.stamp_ns):
            tracks, dt_s = tracks.copy(), (frame.stamp_ns - self._now_ns) / 1e9
            table.predict(tracks, dt_s)
            tracks["unseen_s"] = np.maximum(self._tracks["unseen_s"] + dt_s, 0)
            existence.forget(tracks, self._channels.silent_slots(frame.stamp_ns))
        shown = tracks.take(existence.shown(tracks, self.settings))
        return table.published(shown, self.classes, self._channels.names, frame)

    def _advance_for(self, observation: Observation) -> tuple[Look, float]:
        before_ns = observation.stamp_ns if self._now_ns is None else self._now_ns
        dt_s = (observation.stamp_ns - before_ns) / 1e9
        if dt_s < -LATEST_S:
            raise InputError(f"an observation of {observation.source.name} is {-dt_s:.1f} s late")
        now_ns = max(before_ns, observation.stamp_ns)
        look = self._channels.look(observation, now_ns)
        self._now_ns = now_ns
        if dt_s > 0:
            self._age(dt_s, now_ns)
        return look, max(dt_s, 0.0)

    def _age(self, dt_s: float, now_ns: int) -> None:
        tracks = self._tracks
        if silent := self._channels.silent_slots(now_ns):
            existence.forget(tracks, silent)
        patience_s = np.where(tracks["established"], FAINT_PATIENCE_S, TENTATIVE_PATIENCE_S)
        awaited = tracks["confirmed"] | (tracks["absent_s"] <= patience_s)
        table.predict(tracks, dt_s)
        alive = tracks["in_sight"] | awaited & (tracks["absent_s"] <= self.settings.cooldown_s)
        if self.journal:
            self.journal.deleted(now_ns, tracks[~alive])
        self._keep(alive)

    def _associate(self, look: Look, strong: Mask) -> tuple[Rows, Mask]:
        """For each box, its track's row or -1, and whether it is an echo of another."""
        boxes, usable, count = look.boxes[strong], np.flatnonzero(strong), len(strong)
        rows, echoes = np.full(count, -1), np.zeros(count, bool)
        if look.source.errors.from_pictures:
            echoes[usable] = find_echoes(boxes, look)
        matched_rows, matched_boxes = match(self._tracks, boxes, echoes[usable], look)
        rows[usable[matched_boxes]] = matched_rows
        return rows, echoes

    def _merge_tracks(self, rows: Rows, dt_s: float, look: Look) -> Mask:
        """Of two tracks on one object, the senior's ID stays, with the fresher estimate.

        Returns which tracks are left, and redirects the boxes' `rows`.
        """
        tracks = self._tracks
        kept = np.ones(len(tracks), bool)
        shown = existence.shown(tracks, self.settings)
        for senior, junior in duplicates(tracks, shown, dt_s, look):
            if not (kept[senior] and kept[junior]):
                continue
            kept[junior] = False
            if self.journal:
                self.journal.merged(look.stamp_ns, *tracks["id"][[senior, junior]])
            if tracks["in_sight"][junior] and not tracks["in_sight"][senior]:
                rows[rows == senior], rows[rows == junior] = -1, senior
                for column in SENIORS_COLUMNS:
                    tracks[column][junior] = tracks[column][senior]
                tracks[senior] = tracks[junior]
        return kept

    def _keep(self, kept: Mask) -> None:
        if not kept.all():
            self._tracks = self._tracks.compress(kept)
