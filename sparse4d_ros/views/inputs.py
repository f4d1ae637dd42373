"""From a Frame's pictures to the network's input tensors."""

from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import cv2
import numpy as np
import torch
from torch import Tensor

from sparse4d_ros.errors import InputError
from sparse4d_ros.geometry.cameras import Rgb
from sparse4d_ros.geometry.frames import CameraImage, Frame
from sparse4d_ros.geometry.poses import Floats, invert
from sparse4d_ros.network.spec import InputSpec
from sparse4d_ros.sensors.images import decode
from sparse4d_ros.views.trained_rig import (
    is_trained_rig,
    road_from_base,
    trained_views,
    warn_of_height,
)
from sparse4d_ros.views.view import fit_view
from sparse4d_ros.views.virtual import Piece, PlacedCamera, halvings_of, pieces_of


class Views(NamedTuple):
    images: Tensor  # (1, C, H, W, 3) uint8, on the device
    projections: Tensor  # (1, C, 3, 4)
    working: Tensor  # (1, C)


class VirtualView(NamedTuple):
    camera: PlacedCamera
    pieces: list[Piece]  # none, if no real camera looks this way


class ViewMaker:
    """On the trained rig each camera is cropped. Any other is resampled into the trained views.

    A view keeps its slot with or without a picture, so shapes never change.
    """

    def __init__(self, spec: InputSpec, device: torch.device, zoom: float = 1) -> None:
        self._spec, self._device, self._zoom = spec, device, zoom
        self._pool = ThreadPoolExecutor(torch.get_num_threads(), thread_name_prefix="images")
        self.reset()

    def reset(self) -> None:
        self.cameras: dict[str, PlacedCamera] = {}  # the rig's, each as it was last seen
        self.virtual_views: dict[str, VirtualView] = {}  # empty while cameras are cropped
        self._planned_for: object = None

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
        self._plan(frame, list(pictures))
        make = self._resampled if self.virtual_views else self._cropped
        images, projections, working = make(frame, pictures)
        stacked = torch.from_numpy(np.array([projections], np.float32))
        return Views(images, stacked, torch.tensor([working], dtype=torch.float32))

    def _plan(self, frame: Frame, working: list[str]) -> None:
        road, rig = road_from_base(frame), self._spec.rig
        self.cameras = {
            image.name: PlacedCamera(image.intrinsics, road @ image.base_from_camera, image.body)
            for image in frame.images
        } | {name: self.cameras[name] for name in frame.missing if name in self.cameras}
        wanted = {
            name: (one.intrinsics, one.road_from_camera.tobytes(), one.body, name in working)
            for name, one in self.cameras.items()
        }
        if rig is None or wanted == self._planned_for:
            return
        self._planned_for, self.virtual_views = wanted, {}
        if not is_trained_rig(self.cameras.values(), self._spec, rig):
            warn_of_height(self.cameras.values(), rig)
            sighted = {name: self.cameras[name] for name in working}
            for name, view in trained_views(self._spec, rig, self._zoom).items():
                self.virtual_views[name] = VirtualView(view, pieces_of(view, sighted))

    def _cropped(
        self, frame: Frame, pictures: dict[str, Rgb]
    ) -> tuple[Tensor, list[Floats], list[bool]]:
        names = [*(image.name for image in frame.images), *frame.missing]
        views = {
            name: fit_view(camera.intrinsics, camera.road_from_camera, self._spec, self._zoom)
            for name, camera in self.cameras.items()
        }
        images = self.blank(len(names)).images
        jobs = self._pool.map(
            lambda name: views[name].scale(pictures[name], self._device), pictures
        )
        for name, scaled in zip(pictures, list(jobs), strict=True):  # this part uses every core
            images[0, names.index(name)] = views[name].window(scaled)

        # A blind camera's place still shapes the others' weights. One never seen borrows a place.
        road = road_from_base(frame)
        poses = {name: invert(one.road_from_camera) @ road for name, one in self.cameras.items()}
        poses |= {i.name: frame.camera_from_base(i) for i in frame.images if i.name in pictures}
        known = {
            name: views[name].projection(poses[name] @ frame.base_from_model) for name in poses
        }
        borrowed = next(iter(known.values()), np.zeros((3, 4)))
        return images, [known.get(n, borrowed) for n in names], [n in pictures for n in names]

    def _resampled(
        self, frame: Frame, pictures: dict[str, Rgb]
    ) -> tuple[Tensor, list[Floats], list[bool]]:
        views, base_from_road = self.virtual_views.values(), invert(road_from_base(frame))
        sources = {image.name: image for image in frame.images}
        needed = sorted((piece.camera, piece.halvings) for view in views for piece in view.pieces)
        halved = {name: halvings_of(pictures[name], count) for name, count in dict(needed).items()}
        images = np.zeros((len(views), self._spec.height, self._spec.width, 3), np.uint8)

        def render(view: VirtualView, image: Rgb) -> Floats:
            """A view is taken at the stamp of the camera that supplies most of it."""
            timed_by = sources[view.pieces[0].camera] if view.pieces else frame
            fixed_from_road = timed_by.fixed_from_base @ base_from_road
            for piece in view.pieces:
                source = sources[piece.camera]
                pose = invert(source.fixed_from_base @ source.base_from_camera) @ fixed_from_road
                part = piece.sample(halved[source.name][piece.halvings], source.intrinsics, pose)
                cv2.copyTo(part, piece.mask, image[:, piece.columns])
            view_from_fixed = invert(fixed_from_road @ view.camera.road_from_camera)
            return view.camera.intrinsics.matrix @ (view_from_fixed @ frame.fixed_from_model)[:3]

        projections = list(self._pool.map(render, views, images))
        working = [bool(view.pieces) for view in views]
        return torch.from_numpy(images)[None].to(self._device), projections, working


def decode_checked(image: CameraImage) -> Rgb:
    rgb = decode(image.picture)
    (height, width, _), stated = rgb.shape, image.intrinsics
    if (width, height) != (stated.width, stated.height):
        raise InputError(
            f"its image is {width}x{height}, but its calibration is for "
            f"{stated.width}x{stated.height}"
        )
    return rgb
