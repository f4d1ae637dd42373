"""Scans through a dataroot, a bag and the command line."""

import json

import numpy as np
import pytest
from commands import sparse4d

from sparse4d_ros import open_recording
from sparse4d_ros.errors import InputError
from sparse4d_ros.recordings.nuscenes.radar_files import radar_file, read_radar
from sparse4d_ros.recordings.nuscenes.writer import write_dataroot


@pytest.fixture(scope="module")
def dataroot(street, tmp_path_factory):
    path = tmp_path_factory.mktemp("fused") / "world"
    with write_dataroot(path) as writer:
        writer.add_scene("one", street[:4])
    return path


@pytest.fixture(scope="module")
def bag(dataroot):
    assert "left out" not in sparse4d("convert", dataroot, dataroot.with_suffix(".mcap"))
    return dataroot.with_suffix(".mcap")


@pytest.mark.parametrize("form", ["dataroot", "bag"])
def test_a_recording_gives_back_each_scan_if_the_rig_lists_it(street, form, request):
    path = request.getfixturevalue(form)
    assert [frame.scans for frame in open_recording(path)] == [()] * 4
    for frame, each in zip(open_recording(path, rig="nuscenes_fused"), street[:4], strict=True):
        assert (len(frame.images), frame.silent) == (6, {})
        for found, made in zip(frame.scans, each.frame.scans, strict=True):
            assert (found.name, found.kind, found.stamp_ns) == (made.name, made.kind, made.stamp_ns)
            np.testing.assert_allclose(found.fixed_from_sensor, made.fixed_from_sensor, atol=1e-6)
            assert found.records[list(made.records.dtype.names)].tolist() == made.records.tolist()


def test_eval_and_run_fuse_what_the_rig_lists(dataroot, bag, tmp_path):
    def written(*arguments):
        sparse4d(*arguments, tmp_path / f"{len(arguments)}.json", "--model", "demo")
        return json.loads((tmp_path / f"{len(arguments)}.json").read_text())

    alone = written("eval", dataroot, "--json")
    fused = written("eval", dataroot, "--rig", "nuscenes_fused", "--json")
    assert fused["mATE"] < 0.7 * alone["mATE"]
    tracks = written("run", bag, "--rig", "nuscenes_fused", "--smooth", "--tracks")
    assert tracks["meta"]["use_lidar"] and tracks["meta"]["use_radar"]
    assert len(tracks["results"]) == 4 and "warnings" not in tracks


def test_radar_files_are_the_devkits(street, tmp_path):
    devkit = pytest.importorskip("nuscenes.utils.data_classes")
    points, path = street[0].frame.scans[1].records, tmp_path / "a.pcd"
    path.write_bytes(radar_file(points))
    theirs = devkit.RadarPointCloud.from_file(str(path)).points
    assert theirs[[0, 8]].tolist() == [points["x"].tolist(), points["vx_comp"].tolist()]
    path.write_bytes(radar_file(points)[:-50])
    with pytest.raises(InputError, match="not a whole binary PCD"):
        read_radar(path)
