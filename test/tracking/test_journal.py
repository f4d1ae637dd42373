import numpy as np
import pytest
from made_up_boxes import CLASSES, box, detections_of, frame_at

from sparse4d_ros.tracking.journal import Journal
from sparse4d_ros.tracking.manager import TrackManager


def journal_of(track_id, frames, reset=False):
    """At 2 Hz."""
    manager = TrackManager(CLASSES)
    manager.journal = Journal(track_id)
    for time_s, boxes in zip(np.arange(len(frames)) / 2, frames, strict=True):
        manager.update(detections_of(boxes, frame_at(time_s)), frame_at(time_s))
    if reset:
        manager.reset()
    return [(stamp_ns / 1e9, text) for stamp_ns, text in manager.journal.entries]


def test_a_life_from_birth_to_deletion():
    born, seen, missed, deleted = journal_of(0, [[box(1, 20, 0)], [box(1, 20.5, 0.2)], *[[]] * 14])
    assert born[1].startswith("cameras: car 0.80 at 19.1 m: born")
    assert seen == (
        0.5,
        "cameras: car 0.80 at 19.6 m, off by +0.50 m along the ray, +0.19 m across",
    )
    assert (missed, deleted) == ((1, "cameras: missed"), (7, "deleted: unseen for 6.5 s"))


def test_a_blip_and_a_reset_say_so():
    blip, parked = [[box(1, 20, 0)], [], [], [], []], [[box(1, 20, 0)]] * 3
    assert journal_of(0, blip)[-1][1] == "deleted: unseen for 1.5 s, and never confirmed"
    assert journal_of(0, parked, reset=True)[-1] == (1, "deleted: all tracks were cleared")


@pytest.mark.parametrize(("track_id", "text"), [(0, "took in track 1"), (1, "merged into track 0")])
def test_both_sides_of_a_merge_are_told(track_id, text):
    frames = [[box(1, 20, 0), box(2, 26 - 2 * n, 0, vx=-4, probability=0.7)] for n in range(3)]
    assert [t for t, entry in journal_of(track_id, frames) if entry.startswith(text)] == [1]
