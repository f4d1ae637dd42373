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


class Views(NamedTuple):
    images: Tensor  # (1, C, H, W, 3) uint8, on the device
    projections: Tensor  # (1, C, 3, 4)
    working: Tensor  # (1, C)


class ViewMaker:
    """Every camera of the rig keeps its slot, with or without an image, so shapes never change."""

    def __init__(self, spec: InputSpec, device: torch.device) -> None:
        self._spec = spec
        self._device = device
        self._pool = ThreadPoolExecutor(torch.get_num_threads(), thread_name_prefix="images")
        self._last_projections: dict[str, Floats] = {}

    def reset(self) -> None:
        self._last_projections = {}

    def blank(self, count: int) -> Views:
        shape = (1, count, self._spec.height, self._spec.width, 3)
        images = torch.zeros(shape, dtype=torch.uint8, device=self._device)
        return Views(images, torch.zeros(1, count, 3, 4), torch.ones(1, count))

    def of(self, frame: Frame) -> Views:
        return self.make(frame, self.decode(frame)[0])

    def decode(self, frame: Frame) -> tuple[dict[str, Rgb], dict[str, str]]:
        """The cameras' pictures, and the cameras that have none, each with the reason."""
        jobs = {image.name: self._pool.submit(decode_checked, image) for image in frame.images}
        pictures, left_out = {}, dict.fromkeys(frame.missing, "no image")
        for name, job in jobs.items():
            try:
                pictures[name] = job.result()
            except InputError as error:
                left_out[name] = str(error)
        return pictures, left_out

    def make(self, frame: Frame, pictures: dict[str, Rgb]) -> Views:
        """A camera that is not among the `pictures` counts as blind."""
        names = [*(image.name for image in frame.images), *frame.missing]
        images = self.blank(len(names)).images
        usable = [image for image in frame.images if image.name in pictures]
        jobs = [self._pool.submit(self._scale, image, pictures[image.name]) for image in usable]
        wait(jobs)  # the rest uses every core
        projections = {}
        for image, job in zip(usable, jobs, strict=True):
            view, scaled = job.result()
            images[0, names.index(image.name)] = view.window(scaled)
            camera_from_model = frame.camera_from_base(image) @ frame.base_from_model
            projections[image.name] = view.projection(camera_from_model)

        # A blind camera's place still shapes the others' weights. One never seen borrows a place.
        borrowed = next(iter(projections.values()), np.zeros((3, 4)))
        known = self._last_projections | projections
        self._last_projections = {name: known[name] for name in names if name in known}
        stacked = np.array([[known.get(name, borrowed) for name in names]], np.float32)
        working = np.array([[name in projections for name in names]], np.float32)
        return Views(images, torch.from_numpy(stacked), torch.from_numpy(working))

    def _scale(self, image: CameraImage, rgb: Rgb) -> tuple[View, Tensor]:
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
