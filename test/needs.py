"""Marks for tests that need certain hardware."""

import pytest
import torch

from sparse4d_ros.runtimes.cpu.onednn import REFUSES_BFLOAT16

needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
needs_bfloat16 = pytest.mark.skipif(REFUSES_BFLOAT16, reason="needs a CPU that runs bfloat16")
