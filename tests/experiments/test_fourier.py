from itertools import islice

import numpy as np
import pytest
from PIL import Image


@pytest.fixture
def blocks(experiment):
    return experiment("fourier/blocks.py")


@pytest.fixture
def methods(experiment):
    return experiment("fourier/delta_bar_delta.py")


def path_in_a_bowl(method, epochs, *constants):
    """Where each epoch stands, from 1, when the error is the weight's square."""
    steps = method(lambda weights: (weights[0] ** 2, 2 * weights), np.ones(1), *constants)
    return [weights[0] for _, weights in islice(steps, epochs)]


def test_the_gradient(blocks, slopes):
    rng = np.random.default_rng(0)
    data, weights = blocks.examples(rng.random((10, 15))), rng.normal(0, 0.5, blocks.WEIGHTS)
    expected = slopes(lambda at: blocks.error_and_gradient(at, *data)[0], weights)
    assert blocks.error_and_gradient(weights, *data)[1] == pytest.approx(expected, abs=1e-8)


def test_the_largest_coefficient_is_the_mean_and_rebuilds_flat_blocks(blocks):
    shades = np.random.default_rng(0).random((3, 4))
    image = np.kron(shades, np.ones((5, 5)))
    assert blocks.examples(image)[1] == pytest.approx(shades.ravel())
    assert blocks.rebuilt_correlations(shades.ravel(), image)[0] == pytest.approx(1)
    x, y = blocks.examples(np.random.default_rng(1).random((20, 20)))
    assert y == pytest.approx(x.mean(axis=1))


def test_a_rate_rises_falls_or_stays_and_is_capped(methods):
    rule = methods.Rule(start=1, gain=0.4, damping=np.log(2), cut=0.25, cap=2)
    rates = rule.adapt(np.array([1, 1, 1, 1.9]), trend=np.array([-1, 1, 0, 1]), gradient=np.array([-3, -3, 3, 3]))
    assert rates == pytest.approx([1.2, 0.75, 1, 2])


def test_without_adaptation_it_is_plain_momentum(methods):
    rate, momentum = (methods.Rule(start, gain=0, damping=0, cut=0, cap=1) for start in (0.1, 0.9))
    path = path_in_a_bowl(methods.extended_delta_bar_delta, 20, rate, momentum, 0.7, np.inf)
    assert path == pytest.approx(path_in_a_bowl(methods.plain_momentum, 20, 0.1, 0.9))
    assert path[:3] == pytest.approx([1, 0.8, 0.46])


def test_an_overshoot_returns_to_the_best_weights_at_a_lower_rate(methods):
    rate, momentum = (methods.Rule(start, gain=0, damping=0, cut=0.75, cap=9) for start in (2, 0.5))
    assert path_in_a_bowl(methods.extended_delta_bar_delta, 3, rate, momentum, 0.7, 1.5) == [1, -3, 0]


def test_a_photograph_of_16_bits_and_odd_sides(blocks, tmp_path):
    pixels = np.random.default_rng(0).integers(0, 2**16, (13, 17), np.uint16)
    Image.fromarray(pixels).save(tmp_path / "deep.png")
    assert blocks.load(tmp_path / "deep.png") == pytest.approx(pixels[:10, :15] / pixels[:10, :15].max())


def test_the_networks_come_near_the_exact_answer(run_script):
    lines = run_script("fourier/blocks.py", "--seeds", 2, "--budget", 2).splitlines()
    *networks, exact = (float(line.split("|")[5].split()[0]) for line in lines[-5:])
    assert all(exact - 0.02 < network <= exact for network in networks)
