"""One track's life in words, written down as the tracker decides it."""

import numpy as np

from sparse4d_ros.tracking.columns import Table
from sparse4d_ros.tracking.looks import Look
from sparse4d_ros.tracking.neighbours import Rows


class Journal:
    def __init__(self, track_id: int) -> None:
        self.track_id = track_id
        self.entries: list[tuple[int, str]] = []  # stamps, and what happened
        self.has_ended = False

    def looked(self, look: Look, ids: Rows, expected: Table) -> None:
        """`ids` are the boxes' tracks, and `expected` the tracks as they were before."""
        name, boxes = look.source.name, look.boxes[ids == self.track_id]
        track = expected[expected["id"] == self.track_id]
        if not len(boxes):
            places = np.column_stack([track["position"], np.zeros(len(track))])
            if track["in_sight"].any() and look.covers(places).all():
                self.entries.append((look.stamp_ns, f"{name}: missed"))
            return
        place = complex(*boxes.centers[0, :2])
        ray = place - complex(*look.fixed_from_sensor[:2, 3])
        text = f"{name}: {boxes.names[0]} {boxes.probabilities[0]:.2f} at {abs(ray):.1f} m"
        if len(track):
            predicted = complex(*(track["position"] - look.lag_s * track["velocity"])[0])
            residual = (place - predicted) * np.exp(-1j * np.angle(ray))
            text += f", off by {residual.real:+.2f} m along the ray, {residual.imag:+.2f} m across"
        else:
            text += ": born, since this box reached the birth probability and fitted no track"
        self.entries.append((look.stamp_ns, text))

    def merged(self, stamp_ns: int, senior_id: int, junior_id: int) -> None:
        if senior_id == self.track_id and junior_id >= 0:
            self.entries.append((stamp_ns, f"took in track {junior_id}, which overlapped it"))
        elif junior_id == self.track_id:
            self._end(stamp_ns, f"merged into track {senior_id}, which had the stronger boxes")

    def deleted(self, stamp_ns: int, tracks: Table, reason: str | None = None) -> None:
        for track in tracks[tracks["id"] == self.track_id]:
            unseen = f"unseen for {track['unseen_s']:.1f} s"
            why = reason or unseen + ("" if track["confirmed"] else ", and never confirmed")
            self._end(stamp_ns, f"deleted: {why}")

    def _end(self, stamp_ns: int, text: str) -> None:
        self.entries.append((stamp_ns, text))
        self.has_ended = True
