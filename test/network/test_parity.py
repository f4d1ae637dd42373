import torch
from parity.case import counterparts, inputs, recorded, same_up_to_renaming, share_within
from parity.weights import seeded_tensors

from sparse4d_ros.checkpoints.loading import load_network


@torch.no_grad()
def test_the_plain_network_matches_the_authors_over_five_frames(seeded_checkpoint):
    network, case = load_network(None, seeded_checkpoint), recorded()
    memory, id_pairs = None, []
    for frame, (*views, motion) in enumerate(inputs(case)):
        cameras = network.encode(*views)
        if frame == 0:
            for index, level in enumerate(cameras.levels):
                stride = 8 >> index
                thinned = level[:, ::32, ::stride, ::stride].numpy()
                assert share_within(thinned, case[f"fpn{index}"]) == 1
        first_id = torch.tensor(900 * frame)
        (first, last), ids, memory = network.decode(cameras, memory, motion, first_id)

        assert share_within(first.anchors[0].numpy(), case["first_anchors"][frame]) >= 0.995
        rows = counterparts(last.anchors[0].numpy(), case["anchors"][frame])
        for name in ("anchors", "logits", "quality"):
            assert share_within(getattr(last, name)[0, rows].numpy(), case[name][frame]) >= 0.995
        id_pairs += zip(ids[0, rows].tolist(), case["ids"][frame].tolist(), strict=True)
    assert same_up_to_renaming(id_pairs)


@torch.no_grad()
def test_sparsedrives_weights_give_the_boxes_of_its_code(tmp_path):
    """swc-17/SparseDrive (ec0225d, stage 2) ran the first three frames in float32, on the same
    seeded weights, with torch's attention for FlashAttention and `grid_sample` for its CUDA
    operator. Every fourth instance was kept. The file here is bare and has no depth branch."""
    tensors = {
        f"module.{name}".replace(".head.", ".head.det_head."): tensor
        for name, tensor in seeded_tensors("sparse4dv3_r50").items()
        if not name.startswith("depth_branch.")
    }
    for other in "map_head.instance_bank.anchor", "motion_plan_head.plan_anchor_encoder.0.weight":
        tensors[f"module.head.{other}"] = torch.zeros(1)
    torch.save(tensors, tmp_path / "sparsedrive.pth")
    network, case = load_network(None, tmp_path / "sparsedrive.pth"), recorded("sparsedrive")
    memory, id_pairs = None, []
    for frame, (*views, motion) in zip(range(3), inputs(recorded()), strict=False):
        first_id = torch.tensor(900 * frame)
        (_, last), ids, memory = network.decode(network.encode(*views), memory, motion, first_id)
        rows = counterparts(last.anchors[0].numpy(), case["anchors"][frame])
        for name in ("anchors", "logits", "quality"):
            assert share_within(getattr(last, name)[0, rows].numpy(), case[name][frame]) >= 0.995
        id_pairs += zip(ids[0, rows].tolist(), case["ids"][frame].tolist(), strict=True)
    assert same_up_to_renaming(id_pairs)
