"""Five frames that the authors' code computed in float64, and how to compare with them."""

import numpy as np
import torch
from parity import seeded
from parity.weights import FOLDER
from scipy.spatial import cKDTree

from sparse4d_ros.network.anchors import EgoMotion
from sparse4d_ros.network.encoder import RGB_MEAN, RGB_STD
from sparse4d_ros.runtimes.protocol import StepOutputs


def recorded(model="sparse4dv3_r50"):
    return dict(np.load(FOLDER / f"{model}.npz"))


def inputs(case):
    """For each frame: images, projections, working cameras, and the motion since the last."""
    for frame, stamp in enumerate(case["stamps"]):
        images = seeded.images(frame).transpose(0, 2, 3, 1) * RGB_STD + RGB_MEAN
        previous = max(frame - 1, 0)
        pose = np.linalg.inv(case["poses"][frame]) @ case["poses"][previous]
        gap = stamp - case["stamps"][previous] if frame else 0.5
        arrays = images, case["projections"][frame][:, :3], np.ones(6), pose, gap
        images, projections, working, *motion = (
            torch.tensor(np.asarray(array)[None], dtype=torch.float32) for array in arrays
        )
        yield images, projections, working, EgoMotion(*motion)


def counterparts(ours, theirs):
    """Our row for each of theirs: near-ties may swap slots."""
    return cKDTree(ours).query(theirs)[1]


def share_within(ours, theirs, tolerance=1e-3):
    return (np.abs(ours - theirs).reshape(len(theirs), -1).max(axis=1) < tolerance).mean()


def same_up_to_renaming(id_pairs):
    return len(set(id_pairs)) == len(dict(id_pairs)) == len({b for _, b in id_pairs})


@torch.inference_mode()
def run_parity_case(step):
    """Yields our boxes and theirs, row for row, with both sets of IDs."""
    case, memory = recorded(), []
    for frame, (*views, motion) in enumerate(inputs(case)):
        boxes, ids, *memory = step(*views, *motion, torch.tensor(900 * frame), *memory)
        found = StepOutputs.of(boxes, ids).detections(())
        found = found[counterparts(found.centers, case["boxes"][frame][:, :3])]
        columns = (
            found.centers,
            found.sizes,
            found.yaws,
            found.velocities[:, :2],
            found.scores,
            found.labels,
        )
        expected = case["boxes"][frame][:, :9], case["scores"][frame], case["labels"][frame]
        yield (
            np.column_stack(columns),
            np.column_stack(expected),
            found.ids,
            case["box_ids"][frame],
        )


def assert_parity(step):
    id_pairs = []
    for ours, theirs, our_ids, their_ids in run_parity_case(step):
        assert share_within(ours, theirs, 2e-3) >= 0.99
        near = np.abs(ours - theirs)[:, :3].max(axis=1) < 2e-3
        id_pairs += zip(our_ids[near].tolist(), their_ids[near].tolist(), strict=True)
    assert same_up_to_renaming(id_pairs)
