"""Where training's labelled frames come from: a dataroot, or the generated world."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Protocol

import numpy as np
from numpy.random import Generator

from sparse4d_ros.errors import InputError
from sparse4d_ros.geometry.annotations import LabelledFrame
from sparse4d_ros.network.spec import ModelSpec
from sparse4d_ros.recordings.nuscenes.dataroot import Dataroot
from sparse4d_ros.simulation.scenes import CLASSES, KEYFRAMES, generate_scene
from sparse4d_ros.training.recipe import Recipe
from sparse4d_ros.views.view import fit_view


class Source(Protocol):
    name: str
    longest_clip: int

    def draw(self, length: int, skip_share: float, rng: Generator) -> Sequence[LabelledFrame]:
        """`length` keyframes of one scene, in order."""


class DatarootSource:
    def __init__(self, dataroot: Dataroot, scenes: list[str], spec: ModelSpec) -> None:
        self.name = f"{len(scenes)} scenes of {dataroot.path.resolve()}"
        self._scenes = [dataroot.labelled_frames(scene, spec.classes) for scene in scenes]
        self._lengths = np.array([len(scene) for scene in self._scenes])
        self.longest_clip = int(self._lengths.max())

    def draw(self, length: int, skip_share: float, rng: Generator) -> Sequence[LabelledFrame]:
        chances = self._lengths * (self._lengths >= length)
        scene = self._scenes[rng.choice(len(chances), p=chances / chances.sum())]
        return [scene[index] for index in _keyframes(len(scene), length, skip_share, rng)]


class WorldSource:
    """Scenes that were never seen before, and that `sparse4d simulate` never writes."""

    name = "the generated world"
    longest_clip = KEYFRAMES

    def __init__(self, spec: ModelSpec, recipe: Recipe) -> None:
        if missing := [name for name in CLASSES if name not in spec.classes]:
            raise InputError(f"the generated world has classes that the model lacks: {missing}")
        self._classes = spec.classes
        self._labels = np.array([spec.classes.index(name) for name in CLASSES])
        # Sky that no view reaches is not rendered.
        [sample] = generate_scene(0, training=True, keyframes=[0])
        self._top_row = min(
            fit_view(image.intrinsics, image.base_from_camera, spec.input, zoom).unused_rows
            for image in sample.frame.images
            for zoom in recipe.augmentation.zoom
        )

    def draw(self, length: int, skip_share: float, rng: Generator) -> Sequence[LabelledFrame]:
        keyframes = _keyframes(KEYFRAMES, length, skip_share, rng)
        seed = int(rng.integers(1 << 31))
        frames = generate_scene(
            seed, training=True, keyframes=keyframes, top_row=self._top_row, jpeg=False
        )
        return [self._relabelled(labelled) for labelled in frames]

    def _relabelled(self, labelled: LabelledFrame) -> LabelledFrame:
        boxes = labelled.annotations
        boxes = replace(boxes, labels=self._labels[boxes.labels], classes=self._classes)
        return replace(labelled, annotations=boxes)


def _keyframes(available: int, length: int, skip_share: float, rng: Generator) -> list[int]:
    skipped = np.cumsum(rng.random(length) < skip_share)
    offsets = np.arange(length) + np.minimum(skipped - skipped[0], available - length)
    return [int(index) for index in offsets + rng.integers(available - offsets[-1])]
