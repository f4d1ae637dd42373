"""Launches that must fail with a clear message, and every way of ending one."""

import pickle
import re
import signal
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import psutil
import pytest
import rclpy
from diagnostic_msgs.msg import DiagnosticStatus
from rclpy.parameter import Parameter
from ros.vehicle import SMALL_MODEL, Vehicle, launch_small

from sparse4d_ros.checkpoints.tensor_files import read_tensors, write_tensors
from sparse4d_ros.errors import InputError
from sparse4d_ros.messages.reading import stamp_of
from sparse4d_ros.msg import TrackArray
from sparse4d_ros.ros.node.node import PerceptionNode


def assert_refused(probe, *texts):
    assert probe.process.wait(120) == 1
    assert all(text in probe.log for text in texts) and "Traceback" not in probe.log, probe.log


def assert_ends_cleanly(probe):
    assert probe.process.wait(30) == 0
    assert "finished cleanly" in probe.log and "Traceback" not in probe.log, probe.log


def children_of(probe):
    return psutil.Process(probe.process.pid).children(recursive=True)


def test_a_bad_launch_argument_is_named(probe):
    probe.launch({"score_threshold": 30})
    assert_refused(probe, "score_threshold must be 0 to 1, not 30")


def test_a_file_that_ros_cannot_use_is_named(probe):
    content = {"sparse4d": {"ros__parameters": {"rig": [1, "a"]}}}
    probe.launch({"params_file": probe.write("file.yaml", content)})
    assert_refused(probe, "the params_file")


@pytest.fixture
def start_here(probe):
    """The node's start, in this process, which is seconds quicker than a launch."""

    def start(**values):
        overrides = [Parameter(name, value=str(value)) for name, value in values.items()]
        context = probe.node.context
        PerceptionNode(rclpy.create_node("here", context=context, parameter_overrides=overrides))

    return start


@pytest.mark.parametrize(
    ("values", "text"),
    [({"max_latancy": 1}, "'max_latency'?"), ({"checkpoint": "/no/w.pth"}, "/no/w.pth")],
)
def test_a_bad_parameter_is_named(start_here, values, text):
    with pytest.raises(InputError, match=re.escape(text)):
        start_here(**values)


@pytest.mark.parametrize(
    ("cameras", "text"),
    [
        ({"front": {"topik": "/front"}}, "did you mean 'topic'?"),
        ({"front": {"topic": "/front camera"}}, "'/front camera' is not valid"),
        ({f"c{n}": {"topic": f"/c{n}"} for n in range(17)}, "17 cameras"),
    ],
)
def test_a_mistake_in_the_rig_is_named(probe, start_here, cameras, text):
    with pytest.raises(InputError, match=re.escape(text)):
        start_here(rig=probe.write("rig.yaml", {"cameras": cameras}))


@pytest.mark.parametrize("kind", ["truncated", "runs code"])
def test_a_broken_checkpoint_is_refused_and_nothing_in_it_runs(
    start_here, small_checkpoint, tmp_path, kind
):
    class Touch:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    path = tmp_path / "weights.pth"
    whole = small_checkpoint.read_bytes()
    path.write_bytes(whole[:-1000] if kind == "truncated" else pickle.dumps(Touch()))
    with pytest.raises(InputError, match=re.escape(str(path))):
        start_here(checkpoint=path)
    assert not (tmp_path / "ran").exists()


def test_ctrl_c_during_a_download_exits_cleanly_and_leaves_no_file(probe, tmp_path):
    release = threading.Event()

    class Stalling(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.send_header("Content-Length", "100000000")
            self.end_headers()
            release.wait(120)

    def cached():
        return [path for path in tmp_path.rglob("*.pth") if path.is_file()]

    with HTTPServer(("127.0.0.1", 0), Stalling) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        model = SMALL_MODEL | {"weights": f"http://127.0.0.1:{server.server_port}/weights.pth"}
        probe.environment |= {"XDG_CACHE_HOME": str(tmp_path), "no_proxy": "127.0.0.1"}
        probe.launch({"model": probe.write("model.yaml", model)})
        probe.wait(cached)
        probe.process.send_signal(signal.SIGINT)
        assert_ends_cleanly(probe)
        release.set()
    assert not cached()


def test_a_slow_model_takes_the_newest_frame_says_so_and_stops_on_sigterm(
    probe, seeded_checkpoint, scene
):
    vehicle = Vehicle(probe, scene)
    launch_small(probe, seeded_checkpoint, {"max_latency": 0.05, "layers": 2}, precision="auto")
    vehicle.wait_until_heard()
    frames = scene[:18]
    vehicle.stream_until(
        frames, lambda: probe.tracks and stamp_of(probe.tracks[-1]) == frames[-1].stamp_ns, 120
    )
    assert all(array.status & TrackArray.LATE for array in probe.tracks)
    figures = vehicle.figures("model")
    assert int(figures["frames dropped"]) == len(frames) - len(probe.tracks) > 0
    assert probe.statuses["model"].level == DiagnosticStatus.ERROR
    assert "late" in vehicle.message("model") and "on cpu" in vehicle.message("model")

    vehicle.publisher.publish(scene[18])
    probe.spin_until(time.monotonic() + 0.1)  # into the model
    children_of(probe)[0].terminate()
    assert_ends_cleanly(probe)


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL])
def test_no_process_outlives_the_launch(probe, small_checkpoint, how):
    probe.launch({"demo": True, "checkpoint": small_checkpoint})
    probe.wait(lambda: {"sparse4d", "sparse4d_player"} <= set(probe.node.get_node_names()))
    children = children_of(probe)
    assert len(children) == 2
    probe.process.send_signal(how)

    def has_ended(child):
        try:
            return child.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    probe.process.wait(30)
    probe.process = None
    probe.wait(lambda: all(map(has_ended, children)), timeout_s=30)


def test_output_that_is_not_finite_is_not_published(probe, small_checkpoint, scene, tmp_path):
    tensors, spec = read_tensors(small_checkpoint)
    tensors["decoder.anchors"] = tensors["decoder.anchors"] + 1e4  # so exp(log size) overflows
    write_tensors(tmp_path / "wild.safetensors", tensors, spec)
    vehicle = Vehicle(probe, scene)
    launch_small(probe, tmp_path / "wild.safetensors")
    vehicle.wait_until_heard()
    vehicle.stream_until(scene, lambda: "output is not finite" in vehicle.message("model"))
    assert "memory cleared" in vehicle.message("model") and not probe.tracks
