"""Random faults against one node. For the full soak, set SPARSE4D_SOAK_FRAMES=10000."""

import os
import time
from dataclasses import replace
from itertools import cycle

import numpy as np
import psutil
from ros.vehicle import Vehicle, launch_small, shifted, with_images, without
from std_srvs.srv import Trigger

from sparse4d_ros.geometry.frames import Picture
from sparse4d_ros.messages.reading import stamp_of
from sparse4d_ros.msg import TrackArray

FRAMES = int(os.environ.get("SPARSE4D_SOAK_FRAMES", 250))
SLACK_MB, LEAK_MB = 2.0, 0.0005  # a frame; keeping its pictures would take 0.02
FAULTS = (
    *("silent", "lossy", "corrupt", "frozen", "other clock", "stray", "no pose", "nan pose"),
    *("pose jump", "loop", "gap", "burst", "reset"),
)


class Drive:
    """The scene back and forth without end, at nuScenes' gaps."""

    def __init__(self, vehicle, scene):
        self.vehicle, self.sent = vehicle, 0
        self.stamp_ns = scene[0].stamp_ns
        self._frames, self._gaps_ms = cycle(scene + scene[-2:0:-1]), cycle([100, 100, 50])

    def next_frame(self):
        frame = next(self._frames)
        self.stamp_ns += next(self._gaps_ms) * 10**6
        self.sent += 1
        return shifted(frame, (self.stamp_ns - frame.stamp_ns) * 1e-9)

    def await_result(self, frame, patience_s):
        probe, until_s = self.vehicle.probe, time.monotonic() + patience_s
        stamps = {image.stamp_ns for image in frame.images}
        probe.wait(
            lambda: (
                (probe.tracks and stamp_of(probe.tracks[-1]) in stamps)
                or time.monotonic() > until_s
            )
        )

    def go_wrong(self, fault, rng):
        publisher, first = self.vehicle.publisher, self.next_frame()
        names = [image.name for image in first.images]
        bad = rng.choice(names, rng.integers(1, 7), replace=False).tolist()
        if fault in ("loop", "gap"):
            self.stamp_ns += round(rng.uniform(0.3, 30) * (1e9 if fault == "gap" else -1e9))
        if fault == "reset":
            self.vehicle.call(Trigger, "reset", Trigger.Request())
        for _ in range(1 if fault == "stray" else rng.integers(1, 12)):
            frame = self.next_frame()
            if fault != "no pose":
                publisher.publish_poses(with_images(frame, lambda i: spoilt_pose(i, fault)))
            if fault in ("silent", "lossy"):
                lost = bad if fault == "silent" else [n for n in names if rng.random() < 0.7]
                frame = without(frame, *lost)
            for image in frame.images:
                kept = first.images[names.index(image.name)].picture
                publisher.publish_image(spoilt(image, fault, kept) if image.name in bad else image)
            self.await_result(frame, 0 if fault == "burst" else 0.08)

    def recover(self):
        """Whether whole frames give whole results again, however busy the machine is."""
        results, stamps = self.vehicle.probe.tracks, set()
        since = len(results)
        for _ in range(60):
            self.vehicle.publisher.publish(frame := self.next_frame())
            stamps.add(frame.stamp_ns)
            self.await_result(frame, 0.3 if len(stamps) < 25 else 3)
            if sum(stamp_of(a) in stamps and not a.cameras_missing for a in results[since:]) >= 12:
                return True
        return False


def spoilt_pose(image, fault):
    pose = image.fixed_from_base.copy()
    pose[0, 3] += {"nan pose": np.nan, "pose jump": 300}.get(fault, 0)
    return replace(image, fixed_from_base=pose)


def spoilt(image, fault, kept):
    picture = {"corrupt": Picture(image.picture.data[:900], "compressed"), "frozen": kept}
    offset_ns = {"other clock": 37 * 10**9, "stray": -(10**15)}.get(fault, 0)
    return replace(
        image, picture=picture.get(fault, image.picture), stamp_ns=image.stamp_ns + offset_ns
    )


def test_random_faults_bring_no_crash_stall_reused_id_or_leak(probe, small_checkpoint, scene):
    vehicle, rng = Vehicle(probe, scene), np.random.default_rng(0)
    launch_small(probe, small_checkpoint, {"max_pose_wait": 0.2, "image_wait": 0})
    vehicle.wait_until_heard()
    (node,) = psutil.Process(probe.process.pid).children()
    drive, memory_mb = Drive(vehicle, scene), []
    last_seen_ns, retired, results = {}, set(), 0

    for fault in (fault for _ in range(FRAMES) for fault in rng.permutation(FAULTS)):
        drive.go_wrong(fault, rng)
        assert drive.recover(), (
            f"stalled after '{fault}' at frame {drive.sent}\n{probe.log[-3000:]}"
            f"{vehicle.figures('tf')}\n{vehicle.figures('model')}"
        )
        for array in probe.tracks:
            starts_afresh = array.status & TrackArray.WARMING_UP
            ended = {
                i for i, ns in last_seen_ns.items() if starts_afresh or stamp_of(array) - ns > 5e9
            }
            retired |= ended
            ids = [track.id for track in array.tracks]
            assert len(set(ids)) == len(ids) and retired.isdisjoint(ids)
            last_seen_ns = {i: ns for i, ns in last_seen_ns.items() if i not in ended}
            last_seen_ns |= dict.fromkeys(ids, stamp_of(array))
        results += len(probe.tracks)
        probe.tracks.clear()
        vehicle.detections.clear()
        memory_mb.append(node.memory_full_info().uss / 1e6)
        if drive.sent >= FRAMES:
            break

    settled = memory_mb[len(memory_mb) // 10 :]
    print(
        f"{drive.sent} frames, {len(memory_mb)} faults, {results} results, {len(retired)} IDs ended"
    )
    print(f"memory {min(settled):.1f} to {max(settled):.1f} MB")
    assert retired and max(settled) - settled[0] < SLACK_MB + LEAK_MB * drive.sent
