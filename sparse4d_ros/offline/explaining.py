"""Runs a recording again, to tell the life of one of its tracks."""

from collections.abc import Iterable
from itertools import count

import numpy as np

from sparse4d_ros.drawing.track_story import CROPS, cameras_facing, crop, draw_story
from sparse4d_ros.errors import InputError
from sparse4d_ros.geometry.cameras import Rgb
from sparse4d_ros.geometry.frames import Frame
from sparse4d_ros.geometry.poses import Floats, transform_points
from sparse4d_ros.geometry.results import Result, TrackState
from sparse4d_ros.offline.running import RunSummary, results_of
from sparse4d_ros.perception.perception import Perception
from sparse4d_ros.tracking.journal import Journal


class TrackStory:
    """The tracker's journal, with what was published of the track and what the cameras showed."""

    def __init__(self, track_id: int) -> None:
        self.journal = Journal(track_id)
        self._start_ns: int | None = None
        self._status = ""
        self._places: list[tuple[Floats, Floats]] = []  # the track's and the vehicle's
        self._crops: list[Rgb] = []
        self._chances, self._stride = count(), 1

    @property
    def lines(self) -> list[str]:
        """In seconds from the first result."""
        start_ns = self._start_ns or 0
        return [f"{(ns - start_ns) / 1e9:7.2f} s  {text}" for ns, text in self.journal.entries]

    def picture(self) -> Rgb:
        paths = np.array(self._places)
        return draw_story(self._crops, paths[:, 0, :2], paths[:, 1, :2])

    def add(self, result: Result) -> None:
        frame, tracks = result.frame, result.tracks
        if self._start_ns is None:
            self._start_ns = frame.stamp_ns
        track = tracks[tracks.ids == self.journal.track_id]
        status = self._status and "not published"
        if len(track):
            images = [i for i in cameras_facing(frame, track) if i.name in result.cameras]
            state = TrackState(track.states[0]).name.lower()
            cameras = " and ".join(image.name for image in images) or "no camera"
            status = f"published as a {state} {track.names[0]}, in the view of {cameras}"
            place = transform_points(frame.fixed_from_base, track.centers)[0]
            self._places.append((place, frame.fixed_from_base[:3, 3]))
            if images and next(self._chances) % self._stride == 0:
                caption = f"{(frame.stamp_ns - self._start_ns) / 1e9:.1f} s {state}"
                self._keep(crop(frame, images[0], track, caption))
        if status != self._status and not self.journal.has_ended:
            self.journal.entries.append((frame.stamp_ns, status))
        self._status = status

    def _keep(self, tile: Rgb) -> None:
        """However long the track lives, a few crops stay, evenly spread."""
        self._crops.append(tile)
        if len(self._crops) > 2 * CROPS:
            self._crops, self._stride = self._crops[::2], 2 * self._stride


def explain(perception: Perception, frames: Iterable[Frame], track_id: int) -> TrackStory:
    story, highest = TrackStory(track_id), -1
    perception.tracker.journal = story.journal
    for result in results_of(perception, frames, RunSummary(), None):
        story.add(result)
        highest = int(result.tracks.ids.max(initial=highest))
        if story.journal.has_ended:
            break
    if not story.journal.entries:
        raise InputError(f"there is no track {track_id}: this run has {highest + 1}, from 0 on")
    return story
