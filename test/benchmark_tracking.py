"""The track manager's speed and, given a folder of nuScenes samples, its scores on real tracks."""

import sys
import time
from itertools import product
from pathlib import Path

import numpy as np
from made_up_boxes import CLASSES, box, detections_of, frame_at
from noisy_detector import forecast_errors, track_real_objects, tracked_real_objects

from sparse4d_ros.recordings.nuscenes.dataroot import Dataroot
from sparse4d_ros.tracking.manager import TrackManager


def update_times_ms(cars):
    """Dense traffic at 12 Hz, with 5% of it missed, 200 weak boxes and a false birth a frame."""
    rng, manager, times_ms = np.random.default_rng(0), TrackManager(CLASSES), []
    side = int(np.sqrt(cars))
    places = (np.column_stack(np.divmod(np.arange(cars), side)) - side / 2) * [7, 4]
    for index in range(150):
        seen = places + rng.normal([index / 4, 0], 0.2, places.shape)
        boxes = [box(n, *place, vx=3) for n, place in enumerate(seen) if rng.random() > 0.05]
        boxes += [
            box(cars + 200 * index + n, *place, probability=0.05 if n else 0.25)
            for n, place in enumerate(rng.uniform(-50, 50, (200, 2)))
        ]
        frame = frame_at(index / 12)
        detections = detections_of(boxes, frame)
        started_s = time.thread_time()
        manager.update(detections, frame)
        times_ms.append(1e3 * (time.thread_time() - started_s))
    return times_ms


def print_real_scores(nuscenes):
    for rate, steps, has_ids in (("2 Hz", 1, True), ("2 Hz, no IDs", 1, False), ("12 Hz", 6, True)):
        scorer, inside = track_real_objects(nuscenes, steps, has_ids)
        for output in ("network", "tracks"):
            scores = scorer.tracking_scores(output)
            del scores["classes"]
            print(rate, output, {name: round(value, 3) for name, value in scores.items()})
        print(rate, "inside the 95% ellipse: position {:.1%}, velocity {:.1%}".format(*inside))


def print_forecast_errors(nuscenes):
    dataroot = Dataroot(nuscenes / "minival-tables")
    for rate, steps in (("2 Hz", 1), ("12 Hz", 6)):
        cases = product(dataroot.scene_names(), (21, 22, 23))
        runs = [(s, tracked_real_objects(dataroot, s, steps, seed)) for s, seed in cases]
        rows = np.concatenate([forecast_errors(dataroot, *run) for run in runs])
        kinds = rows["turns"], rows["moves"] & ~rows["turns"], ~rows["moves"]
        for name, kind in zip(("turning", "moving", "standing"), kinds, strict=True):
            means = {key: rows[key][kind].mean().round(2) for key in rows.dtype.names[:3]}
            print(rate, name, kind.sum(), "boxes of", len(set(rows["id"][kind])), means)


if __name__ == "__main__":
    for count in (100, 1000):
        median, p99 = np.percentile(update_times_ms(count), [50, 99])
        print(f"{count} tracks: median {median:.1f} ms, p99 {p99:.1f} ms")
    if len(sys.argv) > 1:
        print_real_scores(Path(sys.argv[1]))
        print_forecast_errors(Path(sys.argv[1]))
