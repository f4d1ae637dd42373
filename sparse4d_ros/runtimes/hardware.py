"""What `device` and `precision` mean on this machine."""

import re

import torch
from llvmlite.binding import get_host_cpu_features

from sparse4d_ros.errors import InputError, unknown_name
from sparse4d_ros.runtimes.cpu import int8, onednn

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
    return bool(get_host_cpu_features().get("avx512bf16")) and not onednn.refuses_bfloat16()


def native_precisions(device: torch.device) -> list[str]:
    """Those that the device has instructions for. The first is the default."""
    bfloat16 = ["bf16"] if has_bfloat16(device) else []
    if device.type == "cuda":
        return ["fp16", *bfloat16, "fp32"]
    return [*bfloat16, "fp32", *(["int8"] if int8.is_available() else [])]


def choose_precision(name: str, device: torch.device) -> str:
    if name not in PRECISIONS:
        raise unknown_name("precision", name, PRECISIONS)
    if name == "auto":
        return native_precisions(device)[0]
    if name == "int8" and name not in native_precisions(device):
        raise InputError("precision int8 needs device cpu, on x86-64, with oneDNN in torch")
    if name == "bf16" and device.type == "cpu" and onednn.refuses_bfloat16():
        raise InputError("this processor has no instructions for precision bf16: use fp32 or int8")
    if name == "fp16" and device.type == "cpu":
        others = " or ".join(native_precisions(device))
        raise InputError(f"precision fp16 is for CUDA: on this CPU use {others}")
    return name
