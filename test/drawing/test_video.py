import av
import numpy as np
import pytest

from sparse4d_ros.drawing.video import write_video
from sparse4d_ros.errors import InputError

ORANGE = np.full((48, 64, 3), (240, 120, 20), np.uint8)


def test_it_is_h264_at_the_pace_of_the_stamps_with_cuts_between_scenes(tmp_path):
    path = tmp_path / "new folder" / "run 10:30.mp4"
    with write_video(path) as video:
        for stamp_ms in (9000, 9100, 9150, 500, 1000, 60_000):
            video.add(ORANGE, stamp_ms * 10**6)
    with av.open(str(path)) as container:
        codec, frames = container.streams.video[0].codec_context.name, list(container.decode())
    assert (codec, frames[0].format.name) == ("h264", "yuv420p")
    assert [frame.time for frame in frames] == pytest.approx([0, 0.1, 0.15, 0.2, 0.7, 1.2])
    assert frames[-1].to_ndarray(format="rgb24")[20, 20] == pytest.approx([240, 120, 20], abs=4)


def test_a_failed_run_keeps_the_earlier_video_and_its_own_frames(tmp_path):
    for frames in 1, 3:
        with write_video(tmp_path / "run.mp4") as video:
            for stamp_ms in range(frames):
                video.add(ORANGE, stamp_ms * 10**6)
    with pytest.raises(RuntimeError), write_video(tmp_path / "run.mp4") as video:
        video.add(ORANGE, 0)
        raise RuntimeError
    frames = {path.name: len(list(av.open(str(path)).decode())) for path in tmp_path.iterdir()}
    assert frames == {"run.mp4": 3, "run.interrupted.mp4": 1}


@pytest.mark.parametrize(("name", "cause"), [("run.mp4", "no frame"), ("drive.mcap", ".mp4")])
def test_an_empty_or_misnamed_video_is_refused(tmp_path, name, cause):
    with pytest.raises(InputError, match=cause), write_video(tmp_path / name):
        pass
    assert list(tmp_path.iterdir()) == []
