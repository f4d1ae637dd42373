import torch
from parity.case import counterparts, inputs, recorded, same_up_to_renaming, share_within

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
