"""Clips to batches. Each step takes the next frame of every clip, and all clips start together."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import cv2
import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from sparse4d_ros.errors import InputError
from sparse4d_ros.geometry.annotations import LabelledFrame
from sparse4d_ros.geometry.frames import Frame
from sparse4d_ros.geometry.poses import invert, transform_points
from sparse4d_ros.network.anchors import NO_MOTION, EgoMotion
from sparse4d_ros.network.spec import ModelSpec
from sparse4d_ros.perception.bank import motion_between
from sparse4d_ros.training.augmentation import Warp, distort_photometry
from sparse4d_ros.training.denoising import Copies, make_copies
from sparse4d_ros.training.recipe import Recipe
from sparse4d_ros.training.sources import Source
from sparse4d_ros.training.targets import Targets, depth_maps, make_targets
from sparse4d_ros.views.inputs import ViewMaker, decode_checked


class Batch(NamedTuple):
    starts_clip: bool
    images: Tensor  # (B, C, H, W, 3)
    projections: Tensor  # (B, C, 3, 4)
    working: Tensor  # (B, C)
    focal_px: Tensor  # (B, C)
    motion: EgoMotion
    targets: Targets
    copies: Copies
    depths: list[Tensor]  # (B, C, h, w) for each supervised level
    later: Sequence["Batch"] = ()  # the clip's next frames, for a model that looks ahead


class Clips(Dataset[list[Tensor] | InputError]):
    """Clip number i is the same in every run. It is a Batch's tensors, over time in place of B."""

    def __init__(self, source: Source, spec: ModelSpec, recipe: Recipe, strides: list[int]) -> None:
        self.source, self.spec, self.recipe, self.strides = source, spec, recipe, strides
        self.length = min(recipe.schedule.clip_frames, source.longest_clip)

    def __getitem__(self, index: int) -> list[Tensor] | InputError:
        rng = np.random.default_rng([self.recipe.seed, index])
        warp = Warp.draw(self.recipe.augmentation, rng)
        maker = ViewMaker(self.spec.input, torch.device("cpu"), warp.zoom)
        rows, previous = [], None
        try:
            for labelled in self.source.draw(self.length, self.recipe.schedule.skip_share, rng):
                frame = warp.turn_model(labelled.frame)
                turned = LabelledFrame(frame, labelled.annotations, labelled.points)
                rows.append(self._tensors(turned, previous, maker, warp, rng))
                previous = frame
        except InputError as error:
            return error  # raised in a worker, it would reach the user wrapped in a traceback
        return [stack_padded(column) for column in zip(*rows, strict=True)]

    def _tensors(
        self,
        labelled: LabelledFrame,
        previous: Frame | None,
        maker: ViewMaker,
        warp: Warp,
        rng: Generator,
    ) -> list[Tensor]:
        frame, size = labelled.frame, (self.spec.input.width, self.spec.input.height)
        points = np.empty((0, 3)) if labelled.points is None else labelled.points
        points = transform_points(invert(frame.base_from_model), points)
        pictures = {image.name: decode_checked(image) for image in frame.images}
        views, cameras = maker.make(frame, pictures), []
        for rgb, projection in zip(views.images[0], views.projections[0], strict=True):
            # Across the image, a projection's first row is the focal length.
            focal_px = torch.linalg.cross(projection[0, :3], projection[2, :3]).norm().item()
            picture, matrix = warp.flip_and_roll(rgb.numpy(), projection.numpy())
            depths = depth_maps(points, matrix, size, self.strides)
            picture = distort_photometry(picture, self.recipe.augmentation, rng)
            cameras.append((picture, matrix, focal_px, *depths))
        images, *columns = (torch.from_numpy(np.stack(part)) for part in zip(*cameras, strict=True))
        projections, focal_px, *maps = (column.float() for column in columns)
        motion = motion_between(previous, frame) if previous else NO_MOTION
        targets = make_targets(labelled, self.spec)
        copies = make_copies(targets, self.recipe.denoising, rng)
        # Labels travel one higher, so that padding with zeros makes them -1.
        boxes = targets._replace(labels=targets.labels + 1)
        return [
            images,
            projections,
            views.working[0],
            focal_px,
            *(m[0] for m in motion),
            *boxes,
            *copies,
            *maps,
        ]


def batches(
    clips: Clips, indices: Sequence[int], size: int, device: torch.device, workers: int
) -> Iterator[Batch]:
    """The clips numbered `indices`, `size` at a time."""
    loader = DataLoader(
        clips,
        batch_size=None,
        sampler=indices,
        num_workers=workers,
        prefetch_factor=-(-2 * size // workers) if workers else None,
        worker_init_fn=_use_one_thread,
        pin_memory=device.type == "cuda",
    )
    stream = iter(loader)
    while group := list(islice(stream, size)):
        for clip in group:
            if isinstance(clip, InputError):
                raise clip
        columns = [
            stack_padded([part.to(device, non_blocking=True) for part in column])
            for column in zip(*group, strict=True)
        ]
        frames = [_batch(t == 0, [column[:, t] for column in columns]) for t in range(clips.length)]
        for time, batch in enumerate(frames, start=1):
            yield batch._replace(later=frames[time : time + clips.spec.decoder.future_frames])


def stack_padded(tensors: Sequence[Tensor]) -> Tensor:
    """Stack, with zeros where there are fewer boxes or cameras. No axis is left empty."""
    shape = [max(1, *sides) for sides in zip(*(tensor.shape for tensor in tensors), strict=True)]
    stacked = tensors[0].new_zeros(len(tensors), *shape)
    for slot, tensor in zip(stacked, tensors, strict=True):
        slot[tuple(slice(side) for side in tensor.shape)] = tensor
    return stacked


def _batch(starts_clip: bool, tensors: list[Tensor]) -> Batch:
    images, projections, working, focal_px, pose, gap_s, anchors, labels, ids, *rest = tensors
    motion, targets = EgoMotion(pose, gap_s), Targets(anchors, labels - 1, ids)
    return Batch(
        starts_clip,
        images,
        projections,
        working,
        focal_px,
        motion,
        targets,
        Copies(*rest[:2]),
        rest[2:],
    )


def _use_one_thread(_: int) -> None:
    cv2.setNumThreads(0)
