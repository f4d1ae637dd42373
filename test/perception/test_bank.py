from itertools import accumulate, cycle, islice

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from sparse4d_ros.geometry.frames import Frame
from sparse4d_ros.network.anchors import EgoMotion
from sparse4d_ros.network.memory import Memory, age
from sparse4d_ros.perception.bank import InstanceBank

EGO_M_S = 10.0


def frame_at(ms):
    pose = np.eye(4)
    pose[0, 3] = EGO_M_S * ms / 1000
    return Frame(ms * 1_000_000, (), pose, np.eye(4))


def gaps_read(gaps_ms):
    bank, read = InstanceBank(), []
    for ms in accumulate(gaps_ms, initial=0):
        motion, memory = bank.recall(frame_at(ms))
        read += [ms - stored_ms for stored_ms in memory]
        assert not memory or motion.gap_s.item() == pytest.approx(read[-1] / 1000)
        bank.store(frame_at(ms), (ms,))
    return read


def test_at_12_hz_every_frame_reads_a_memory_half_a_second_old():
    assert gaps_read(islice(cycle([100, 100, 50]), 30)) == [100, 200, 250, 350, 450] + [500] * 25


@given(st.lists(st.integers(351, 2000), max_size=10))
def test_at_keyframe_rate_every_frame_reads_the_last_memory(gaps_ms):
    assert gaps_read(gaps_ms) == gaps_ms


@given(st.lists(st.integers(10, 200), min_size=60, max_size=80))
def test_at_any_camera_rate_the_gaps_stay_near_the_training_gap(gaps_ms):
    for ms, read in zip(accumulate(gaps_ms), gaps_read(gaps_ms), strict=True):
        assert read == ms if ms < 350 else 350 <= read <= 600


@pytest.mark.parametrize(("gap_s", "decay"), [(0.1, 0.6**0.2), (0.35, 0.6), (1.0, 0.6)])
def test_confidence_decays_per_second_across_a_short_gap(gap_s, decay):
    memory = Memory(
        torch.zeros(1, 1, 8), torch.zeros(1, 1, 11), torch.ones(1, 1), torch.zeros(1, 1)
    )
    aged = age(memory, EgoMotion(torch.eye(4)[None], torch.tensor([gap_s])), exchange_sin_cos=False)
    assert aged.confidences.item() == pytest.approx(decay)
