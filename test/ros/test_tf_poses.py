import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from sparse4d_ros.messages.reading import Transform
from sparse4d_ros.ros.node.tf_poses import Tf2Poses
from sparse4d_ros.sensors.poses.history import PoseHistory

START_NS = 1_533_151_603_000_000_000
PARENTS = {"odom": "map", "base": "odom", "camera": "base", "lidar": "base", "boat": "sea"}
STATIC = {"camera", "lidar"}
FRAMES = [*PARENTS, "map", "unheard_of"]
stamps = st.integers(0, 150).map(lambda tenths: START_NS + tenths * 10**8)


@given(
    st.lists(
        st.tuples(st.sampled_from(list(PARENTS)), stamps), min_size=10, max_size=60, unique=True
    ),
    st.lists(st.none() | stamps | st.integers(START_NS, START_NS + 15 * 10**9), max_size=6),
    st.integers(0, 1000),
)
def test_tf2_and_the_recorded_history_give_the_same_poses(sent, asked, seed):
    rng, tf2, history = np.random.default_rng(seed), Tf2Poses(), PoseHistory()
    for child, stamp_ns in sent:
        reach_m = 5e6 if child == "odom" else 50  # UTM
        at, turn = rng.uniform(-reach_m, reach_m, 3), Rotation.from_quat(rng.normal(size=4))
        transform = Transform(PARENTS[child], child, stamp_ns, tuple(at), tuple(turn.as_quat()))
        for poses in (tf2, history):
            poses.add(transform, static=child in STATIC)

    for query in ((a, b, stamp) for a in FRAMES for b in FRAMES if a != b for stamp in asked):
        live, recorded = tf2.lookup(*query), history.lookup(*query)
        assert (live is None) == (recorded is None), query
        if live is not None:
            np.testing.assert_allclose(live, recorded, atol=1e-5, rtol=0)


def test_a_new_calibration_replaces_the_old():
    poses = Tf2Poses()
    for x, static in enumerate([True, True, False, False]):
        poses.add(Transform("base", "camera", START_NS + x, (x, 0, 0), (0, 0, 0, 1)), static)
        assert poses.lookup("base", "camera", None)[0, 3] == x


def test_clearing_forgets_static_transforms_too():
    poses = Tf2Poses()
    poses.add(Transform("base", "camera", 0, (1, 2, 3), (0, 0, 0, 1)), static=True)
    assert poses.lookup("base", "camera", START_NS)[:3, 3].tolist() == [1, 2, 3]
    poses.clear()
    assert poses.lookup("base", "camera", START_NS) is None
