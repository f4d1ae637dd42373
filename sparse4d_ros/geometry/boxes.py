"""Moving 3D boxes."""

from dataclasses import dataclass, replace
from itertools import product
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from sparse4d_ros.geometry.poses import Floats, Pose, transform_points, yaw_of

SomeBoxes = TypeVar("SomeBoxes", bound="Boxes")

UNKNOWN = -1  # the label of an object that no sensor has named

# Corner i lies at the front if bit 2 of i is set, on the left if bit 1, on top if bit 0.
UNIT_CORNERS = np.array(list(product((-0.5, 0.5), repeat=3)))
EDGES = np.array([(i, i | bit) for i in range(8) for bit in (1, 2, 4) if not i & bit])


@dataclass(frozen=True, eq=False)
class Boxes:
    """N boxes in one frame, a row each. Every array field, in subclasses too, has N rows."""

    centers: Floats  # (N, 3), m
    sizes: Floats  # (N, 3): length along the heading, width, height
    rotations: Floats  # (N, 3, 3): frame_from_box, with the box's x axis forward
    velocities: Floats  # (N, 3), m/s over ground, in this frame's axes
    labels: NDArray[np.int64]  # (N,), indices into `classes`, or UNKNOWN
    ids: NDArray[np.int64]  # (N,), each at most once
    classes: tuple[str, ...]

    def __len__(self) -> int:
        return len(self.centers)

    def __getitem__(self: SomeBoxes, rows: Any) -> SomeBoxes:
        """The boxes picked by a mask, a slice or an array of indices."""
        picked: dict[str, Any] = {
            name: column[rows] if isinstance(column, np.ndarray) else column
            for name, column in vars(self).items()
        }
        return type(self)(**picked)

    @property
    def names(self) -> list[str]:
        names = (*self.classes, "unknown")
        return [names[label] for label in self.labels.tolist()]

    @property
    def yaws(self) -> Floats:
        return yaw_of(self.rotations)

    @property
    def corners(self) -> Floats:
        """(N, 8, 3), in the order of UNIT_CORNERS."""
        offsets = (UNIT_CORNERS * self.sizes[:, None]) @ self.rotations.swapaxes(1, 2)
        return np.asarray(self.centers[:, None] + offsets)

    def transformed(self: SomeBoxes, new_from_old: Pose) -> SomeBoxes:
        rotation = new_from_old[:3, :3]
        return replace(
            self,
            centers=transform_points(new_from_old, self.centers),
            rotations=rotation @ self.rotations,
            velocities=self.velocities @ rotation.T,
        )
