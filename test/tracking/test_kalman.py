"""The compiled algebra against the textbook's matrix formulas."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.stats import multivariate_normal

from sparse4d_ros.tracking.kalman import STATE, advance, condition, mixed

GENERATORS = st.integers(0, 1000).map(np.random.default_rng)
OBJECTS, MODES = 2, 3


def gaussians(rng):
    roots = rng.normal(size=(OBJECTS, MODES, STATE, STATE))
    return rng.normal(size=(OBJECTS, MODES, STATE)), roots @ roots.swapaxes(2, 3)


@given(GENERATORS)
def test_a_mixture_has_the_moments_of_its_modes(rng):
    (means, covariances), shares = gaussians(rng), rng.dirichlet(np.ones(MODES), (OBJECTS, 2))
    centres, spreads = mixed(shares, means, covariances)
    for n, k in np.ndindex(OBJECTS, 2):
        between = np.cov(means[n].T, aweights=shares[n, k], ddof=0)
        assert_allclose(centres[n, k], shares[n, k] @ means[n])
        assert_allclose(spreads[n, k], np.average(covariances[n], 0, shares[n, k]) + between)


@given(GENERATORS)
def test_the_prediction(rng):
    (means, covariances), noises = gaussians(rng), gaussians(rng)[1][0]
    steps = rng.normal(size=noises.shape) * (rng.random(noises.shape) < 0.3)
    moved = (steps @ means[..., None])[..., 0]
    spread = steps @ covariances @ steps.swapaxes(1, 2) + noises
    advance(means, covariances, steps, noises)
    assert_allclose(means, moved)
    assert_allclose(covariances, spread)


@given(GENERATORS)
def test_readings_taken_one_by_one_equal_the_joint_update(rng):
    before, probes = gaussians(rng), rng.normal(size=(OBJECTS, MODES, 4, STATE))
    readings, variances = rng.uniform(0.1, 2, (2, OBJECTS, MODES, 4))
    means, covariances = (moment.copy() for moment in before)
    fits = condition(means, covariances, probes, readings, variances)
    for at in np.ndindex(OBJECTS, MODES):
        mean, covariance, observe = before[0][at], before[1][at], probes[at]
        spread = observe @ covariance @ observe.T + np.diag(variances[at])
        gain = covariance @ observe.T @ np.linalg.inv(spread)
        density = multivariate_normal(observe @ mean, spread).logpdf(readings[at])
        assert_allclose(means[at], mean + gain @ (readings[at] - observe @ mean))
        assert_allclose(covariances[at], covariance - gain @ observe @ covariance, atol=1e-9)
        assert_allclose(fits[at], density + 2 * np.log(2 * np.pi))
