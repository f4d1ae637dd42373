"""Streaming Sparse4D: 3D detection and tracking from surround cameras."""

from importlib import import_module
from pkgutil import extend_path
from typing import TYPE_CHECKING, Any

from sparse4d_ros.runtimes.threads import share_the_cpus

if TYPE_CHECKING:
    from sparse4d_ros.perception.perception import Perception
    from sparse4d_ros.recordings.opening import open_recording

__all__ = ["Perception", "open_recording"]

# colcon generates `sparse4d_ros.msg` in its install space, which a checkout would otherwise hide.
__path__ = extend_path(__path__, __name__)

# Loaded on first use, so that a subscriber to our messages does not need torch.
_HOMES = {"Perception": "perception.perception", "open_recording": "recordings.opening"}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    share_the_cpus()
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
