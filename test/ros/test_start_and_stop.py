"""Launches that must fail with a clear message, and every way of ending one."""

import pickle
import signal
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import psutil
import pytest
from diagnostic_msgs.msg import DiagnosticStatus
from ros.vehicle import SMALL_MODEL, Vehicle, launch_small

from sparse4d_ros.checkpoints.tensor_files import read_tensors, write_tensors
from sparse4d_ros.messages.reading import stamp_of
from sparse4d_ros.msg import TrackArray


def assert_refused(probe, *texts):
    assert probe.process.wait(120) == 1
    assert all(text in probe.log for text in texts) and "Traceback" not in probe.log, probe.log


def assert_ends_cleanly(probe):
    assert probe.process.wait(30) == 0
    assert "finished cleanly" in probe.log and "Traceback" not in probe.log, probe.log


def children_of(probe):
    return psutil.Process(probe.process.pid).children(recursive=True)


@pytest.mark.parametrize(
    ("arguments", "text"),
    [
        ({"chekpoint": "a.pth"}, "did you mean 'checkpoint'?"),
        ({"checkpoint": "/no/weights.pth"}, "/no/weights.pth"),
        ({"score_threshold": 30}, "score_threshold must be 0 to 1, not 30"),
    ],
)
def test_a_bad_launch_argument_is_named(probe, arguments, text):
    probe.launch(arguments)
    assert_refused(probe, text)


@pytest.mark.parametrize(
    ("argument", "content", "text"),
    [
        ("params_file", {"sparse4d": {"ros__parameters": {"max_latancy": 1}}}, "'max_latency'?"),
        ("params_file", {"sparse4d": {"ros__parameters": {"rig": [1, "a"]}}}, "the params_file"),
        ("rig", {"cameras": {"front": {"topik": "/front"}}}, "did you mean 'topic'?"),
        ("rig", {"cameras": {"front": {"topic": "/front camera"}}}, "'/front camera' is not valid"),
        ("rig", {"cameras": {f"c{n}": {"topic": f"/c{n}"} for n in range(17)}}, "17 cameras"),
    ],
)
def test_a_mistake_in_a_file_is_named(probe, argument, content, text):
    probe.launch({argument: probe.write("file.yaml", content)})
    assert_refused(probe, text)


@pytest.mark.parametrize("kind", ["truncated", "runs code"])
def test_a_broken_checkpoint_is_refused_and_nothing_in_it_runs(
    probe, small_checkpoint, tmp_path, kind
):
    class Touch:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    path = tmp_path / "weights.pth"
    whole = small_checkpoint.read_bytes()
    path.write_bytes(whole[:-1000] if kind == "truncated" else pickle.dumps(Touch()))
    probe.launch({"checkpoint": path})
    assert_refused(probe, str(path))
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
