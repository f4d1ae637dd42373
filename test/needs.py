"""Marks for tests that need certain hardware."""

import pytest
import torch

from sparse4d_ros.runtimes.cpu.onednn import refuses_bfloat16

needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
needs_bfloat16 = pytest.mark.skipif(refuses_bfloat16(), reason="needs a CPU that runs bfloat16")
