"""The Gaussian process against scikit-learn's."""

import numpy as np
import pytest
from scipy import integrate, stats
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import ConstantKernel, DotProduct, Matern, WhiteKernel

from hpsearch.strategies.model import gp


@pytest.fixture(params=range(3))
def case(request):
    rng = np.random.default_rng(request.param)
    x = rng.random((25, 3))
    data = gp.Data(x, x, np.arange(3), np.sin(5 * x[:, 0]) + x[:, 1], 0.1 * rng.random(25))
    hyper = rng.normal([-1, -1, -1, 0, -1, -4], 0.5)
    *lengths, signal, trend, noise = np.exp(hyper)
    kernel = ConstantKernel(signal) * Matern(lengths, nu=2.5) + ConstantKernel(trend) * DotProduct(0, "fixed")
    reference = GaussianProcessRegressor(kernel + WhiteKernel(noise), alpha=data.own_noise, optimizer=None)
    return data, hyper, reference.fit(x, data.y)


def test_likelihood_and_gradient(case):
    data, hyper, reference = case
    expected, slopes = reference.log_marginal_likelihood(reference.kernel_.theta, eval_gradient=True)
    value, gradient = gp.log_likelihood(data, hyper)
    assert value == pytest.approx(expected, rel=1e-6)
    assert gradient == pytest.approx(slopes[[1, 2, 3, 0, 4, 5]], rel=1e-5)


def test_posterior(case):
    data, hyper, reference = case
    x = np.vstack([data.x[:3], np.random.default_rng(9).random((20, 3))])
    posterior = gp.Posterior(data, hyper)
    mean, variance = posterior.predict(x, x)
    expected_mean, expected_deviation = reference.predict(x, return_std=True)
    assert mean == pytest.approx(expected_mean, abs=1e-6)
    assert variance + posterior.noise == pytest.approx(expected_deviation**2, abs=1e-6)


def test_a_shared_length_scale_sums_its_features_gradients(case):
    data, hyper, _ = case
    hyper[2] = hyper[1]
    apart = gp.log_likelihood(data, hyper)[1]
    grouped = gp.Data(data.x, data.basis, np.array([0, 1, 1]), data.y, data.own_noise)
    assert gp.log_likelihood(grouped, np.delete(hyper, 2))[1] == pytest.approx([apart[0], apart[1:3].sum(), *apart[3:]])


def test_a_fit_finds_the_feature_that_matters():
    x = np.random.default_rng(0).random((40, 3))
    data = gp.Data(x, x, np.arange(3), np.sin(9 * x[:, 1]), np.zeros(40))
    lengths = np.exp(gp.fit(data, np.array([0, 0, 0, 0, -1, -4.0]), np.ones(6))[:3])
    assert 3 * lengths[1] < min(lengths[0], lengths[2])


@pytest.mark.parametrize("mean", [-3.0, 0.0, 0.5, 8.0])
def test_expected_improvement_equals_its_integral(mean):
    expected = integrate.quad(lambda y: -y * stats.norm.pdf(y, mean, 2), -40, 0)[0]
    assert np.exp(gp.log_expected_improvement(np.array([mean]), np.array([4.0]), 0)) == pytest.approx(expected)


def test_expected_improvement_still_ranks_hopeless_candidates():
    logs = gp.log_expected_improvement(np.geomspace(10, 1e8, 30), np.ones(30), 0)
    assert np.isfinite(logs).all() and (np.diff(logs) < 0).all()
