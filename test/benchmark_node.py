"""What the node adds to the step with 50 tracks: scripts/env python test/benchmark_node.py"""

import json
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from sparse4d_ros.ros.tools.bench import time_node
from sparse4d_ros.simulation.scenes import generate_scene

CROWDED = {
    "tracking.birth_probability": 0.01,
    "tracking.confirm_s": 0.0,
    "tracking.coast_s": 0.3,
    "score_threshold": 0,
    "instances": 50,
}

if __name__ == "__main__":
    frames = [labelled.frame for labelled in generate_scene(0, sweeps=True)]
    with TemporaryDirectory() as folder:
        file = Path(folder) / "parameters.yaml"
        file.write_text(json.dumps({"/**": {"ros__parameters": CROWDED}}))
        times = time_node(frames, model="demo", params_file=file)
    median, p99 = np.percentile(times.added_ms, [50, 99])
    print(f"{np.median(times.track_counts):.0f} tracks: median {median:.1f} ms, p99 {p99:.1f} ms")
