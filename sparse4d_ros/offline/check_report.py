"""A Check as text, pictures and a rig file."""

import math
import re
from pathlib import Path

import cv2
from rich.console import Console
from rich.table import Table

from sparse4d_ros.drawing.ground_grid import draw_ground_grid
from sparse4d_ros.files import written_whole
from sparse4d_ros.geometry.poses import invert
from sparse4d_ros.network.spec import ModelSpec
from sparse4d_ros.offline.checking import CameraCheck, Check
from sparse4d_ros.sensors.images import decode
from sparse4d_ros.sensors.rig import save_rig

_COLUMNS = (
    *("camera", "rate\nHz", "offset\nms", "in\nframes", "image", "focal\npx", "distortion"),
    *("height\nm", "yaw\ndeg", "pitch\ndeg", "input\nfocal", "horizon\nrow", "from\ntraining"),
)


def print_check(check: Check, spec: ModelSpec) -> None:
    console = Console(markup=False, highlight=False, soft_wrap=True, width=200)
    table = Table(*_COLUMNS, box=None, pad_edge=False)
    for name, camera in check.cameras.items():
        table.add_row(name, *_cells(camera, check))
    console.print(table)
    exposures = check.frames + check.without_pose
    lines = [f"TF coverage: {check.frames} of {exposures} exposures have an ego pose."]
    lines += [f"{name} gave no usable image." for name in check.unseen]
    lines += [f"Tracking starts afresh {reason}." for reason in check.breaks]
    focal, horizon = (
        "{:.0f} to {:.0f}".format(*r) for r in (spec.input.focal_px, spec.input.horizon_row)
    )
    lines.append(
        f"{spec.name} was trained on nuScenes' camera layout, "
        f"with input focal lengths of {focal} px and the horizon at rows {horizon}."
    )
    if differences := check.differences(spec.input):
        lines.append("This rig differs, so expect lower accuracy until you fine-tune:")
        lines += [f"  {difference}" for difference in differences]
    else:
        lines.append("This rig is close to that.")
    console.print("", *lines, sep="\n")


def write_check(check: Check, folder: Path) -> None:
    """Each camera's network input with the ground drawn in, and rig.yaml."""
    for name, camera in check.cameras.items():
        image, view = camera.image, camera.view
        rgb = draw_ground_grid(
            view.apply(decode(image.picture)),
            view.intrinsics,
            invert(image.base_from_camera),
            check.ground_z,
        )
        with written_whole(picture_file(folder, name)) as partial:
            partial.write_bytes(cv2.imencode(".png", rgb[..., ::-1])[1].tobytes())
    save_rig(check.live_rig, folder / "rig.yaml")


def picture_file(folder: Path, camera: str) -> Path:
    return folder / (re.sub(r"[^\w-]", "_", camera) + ".png")


def _cells(camera: CameraCheck, check: Check) -> list[str]:
    lens, pose = camera.image.intrinsics, camera.image.base_from_camera
    ahead, left, up = pose[:3, 2]
    return [
        f"{camera.rate_hz:.1f}",
        f"{camera.offset_ms:+.0f}",
        f"{camera.frames}/{check.frames}",
        f"{lens.width}x{lens.height}",
        f"{lens.fx:.0f}",
        lens.distortion_model if lens.is_distorted else "none",
        f"{pose[2, 3] - check.ground_z:.2f}",
        f"{math.degrees(math.atan2(left, ahead)):.0f}",
        f"{math.degrees(math.asin(-up)):.1f}",
        f"{camera.view.intrinsics.fx:.0f}",
        f"{camera.horizon_row:.0f}",
        "{:.2f} m, {:.0f} deg".format(*camera.distance),
    ]
