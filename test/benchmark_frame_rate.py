"""The demo model at 12 Hz and at 2 Hz on the same frames: benchmark_frame_rate.py SEED SCENES"""

import sys
from itertools import product

from sparse4d_ros import Perception
from sparse4d_ros.evaluation.scorer import Scorer
from sparse4d_ros.simulation.scenes import generate_scene

PHASES = {"keyframes": 0, "between": 3}  # of the six frames from one keyframe to the next


def scorers_for(seed, scenes):
    fast, slow = Perception("demo"), {phase: Perception("demo") for phase in PHASES}
    spec = fast.spec
    scorers = {key: Scorer(spec.classes, spec.range_m) for key in product(PHASES, (2, 12))}
    for scene in range(scenes):
        for index, labelled in enumerate(generate_scene(seed, scene, sweeps=True)):
            frame, tracks = labelled.frame, fast.step(labelled.frame).tracks
            for phase, offset in PHASES.items():
                truth = labelled.annotations if index % 6 == offset else None
                scorers[phase, 12].add(frame, fast.network_detections, tracks, truth)
                if truth is not None:
                    found = slow[phase].step(frame).tracks
                    scorers[phase, 2].add(frame, slow[phase].network_detections, found, truth)
    return scorers


if __name__ == "__main__":
    for (phase, rate_hz), scorer in scorers_for(*map(int, sys.argv[1:])).items():
        boxes = scorer.detection_scores()
        print(phase, rate_hz, "Hz", {name: round(boxes[name], 4) for name in ("mAP", "mAVE")})
        for output in ("network", "tracks"):
            scores = scorer.tracking_scores(output)
            del scores["classes"]
            print(" ", output, {name: round(value, 4) for name, value in scores.items()})
