"""What `device` and `precision` mean on this machine."""

import re

import torch

from sparse4d_ros.errors import InputError, unknown_name

PRECISIONS = ("auto", "fp32", "bf16", "fp16", "int8")


def choose_device(name: str) -> torch.device:
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    if name == "cpu":
        return torch.device("cpu")
    if not (match := re.fullmatch(r"cuda(?::(\d+))?", name)):
        raise unknown_name("device", name, ("auto", "cpu", "cuda", "cuda:0"))
    index, count = int(match[1] or 0), torch.cuda.device_count()
    if index >= count:
        raise InputError(f"device '{name}' is not available: torch sees {count} CUDA devices")
    return torch.device("cuda", index)


def has_bfloat16(device: torch.device) -> bool:
    """Whether it has instructions for it. Emulated bfloat16 is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device) >= (8, 0)
    return bool(torch.cpu._is_avx512_bf16_supported())


def choose_precision(name: str, device: torch.device) -> str:
    if name not in PRECISIONS:
        raise unknown_name("precision", name, PRECISIONS)
    if name == "auto":
        return "fp16" if device.type == "cuda" else "bf16" if has_bfloat16(device) else "fp32"
    if name == "int8" and device.type != "cpu":
        raise InputError("precision int8 is for the CPU: set the device to cpu, or use fp16")
    if name == "fp16" and device.type == "cpu":
        raise InputError("precision fp16 is for CUDA: on the CPU use bf16, int8 or fp32")
    return name
