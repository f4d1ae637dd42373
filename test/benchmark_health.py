"""The health checks on generated driving. `clean` counts false alarms and times the checks, with
no network; `calibration` scores the demo model on rigs that are stated wrongly."""

import sys
import time
from collections import defaultdict

import numpy as np
from spoiling import errors_deg, half_size_rig, miscalibrated

from sparse4d_ros import Perception
from sparse4d_ros.evaluation.scorer import Scorer
from sparse4d_ros.perception.health.monitor import HealthMonitor
from sparse4d_ros.sensors.images import decode
from sparse4d_ros.simulation.scenes import generate_scene

SEED = 9973
# Scenes last 20 s. After the first few, which are timed, pictures have half the size.
SCENES, FULL_SIZE_SCENES, SCENES_AT_12_HZ = 90, 8, 3
SCORED_SCENES, SETTLING_FRAMES = 2, 20


def clean():
    monitor, times_ms, alarms = HealthMonitor(), defaultdict(list), 0
    for index in range(SCENES):
        rate_hz = 12 if index < SCENES_AT_12_HZ else 2
        rig = None if index < FULL_SIZE_SCENES else half_size_rig()
        scene = generate_scene(SEED, index, sweeps=rate_hz == 12, rig=rig)
        for count, labelled in enumerate(scene):
            frame = labelled.frame
            pictures = {image.name: decode(image.picture) for image in frame.images}
            started_s = time.thread_time()
            verdict = monitor.judge(frame, pictures)
            if count and not rig:  # the first frame lays out the panoramas
                times_ms[rate_hz].append(1e3 * (time.thread_time() - started_s) / len(pictures))
            if found := [
                *verdict.left_out.items(),
                *verdict.faults,
                *verdict.correction.describe().items(),
            ]:
                alarms += 1
                print(frame.sequence, count, found, flush=True)
    print(f"{alarms} frames with an alarm or a correction in {SCENES / 3:.0f} minutes")
    for rate_hz, times in times_ms.items():
        print(f"{rate_hz} Hz: {np.mean(times):.2f} ms of CPU a picture, over {len(times)} frames")


def calibration():
    scenes = [list(generate_scene(SEED + 1, index)) for index in range(SCORED_SCENES)]
    perception = Perception("demo", device="cpu", precision="fp32")
    cases = {"clean": {}} | {f"ground {m:+} m": {"ground_m": m} for m in (0.35, -0.35)}
    for number, image in enumerate(scenes[0][0].frame.images):
        for axis, degrees in zip(
            ("pitch", "yaw", "roll"), 2 * (-1) ** number * np.eye(3), strict=True
        ):
            cases[f"{image.name} {axis}"] = {"camera": image.name, "degrees": degrees}
    for name, error in cases.items():
        scorer, left_deg = Scorer(perception.spec.classes, perception.spec.range_m), []
        for scene in scenes:
            for count, labelled in enumerate(scene):
                result = perception.step(miscalibrated(labelled.frame, **error))
                if count >= SETTLING_FRAMES:
                    scorer.add(
                        labelled.frame,
                        perception.network_detections,
                        result.tracks,
                        labelled.annotations,
                    )
                    left_deg.append(errors_deg(result.frame, labelled.frame).max())
        score = scorer.detection_scores()["mAP"]
        print(
            f"{name}: mAP {score:.3f}, {np.mean(left_deg):.2f} degrees left",
            flush=True,
        )


if __name__ == "__main__":
    {"clean": clean, "calibration": calibration}[sys.argv[1]]()
