"""The compiled searches against SciPy's tree."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial import KDTree

from sparse4d_ros.tracking.neighbours import close_pairs, nearest

PLACES = st.builds(
    lambda seed, count: np.random.default_rng(seed).uniform(-10, 10, (count, 3)),
    st.integers(0, 1000),
    st.integers(0, 30),
)
REACHES_M = st.floats(0.1, 30)


@given(PLACES, REACHES_M)
def test_close_pairs(places, reach_m):
    wanted = KDTree(places[:, :2]).query_pairs(reach_m)
    assert close_pairs(places, reach_m).tolist() == sorted(map(list, wanted))


@given(PLACES, PLACES, st.integers(2, 8), REACHES_M)
def test_nearest(places, others, count, reach_m):
    _, rows = KDTree(others[:, :2]).query(places[:, :2], count, distance_upper_bound=reach_m)
    wanted = np.where(rows < len(others), rows, -1)
    np.testing.assert_array_equal(nearest(places, others, count, reach_m), wanted)
