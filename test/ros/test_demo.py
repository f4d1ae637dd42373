import signal
import subprocess
from itertools import islice
from pathlib import Path

import av

DEMO = Path(__file__).parents[2] / "scripts" / "demo"


def test_it_prints_tracks_and_keeps_its_video_after_ctrl_c(tmp_path):
    video = tmp_path / "my demo.mp4"
    with subprocess.Popen([DEMO, "--video", video], stdout=subprocess.PIPE, text=True) as demo:
        lines = list(islice((line for line in demo.stdout if " tracks | " in line), 2))
        demo.send_signal(signal.SIGINT)
        ending = demo.stdout.read()
    assert demo.returncode == 0, ending
    assert 5 <= int(lines[1].split()[2]) <= 40  # the scene has about 25 objects in range
    assert f"The video is {video}" in ending
    with av.open(str(video)) as container:
        first = next(container.decode())
    assert (first.width, first.height) == (1920, 540)


def test_a_failed_launch_gives_its_status_and_no_video(tmp_path):
    command = [DEMO, "--video", tmp_path / "demo.mp4", "devise:=cpu"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 1
    assert "did you mean 'device'" in done.stdout + done.stderr
    assert list(tmp_path.iterdir()) == []
