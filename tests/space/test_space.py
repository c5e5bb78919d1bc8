import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hpsearch import InputError
from hpsearch.space.parameters import long_form, read_space
from hpsearch.space.values import dumps, loads

quick = settings(max_examples=150, derandomize=True, deadline=None, database=None)
positions = st.floats(0, 1)


def domain(spec):
    return read_space({"x": spec}).parameters["x"].domain


@quick
@given(st.floats(1e-12, 1e6), st.floats(1.001, 1e6), st.booleans(), positions)
def test_real_values_stay_in_range_and_reach_both_ends(low, ratio, log, position):
    values = domain({"min": low, "max": low * ratio, "log": log})
    assert low <= values.value(position) <= low * ratio
    assert (values.value(0), values.value(1)) == (low, low * ratio)
    assert values.position(values.value(position)) == pytest.approx(position, abs=1e-9)


@quick
@given(st.integers(1, 1000), st.integers(1, 50), st.integers(1, 500), st.booleans(), positions)
def test_integers_stay_on_their_step(low, step, steps, log, position):
    values = domain({"min": low, "max": low + step * steps, "step": step, "log": log})
    value = values.value(position)
    assert type(value) is int
    assert value in range(low, low + step * steps + 1, step)
    assert values.value(values.snap(np.array([position]))[0]) == value


def test_every_step_is_equally_likely_and_has_no_float_dust():
    values = domain({"min": 0, "max": 0.5, "step": 0.1})
    drawn = [values.value((index + 0.5) / 60) for index in range(60)]
    assert drawn == [value for value in (0.0, 0.1, 0.2, 0.3, 0.4, 0.5) for _ in range(10)]


@pytest.mark.parametrize(
    ("spec", "kind"),
    [
        ({"min": 1, "max": 5}, int),
        ({"min": 1.0, "max": 5}, float),
        ({"min": 1, "max": 5, "type": "float"}, float),
        ({"min": 1, "max": 5, "step": 0.5}, float),
        ({"min": 0, "max": 1, "step": 1}, int),
        ({"min": 1e2, "max": 1e3, "type": "int"}, int),
    ],
)
def test_a_range_is_of_integers_only_when_written_so(spec, kind):
    assert {type(domain(spec).value(position)) for position in (0, 0.4, 1)} == {kind}


def test_choices_keep_their_types_through_points_and_storage():
    listed = [1, "1", True, 1.0, None, [64, 32], (64, 32), {0: 1, "a": [2]}, {"$tuple": 1}]
    space = read_space({"x": listed})
    for value in listed:
        assert repr(space.decode(space.encode({"x": value}))["x"]) == repr(value)
        assert repr(loads(dumps(value))) == repr(value)
    assert len({space.key({"x": value}) for value in listed}) == len(listed)


def test_numeric_choices_are_ordered_and_named_ones_are_not():
    assert domain([64, 8, 16.5]).values == (8, 16.5, 64)
    assert not domain(["b", "a"]).ordered
    assert not domain([True, False]).ordered


NESTED = {
    "nesterov": {"values": [True, False], "when": {"momentum": {"min": 0.5}}},
    "momentum": {"values": [0, 0.5, 0.9], "when": {"optimizer": ["sgd", "rmsprop"]}},
    "optimizer": ["sgd", "rmsprop", "adam"],
    "note": {"value": "fixed", "when": {"optimizer": "adam"}},
}


@quick
@given(st.lists(positions, min_size=3, max_size=3))
def test_an_inactive_parameter_is_absent(point):
    space = read_space(NESTED)
    config = space.decode(np.array(point))
    assert ("momentum" in config) == (config["optimizer"] != "adam") == ("note" not in config)
    assert ("nesterov" in config) == (config.get("momentum", 0) >= 0.5)
    np.testing.assert_array_equal(space.encode(config), space.snap(np.array([point]))[0])


def test_a_partial_configuration_is_completed():
    space = read_space(NESTED | {"rate": {"min": 1e-4, "max": 1.0, "log": True}, "n": {"values": [1, 2], "default": 1}})
    assert space.complete({"optimizer": "adam", "momentum": 0.9}) == {
        "optimizer": "adam",
        "note": "fixed",
        "rate": pytest.approx(0.01),
        "n": 1,
    }
    with pytest.raises(InputError, match=r"trials\[0\].rate: 2 is not among"):
        space.complete({"rate": 2}, "trials[0]")


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ({"min": 0, "max": 1}, "ambiguous"),
        ({"min": 2, "max": 1}, "range is empty"),
        ({"min": 0, "max": 1.0, "log": True}, "must start above 0"),
        ({"min": 0, "max": 1, "step": 0.3}, "end at 0.9 or 1.2"),
        ({"min": 0, "max": 1.0, "step": 0}, "above 0"),
        ({"min": "0,1", "max": 1}, "finite number"),
        ({"min": 0, "max": math.inf}, "finite number"),
        ({"min": 0}, "needs `max`"),
        ({"mni": 0, "max": 2}, "did you mean 'min'"),
        ({"min": 0.5, "max": 2, "type": "int"}, "whole numbers"),
        ({"values": [1], "min": 0}, "exactly one"),
        ([], "at least one"),
        ([1, 1], "twice"),
        ({"values": [1, 2], "default": True}, "not among"),
        ({"values": [1, 2], "when": {"y": 1}}, "unknown parameter 'y'"),
        ({"values": [1, 2], "when": {"x": 1}}, "circle"),
        ({"values": [1, 2], "when": {"x": 3}}, "not among"),
        ([object()], "cannot be stored"),
    ],
)
def test_a_bad_parameter_is_refused_by_name(spec, message):
    with pytest.raises(InputError, match=message) as error:
        read_space({"x": spec})
    assert str(error.value).startswith("parameters")


def test_tune_distributions_give_the_values_that_tune_draws():
    from ray import tune

    np.random.seed(0)
    for theirs in (
        tune.randint(1, 5),
        tune.lograndint(1, 5),
        tune.qrandint(0, 20, 5),
        tune.qrandint(1, 4, 1),
        tune.qrandint(3, 22, 5),
        tune.quniform(0, 1, 0.25),
        tune.choice([3, 1, 2]),
    ):
        ours = domain(theirs)
        assert {ours.nth(index) for index in range(ours.size)} == set(theirs.sample(size=500))
    assert long_form({"x": tune.loguniform(1, 100)}) == {"x": {"min": 1, "max": 100, "log": True, "type": "float"}}
    for theirs, name in (
        (tune.randn(), "randn"),
        (tune.sample_from(len), "sample_from"),
        (tune.grid_search([1]), "grid"),
    ):
        with pytest.raises(InputError, match=f"parameters.x: tune.{name}"):
            domain(theirs)


def test_optuna_distributions_are_accepted():
    from optuna import distributions as d

    assert domain(d.IntDistribution(2, 8, step=3)).size == 3
    assert domain(d.FloatDistribution(0, 1)).value(0.25) == 0.25
    assert domain(d.FloatDistribution(1e-4, 1, log=True)).value(0.5) == pytest.approx(0.01)
    assert domain(d.CategoricalDistribution(["a", None])).values == ("a", None)
