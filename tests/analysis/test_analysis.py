import math

import numpy as np
import pytest

import hpsearch
from hpsearch import Analysis, Study, Trial
from hpsearch.analysis.effects import wider
from hpsearch.analysis.findings import findings
from hpsearch.analysis.importance import importance
from hpsearch.analysis.ranking import win_rates
from hpsearch.history import State
from hpsearch.space.parameters import read_space

UNIT = {"min": 0.0, "max": 1.0}


def test_importance_recovers_the_ishigami_functions_known_shares():
    points = np.random.default_rng(0).random((1000, 4))
    a, b, c, _ = (np.pi * (2 * points - 1)).T
    found = importance(points, [True] * 4, np.sin(a) + 7 * np.sin(b) ** 2 + 0.1 * c**4 * np.sin(a))
    # Its Sobol indices are 0.314, 0.442 and 0, with 0.244 for the first and third together.
    assert found.shares == pytest.approx([0.314 + 0.122, 0.442, 0.122, 0], abs=0.05)
    assert max(found.pairs, key=found.pairs.get) == (0, 2)


@pytest.mark.parametrize("trials", [12, 60])
def test_noise_is_seldom_taken_for_an_effect(trials):
    rng = np.random.default_rng(trials)
    clear = [importance(rng.random((trials, 6)), [True] * 6, rng.random(trials)).clear for _ in range(60)]
    assert np.mean(clear) <= 0.05


@pytest.mark.parametrize(("strategy", "budget"), [("random", 150), ("asha", 40)])
def test_a_study_finds_what_mattered_also_when_trials_stop_early(play, strategy, budget):
    parameters = {"idle": UNIT, "kind": ["a", "b"], "main": UNIT, "child": UNIT | {"when": {"kind": "a"}}}

    def curve(config):
        return 3 * config["main"] + 0.6 * (config["kind"] == "a") + 50 / np.arange(1, 10)

    study = Analysis(play(parameters, curve, strategy, budget=budget, epochs=9))
    shares = study.importance.set_index("parameter").share
    assert dict(shares) == pytest.approx({"main": 0.893, "kind": 0.107, "idle": 0, "child": 0}, abs=0.06)
    assert findings(study)["What mattered"].startswith("main mattered most")


def test_a_pair_that_only_acts_together_is_found(play):
    parameters = {"idle": UNIT, "x": UNIT, "kind": ["a", "b"]}
    study = Analysis(play(parameters, lambda c: (c["x"] - 0.5) * (1 if c["kind"] == "a" else -1), budget=80))
    assert study.pair_names == ["x", "kind"]
    assert study.pair.trials.sum() == 80


def test_standing_compares_each_pair_at_the_last_epoch_that_both_reached():
    rng, trials = np.random.default_rng(0), []
    for number in range(40):
        length = rng.choice([1, 3, 6])
        trial = Trial(number, {}, 0, -1, "best", State.FINISHED if length == 6 or number % 7 == 0 else State.PAUSED)
        for value in rng.integers(0, 6, length):
            trial.add_epoch(float(value), 1)
        trials.append(trial)

    def wins(a, b):
        epoch = min(6 if trial.state is State.FINISHED else trial.reached for trial in (a, b))
        return (1 + np.sign(max(a.values[:epoch]) - max(b.values[:epoch]))) / 2

    expected = [np.mean([wins(a, b) for b in trials if b is not a]) for a in trials]
    assert win_rates(trials, 6) == pytest.approx(expected)


def test_scores_of_trials_stopped_early_stay_apart_from_finished_ones(play):
    study = Analysis(
        play({"kind": ["a", "b"], "x": UNIT}, lambda c: c["x"] + 9 - np.arange(9), "asha", budget=9, epochs=9)
    )
    finished = study.trials[study.trials.state == "finished"]
    assert 0 < len(finished) < 10 < len(study.trials)
    assert list(study.best_ten.trial[: len(finished)]) == list(finished.sort_values("value").trial)
    assert study.effects["median"].max() <= finished.value.max()
    assert (study.neighbours.difference.abs() < 1).all()  # an epoch more would be worth 1


def test_progress_counts_every_charged_epoch(play):
    curves = iter([[5, 4], [], [4.5, math.nan], [3, 6]])
    progress = Analysis(play({"x": UNIT}, lambda _: next(curves), budget=4, epochs=2, score="best")).progress
    assert progress[["epochs", "seconds", "best", "trial"]].values.tolist() == [
        [1, 1, 5, 0],
        [2, 2, 4, 0],
        [6, 5, 3, 3],
        [7, 6, 3, 3],
    ]


def test_one_change_neighbours_of_any_trial(play):
    parameters = {"a": [1, 2, 3], "kind": ["p", "q"], "child": {"values": [0, 5], "when": {"kind": "q"}}}
    record = play(parameters, lambda c: 10 * c["a"] + (c["kind"] == "q") + c.get("child", 0), "grid")
    changes = dict(Analysis(record).neighbours[["change", "difference"]].values)
    assert changes == {"a = 2": 10, "a = 3": 20, "kind = q, child = 0": 1, "kind = q, child = 5": 6}
    worst = max(record.trials, key=lambda trial: trial.value)
    assert (Analysis(record, worst.number).neighbours.difference < 0).all()


def test_shares_among_the_best_ten(play):
    shares = Analysis(play({"a": [1, 2, 3], "b": list(range(8))}, lambda c: 10 * c["a"] + c["b"], "grid")).shares
    assert shares[shares.parameter == "a"][["values", "best_ten"]].values.tolist() == [["1", 0.8], ["2", 0.2], ["3", 0]]


def test_an_edge_is_named_with_a_wider_range_and_an_inner_best_is_not(play):
    parameters = {"rate": {"min": 1e-4, "max": 1e-2, "log": True}, "inner": {"min": 2.0, "max": 3.0}}
    study = Analysis(play(parameters, lambda c: 4 * (c["inner"] - 2.5) ** 2 - math.log(c["rate"]), budget=60))
    assert list(study.edges.parameter) == ["rate"]
    assert "Try rate: {min: 0.0001, max: 0.1, log: true}" in findings(study)["Ranges"]


@pytest.mark.parametrize(
    ("spec", "upward", "expected"),
    [
        ({"min": 0.0, "max": 0.5}, False, None),
        ({"min": 0.0, "max": 1.0}, True, None),
        ({"min": 1, "max": 4}, False, None),
        ({"min": 0.5, "max": 0.99}, True, {"min": 0.5, "max": 0.995}),
        ({"min": 0.1, "max": 0.9}, False, {"min": 0.05, "max": 0.9}),
        ({"min": 0, "max": 0.4, "step": 0.1}, True, {"min": 0, "max": 0.6, "step": 0.1}),
        ({"min": 2, "max": 10}, True, {"min": 2, "max": 14}),
        ([32, 64, 128], True, {"values": [32, 64, 128, 256]}),
        ([32, 64, 128], False, {"values": [16, 32, 64, 128]}),
        ([3, 5], True, {"values": [3, 5, 7]}),
    ],
)
def test_wider_ranges_are_valid_and_respect_natural_bounds(spec, upward, expected):
    assert wider(read_space({"x": spec}).parameters["x"].domain, upward) == expected
    assert expected is None or read_space({"x": expected})


@pytest.mark.parametrize(
    ("scores", "opening"),
    [
        (range(20, 0, -1), "Likely to help"),
        (range(20), "Unlikely to help"),
        ([1, *range(2, 20), 0.999], "Unlikely to help"),
        (range(3), "With only 3 trials"),
    ],
)
def test_whether_more_budget_would_help(play, scores, opening):
    told = iter(scores)
    study = Analysis(play({"x": UNIT}, lambda _: next(told), budget=len(scores)))
    assert findings(study)["More budget"].startswith(opening)


def test_the_winner_and_its_honest_score_come_from_the_finalists():
    study = Study({"x": UNIT}, "random", 2, goal="maximize")
    while job := study.ask():
        study.tell(job.trial, 1, 0.9 - job.trial / 10)
    assert "flatters" in findings(Analysis(study))["Honest score"]
    finalists = [{"trial": 1, "values": [0.7, 0.8], "mean": 0.75}, {"trial": 0, "values": [0.6, None], "mean": 0.6}]
    study.note("outcome", {"trial": 1, "finalists": finalists, "test": {"test_loss": 0.25}})
    said = findings(Analysis(study))
    assert said["Winner"].startswith("Trial 1 won")
    assert "test_loss 0.25" in said["Honest score"]
    assert "averages 0.75" in said["Honest score"]


def test_ties_and_a_used_up_space_are_named(play):
    said = findings(Analysis(play({"a": list(range(12))}, lambda c: max(c["a"], 2), budget=12)))
    assert said["Winner"].endswith("2 other trials reached the same score.")
    assert said["More budget"] == "More would change nothing: every configuration has been tried."


def test_the_value_that_is_best_on_average_is_not_passed_off_as_the_winners(play):
    def score(config):
        return -1 if config == {"layers": 2, "seed": 0} else config["layers"] + config["seed"] % 2 / 10

    said = findings(Analysis(play({"layers": [1, 2, 3], "seed": list(range(20))}, score, "grid")))
    assert "On average trials did best with layers at 1, but the winner has 2." in said["What mattered"]


def test_a_gain_within_the_noise_of_short_curves_promises_nothing(play):
    told = iter([*range(10, 20), 9.5, *range(11, 20)])
    study = play({"x": UNIT}, lambda _: next(told) / 10 + np.array([3, 2, 0, 0.5, 0]), budget=20, epochs=5)
    assert findings(Analysis(study))["More budget"].endswith("a small gain.")


def test_a_failed_leader_and_finalists_without_a_score_are_not_said_to_have_one():
    study = Study({"x": UNIT}, "random", 2, 2, goal="maximize")
    study.tell(study.ask().trial, 1, 0.9)
    study.fail(0, "MemoryError")
    for epoch in (job := study.ask()).epochs:
        study.tell(job.trial, epoch, 0.5)
    study.note("outcome", {"trial": 1, "finalists": [{"trial": 1, "values": [None], "mean": None}], "test": {}})
    said = findings(Analysis(study))
    assert said["Winner"].endswith("Trial 0 scored 0.9 in the search, but failed later.")
    assert said["Honest score"].endswith("no finalist gave a score.")


def test_a_natural_bound_is_called_one(play):
    said = findings(Analysis(play({"x": UNIT}, lambda c: c["x"], budget=30)))
    assert said["Ranges"] == "In x the winner is at an edge that looks like a natural limit."


def test_failures_are_grouped_by_cause_whatever_numbers_it_holds(awkward):
    assert Analysis(awkward).failures[["state", "trials"]].values.tolist() == [["failed", [3, 8]], ["diverged", [5]]]


def test_every_figure_is_a_valid_plotly_figure(awkward):
    figures = hpsearch.figures(awkward)
    assert {"progress", "curves", "trial_learning_rate", "importance", "pair", "parallel", "timeline"} <= set(figures)
    assert figures["effect_=1+1"].layout.xaxis.type == "log"
    assert figures["progress"].data[0].y[-1] == pytest.approx(Study.open(awkward).best.value)
    assert len(hpsearch.figures(awkward, awkward)["progress"].data) == 2
