"""From a Frame's pictures to the network's input tensors."""

from concurrent.futures import ThreadPoolExecutor, wait
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from sparse4d_ros.errors import InputError
from sparse4d_ros.geometry.cameras import Rgb
from sparse4d_ros.geometry.frames import CameraImage, Frame
from sparse4d_ros.geometry.poses import Floats
from sparse4d_ros.network.spec import InputSpec
from sparse4d_ros.sensors.images import decode
from sparse4d_ros.views.view import View, fit_view


class Inputs(NamedTuple):
    images: Tensor  # (1, C, H, W, 3) uint8, on the device
    projections: Tensor  # (1, C, 3, 4)
    working: Tensor  # (1, C)


class InputMaker:
    """Every camera of the rig keeps its slot, with or without an image, so shapes never change."""

    def __init__(self, spec: InputSpec, device: torch.device) -> None:
        self._spec = spec
        self._device = device
        self._pool = ThreadPoolExecutor(torch.get_num_threads(), thread_name_prefix="images")
        self._last_projections: dict[str, Floats] = {}

    def make(self, frame: Frame) -> tuple[Inputs, dict[str, str]]:
        """The inputs, and the cameras that were left out, each with the reason."""
        names = [*(image.name for image in frame.images), *frame.missing]
        shape = (1, len(names), self._spec.height, self._spec.width, 3)
        images = torch.zeros(shape, dtype=torch.uint8, device=self._device)
        jobs = [self._pool.submit(self._scale, image) for image in frame.images]
        wait(jobs)  # the rest uses every core
        left_out = dict.fromkeys(frame.missing, "no image")
        projections = {}
        for image, job, slot in zip(frame.images, jobs, images[0], strict=False):
            try:
                view, scaled = job.result()
            except InputError as error:
                left_out[image.name] = str(error)
                continue
            slot.copy_(view.window(scaled))
            camera_from_model = frame.camera_from_base(image) @ frame.base_from_model
            projections[image.name] = view.projection(camera_from_model)

        # A blind camera's place still shapes the others' weights. One never seen borrows a place.
        borrowed = next(iter(projections.values()), np.zeros((3, 4)))
        known = self._last_projections | projections
        self._last_projections = {name: known[name] for name in names if name in known}
        stacked = np.array([[known.get(name, borrowed) for name in names]], np.float32)
        working = np.array([[name in projections for name in names]], np.float32)
        return Inputs(images, torch.from_numpy(stacked), torch.from_numpy(working)), left_out

    def _scale(self, image: CameraImage) -> tuple[View, Tensor]:
        rgb = decode_checked(image)
        view = fit_view(image.intrinsics, image.base_from_camera, self._spec)
        return view, view.scale(rgb, self._device)


def decode_checked(image: CameraImage) -> Rgb:
    rgb = decode(image.picture)
    (height, width, _), stated = rgb.shape, image.intrinsics
    if (width, height) != (stated.width, stated.height):
        raise InputError(
            f"its image is {width}x{height}, but its calibration is for "
            f"{stated.width}x{stated.height}"
        )
    return rgb
