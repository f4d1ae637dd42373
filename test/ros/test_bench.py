from sparse4d_ros.ros.tools.bench import time_node


def test_the_node_is_timed_frame_by_frame(small_checkpoint, scene, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    times = time_node(scene[:5], model=None, checkpoint=small_checkpoint, precision="fp32")
    assert len(times.total_ms) == len(times.track_counts) == 4
    assert (times.step_ms > 0).all() and (times.added_ms > 0).all()
    assert 1e3 * times.first_result_s > times.total_ms[0]
