"""A model's mAP on other rigs, and the time that a view takes: MODEL RIG..., or MODEL random."""

import sys
import time

import numpy as np
from other_rigs import random_rig

from sparse4d_ros import Perception
from sparse4d_ros.evaluation.scorer import Scorer
from sparse4d_ros.simulation.rigs import mount_rig
from sparse4d_ros.simulation.scenes import generate_scene
from sparse4d_ros.views.inputs import ViewMaker

SEED, KEYFRAMES = 4242, range(12)


def measure(perception, name, rig, scenes):
    scorer = Scorer(perception.spec.classes, perception.spec.range_m)
    maker, times_s = ViewMaker(perception.spec.input, perception.device), []
    for index in scenes:
        for labelled in generate_scene(SEED, index, keyframes=KEYFRAMES, rig=rig):
            frame = labelled.frame
            tracks = perception.step(frame).tracks
            scorer.add(frame, perception.network_detections, tracks, labelled.annotations)
        pictures = maker.decode(frame)[0]
        for _ in range(5):
            started = time.process_time()
            count = maker.make(frame, pictures).images.shape[1]
            times_s.append((time.process_time() - started) / count)
    print(f"{name}: mAP {scorer.scores()['mAP']:.3f}, {1e3 * np.median(times_s):.2f} ms a view")


if __name__ == "__main__":
    perception = Perception(sys.argv[1])
    for name in sys.argv[2:]:
        if name != "random":
            measure(perception, name, mount_rig(name), range(3))
        for index in range(10 if name == "random" else 0):
            rig = random_rig(np.random.default_rng([SEED, index]))
            height_m = rig.cameras[0].base_from_camera[2, 3]
            measure(perception, f"{len(rig.cameras)} cameras at {height_m:.1f} m", rig, [index % 3])
