import numpy as np
import pytest
from typer.testing import CliRunner

from sparse4d_ros.cli.main import app
from sparse4d_ros.errors import InputError
from sparse4d_ros.recordings.nuscenes.dataroot import Dataroot
from sparse4d_ros.sensors.images import decode
from sparse4d_ros.simulation.rigs import mount_rig

LENS = (
    "intrinsics: {width: 161, height: 90, fx: 100, fy: 100, cx: 80, cy: 45, "
    "distortion: [-0.1, 0, 0, 0]}"
)
PLACE = "extrinsics: {translation: [2, 0, 1.1], rpy_deg: [0, 0, 0]}"


def rig_file(folder, *lines, ground_z=-0.5):
    path = folder / "my rig.yaml"
    path.write_text(
        f"ground_z: {ground_z}\ncameras:\n  front:\n" + "".join(f"    {x}\n" for x in lines)
    )
    return str(path)


def test_a_rig_file_gives_a_dataroot_of_its_cameras(tmp_path):
    rig, out = rig_file(tmp_path, LENS, PLACE), tmp_path / "new folder"
    options = ["--seed", "7", "--scenes", "2", "--sweeps", "--rig", rig]
    assert CliRunner().invoke(app, ["simulate", str(out), *options]).exit_code == 0

    dataroot = Dataroot(out)
    assert (dataroot.version, dataroot.is_nuscenes) == ("v1.0-generated", False)
    assert dataroot.scene_names() == ["generated-7-0000", "generated-7-0001"]
    frames = list(dataroot.frames("generated-7-0001", sweeps=True))
    assert (len(frames), sum(frame.token is not None for frame in frames)) == (240, 40)
    (image,) = frames[100].images
    assert (image.name, decode(image.picture).shape) == ("front", (90, 161, 3))
    assert (image.fixed_from_base @ image.base_from_camera)[2, 3] == pytest.approx(1.6, abs=0.05)
    assert frames[100].fixed_from_model[2, 3] == pytest.approx(1.84, abs=0.05)


@pytest.mark.parametrize(
    ("lines", "ground_z", "cause"),
    [
        ([PLACE], 0, "front.*intrinsics"),
        ([LENS], 0, "front.*extrinsics"),
        ([LENS, PLACE], 1.5, "front.*above the road"),
        ([LENS.replace("161", "100000"), PLACE], 0, "front.*8192"),
    ],
)
def test_a_camera_that_cannot_be_simulated_is_named(tmp_path, lines, ground_z, cause):
    with pytest.raises(InputError, match=cause):
        mount_rig(rig_file(tmp_path, *lines, ground_z=ground_z))


def test_the_shipped_rigs_can_be_simulated():
    assert mount_rig("nuscenes") is None
    headings = [
        np.angle(complex(*c.base_from_camera[:2, 2]), deg=True)
        for c in mount_rig("example").cameras
    ]
    assert np.abs(headings) == pytest.approx([0, 85, 85, 180])
