"""The figures of docs/fusion.md: `scripts/env python test/benchmark_fusion.py [SCENES]`."""

import sys
import time
from dataclasses import replace
from functools import partial

import numpy as np
from ranging_faults import dead, fogged, misaligned

from sparse4d_ros import Perception
from sparse4d_ros.evaluation.scorer import Scorer
from sparse4d_ros.simulation import scenes
from sparse4d_ros.simulation.ranging import lidar_scan

SEED = 78  # nothing was tuned on it
CASES = {
    "cameras": ((), None),
    "lidar": (("lidar",), None),
    "radar": (("radar",), None),
    "both": (("lidar", "radar"), None),
    "fogged lidar": (("lidar",), fogged),
    "dead lidar": (("lidar",), dead),
    "lidar turned by 1 degree": (("lidar",), partial(misaligned, yaw_deg=1)),
    "lidar shifted by 0.5 m": (("lidar",), partial(misaligned, forward_m=0.5)),
}


def detected(perception, index, **options):
    for each in scenes.generate_scene(SEED, index, lidar=True, radar=True, **options):
        one = perception.detect(perception.prepare(each.frame))
        yield replace(one, prepared=replace(one.prepared, views=None)), each.annotations


def with_scans(one, kinds, spoil=None):
    frame = one.prepared.frame
    scans = tuple(spoil(s) if spoil else s for s in frame.scans if s.kind in kinds)
    return replace(one, prepared=replace(one.prepared, frame=replace(frame, scans=scans)))


def print_scores(perception, count):
    frames = [pair for index in range(count) for pair in detected(perception, index)]
    for name, case in CASES.items():
        scorer = Scorer(perception.spec.classes, perception.spec.range_m)
        perception.reset()
        for one, truth in frames:
            result = perception.track(with_scans(one, *case))
            scorer.add(result.frame, result.detections, result.tracks, truth)
        scores = scorer.tracking_scores("tracks")
        keys = "AMOTA", "position_error", "velocity_error"
        print(f"{name:26}", *(f"{key} {scores[key]:.3f}" for key in keys), flush=True)


def print_time(perception):
    scenes.lidar_scan = partial(lidar_scan, beams=128, columns=1024)
    frames = [one for one, _ in detected(perception, 0, keyframes=range(4), sweeps=True)]
    took_ms = np.zeros((3, 2, len(frames)))
    for lap, fused in np.ndindex(3, 2):
        perception.reset()
        for index, one in enumerate(frames):
            started_s = time.process_time()
            perception.track(one if fused else with_scans(one, ()))
            took_ms[lap, fused, index] = 1e3 * (time.process_time() - started_s)
    alone_ms, fused_ms = np.median(took_ms.min(axis=0), axis=1)
    points = len(frames[0].prepared.frame.scans[0].records)
    print(f"{points} points and five radars add {fused_ms - alone_ms:.1f} ms of CPU time")


if __name__ == "__main__":
    model = Perception("demo", device="cpu", precision="fp32")
    print_scores(model, int(sys.argv[1]) if sys.argv[1:] else 3)
    print_time(model)
