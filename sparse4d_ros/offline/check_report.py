"""A RigSurvey as a table, pictures and one verdict."""

import math
import re
from collections.abc import Iterator
from pathlib import Path
from statistics import mean

import cv2
from rich.console import Console
from rich.table import Table

from sparse4d_ros.drawing.ground_grid import draw_ground_grid
from sparse4d_ros.files import written_whole
from sparse4d_ros.geometry.poses import invert, turn_of
from sparse4d_ros.network.spec import InputSpec, ModelSpec
from sparse4d_ros.offline.checking import RigSurvey
from sparse4d_ros.recordings.bags.reader import BagRecording
from sparse4d_ros.views.inputs import ViewMaker
from sparse4d_ros.views.trained_rig import road_from_base
from sparse4d_ros.views.view import fit_view

FAR_OFF_DEG, FAR_OFF_M = 1.0, 0.2  # such a calibration gives wrong boxes until it is corrected
OTHER_HEIGHT_M = 0.25
_COLUMNS = (
    *("camera", "rate\nHz", "offset\nms", "in\nframes", "image", "focal\npx", "distortion"),
    *("height\nm", "yaw\ndeg", "pitch\ndeg"),
)


def picture_file(folder: Path, view: str) -> Path:
    return folder / (re.sub(r"[^\w-]", "_", view) + ".png")


def write_pictures(survey: RigSurvey, views: ViewMaker, spec: InputSpec, folder: Path) -> None:
    """The network's inputs, with the road drawn in."""
    frame = survey.correction.apply(survey.example)
    images = views.of(frame).images[0].numpy()
    shown = {
        name: (view.camera.intrinsics, view.camera.road_from_camera)
        for name, view in views.virtual_views.items()
    } or {
        name: (
            fit_view(one.intrinsics, one.road_from_camera, spec).intrinsics,
            one.road_from_camera,
        )
        for name, one in views.cameras.items()
    }
    for (name, (lens, pose)), image in zip(shown.items(), images, strict=False):
        rgb = draw_ground_grid(image, lens, invert(pose), 0.0)
        with written_whole(picture_file(folder, name)) as partial:
            partial.write_bytes(cv2.imencode(".png", rgb[..., ::-1])[1].tobytes())


def print_report(survey: RigSurvey, views: ViewMaker, spec: ModelSpec) -> bool:
    """Whether the rig passes. The `views` have been made of one of its frames."""
    console = Console(markup=False, highlight=False, soft_wrap=True, width=200)
    table = Table(*_COLUMNS, box=None, pad_edge=False)
    for name in survey.images:
        table.add_row(name, *_cells(survey, name))
    console.print(table)
    if failures := [*survey.lasting_faults, *_far_off(survey)]:
        verdict = f"this rig gives wrong boxes: {'; '.join(failures)}"
    else:
        verdict = ", but ".join(
            filter(None, ["no fault found", "; ".join(_limits(survey, views, spec))])
        )
    console.print("", *_findings(survey, views), "", f"Verdict: {verdict}.", sep="\n")
    return not failures


def _findings(survey: RigSurvey, views: ViewMaker) -> Iterator[str]:
    exposures = survey.frames
    if isinstance(survey.recording, BagRecording):
        exposures += survey.recording.assembler.dropped["no pose"]
    yield f"TF coverage: {survey.frames} of {exposures} exposures have an ego pose."
    yield from (f"Tracking starts afresh {reason}." for reason in survey.breaks)
    for fault, share in survey.passing_faults.items():
        yield f"For {math.ceil(100 * share)}% of the recording, {fault}."
    for name, change in survey.correction.describe().items():
        yield f"In rig.yaml, {name} is {change}."
    for name, view in views.virtual_views.items():
        if view.pieces:
            yield f"The view {name} is made from {', '.join(p.camera for p in view.pieces)}."


def _far_off(survey: RigSurvey) -> Iterator[str]:
    for name, turn in survey.correction.turns.items():
        if (degrees := math.degrees(turn_of(turn))) > FAR_OFF_DEG:
            yield f"{name} is {degrees:.1f} degrees off, which the new rig.yaml corrects"
    if (metres := abs(survey.correction.ground_m)) > FAR_OFF_M:
        yield f"ground_z is {metres:.2f} m off, which the new rig.yaml corrects"


def _limits(survey: RigSurvey, views: ViewMaker, spec: ModelSpec) -> Iterator[str]:
    if not survey.correction.is_measured:
        yield "the vehicle drove too little for its calibration to be checked"
    if spec.input.rig is None:
        yield f"{spec.name} does not say what rig it was trained on, and is accurate only on that"
        return
    if blind := [name for name, view in views.virtual_views.items() if not view.pieces]:
        yield f"no camera covers the views {', '.join(blind)}"
    ours = mean(camera.road_from_camera[2, 3] for camera in views.cameras.values())
    trained = mean(camera.translation[2] for camera in spec.input.rig.cameras.values())
    if abs(ours - trained) > OTHER_HEIGHT_M:
        yield (
            f"the cameras are {ours:.1f} m high and {spec.name} was trained at {trained:.1f} m, "
            "so expect lower accuracy until you fine-tune"
        )


def _cells(survey: RigSurvey, name: str) -> list[str]:
    image, timing, recording = survey.images[name], survey.cameras[name], survey.recording
    lens, pose = image.intrinsics, road_from_base(survey.example) @ image.base_from_camera
    ahead, left, up = pose[:3, 2]
    feed = recording.assembler.feeds[name] if isinstance(recording, BagRecording) else None
    return [
        f"{feed.stamp_rate_hz if feed else timing.rate_hz:.1f}",
        f"{timing.offset_ms:+.0f}",
        f"{timing.frames}/{survey.frames}",
        f"{lens.width}x{lens.height}",
        f"{lens.fx:.0f}",
        lens.distortion_model if lens.is_distorted else "none",
        f"{pose[2, 3]:.2f}",
        f"{math.degrees(math.atan2(left, ahead)):.0f}",
        f"{math.degrees(math.atan2(-up, math.hypot(ahead, left))):.1f}",
    ]
