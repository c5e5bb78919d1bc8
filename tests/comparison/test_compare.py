import math

import numpy as np
import pandas as pd
import pytest
from threadpoolctl import threadpool_limits

import hpsearch
from hpsearch import InputError, Study, compare_by_replay
from hpsearch.api.compare import compare_by_training
from hpsearch.api.plan import read_plan
from hpsearch.comparison.recorded import load_recorded
from hpsearch.comparison.speedup import LEVEL, Steps, speedup
from hpsearch.comparison.verdict import Comparison

UNIT = {"min": 0.0, "max": 1.0}
GRID = {"a": list(range(8)), "b": list(range(6))}
TABLE = "metric: {name: loss, goal: minimize}\nepochs: 3\nparameters:\n  x: {min: 0.0, max: 1.0}\n  kind: [p, q]\n"


def bowl(config):
    return (config["a"] - 5) ** 2 + (config["b"] - 2.1) ** 2 + 9 / np.arange(1, 10)


@pytest.fixture(scope="module")
def grid(play):
    return play(GRID, bowl, "grid", epochs=9, trials=[{"a": 5, "b": 3}])


def random_searches(draw, seeds, trials=20, pace=1):
    """Each of its trials is the best of `pace` draws, so it is that many times faster."""
    losses = np.minimum.accumulate(draw((seeds, trials, pace)).min(axis=2), axis=1)
    return [Steps(np.arange(1.0, trials + 1), row) for row in losses]


@pytest.mark.parametrize("seeds", [3, 5, 30])
@pytest.mark.parametrize("kind", ["smooth", "long tail", "few values"])
def test_two_copies_are_called_different_no_more_often_than_the_level_allows(kind, seeds):
    rng = np.random.default_rng(seeds)
    draw = {
        "smooth": rng.random,
        "long tail": lambda size: rng.lognormal(0, 4, size),
        "few values": lambda size: rng.integers(0, 12, size).astype(float),
    }[kind]
    with threadpool_limits(1):
        verdicts = [speedup(random_searches(draw, seeds), random_searches(draw, seeds)).verdict for _ in range(200)]
    assert 1 - verdicts.count("cannot tell") / 200 <= 1 - LEVEL


def test_a_good_start_that_both_share_is_no_ones_gain():
    stays = [Steps(np.array([5.0, 100]), np.array([1.0, 1.0]))] * 10
    gains_late = [Steps(np.array([5.0, 95, 100]), np.array([1.0, 0.99, 0.99]))] * 10
    assert speedup(gains_late, stays).ratio == pytest.approx(1, abs=0.05)


def test_a_known_speedup_is_found():
    draw = np.random.default_rng(0).random
    fast, slow = random_searches(draw, 100, 200, pace=3), random_searches(draw, 100, 200)
    found = speedup(fast, slow)
    assert 2 < found.low < 3 < found.high < 5
    assert (found.verdict, speedup(slow, fast).verdict) == ("faster", "slower")
    assert speedup(fast[:2], slow[:2]).verdict == "cannot tell"
    assert speedup([Steps(np.array([]), np.array([]))] * 5, slow).verdict == "cannot tell"


def test_replay_tells_a_better_strategy_from_a_copy(grid):
    comparison = compare_by_replay(grid, ["random", "random", "asha", "manual"], seeds=20, budget=8)
    verdicts = dict(comparison.verdict[["strategy", "verdict"]].values)
    assert verdicts == {"random": "baseline", "random (2)": "cannot tell", "asha": "faster", "manual": "faster"}
    runs = dict(list(comparison.runs.groupby("strategy")))
    assert list(runs["random"].best) != list(runs["random (2)"].best)
    assert set(runs["random"].epochs) == {72} >= set(runs["asha"].epochs)
    assert set(runs["manual"].best) == {grid.trials[0].value}
    assert "nearest" not in str(comparison)
    assert set(hpsearch.figures(comparison)) == {"progress", "speedup", "progress_in_time", "speedup_in_time"}


def test_replay_makes_the_choices_of_a_real_search_and_workers_share_its_time(grid, play):
    real = [play(GRID, bowl, "asha", budget=5, epochs=9, seed=seed).best.value for seed in range(3)]
    one, four = (compare_by_replay(grid, ["asha", "random"], 3, 5, workers).runs for workers in (1, 4))
    assert list(one.best[:3]) == real
    assert (one.seconds.iloc[-1], four.seconds.iloc[-1]) == (45, 18)


def test_the_cost_to_a_target(grid):
    comparison = compare_by_replay(grid, seeds=1, budget=2, target=4)
    table = comparison.verdict.set_index("strategy")
    assert set(table.index) == {"manual", "grid", "random", "bayes", "asha", "auto"}
    assert table.epochs_to_target["manual"] == 3  # 0.81 + 9 / 3
    assert "at least 3 seeds" in comparison.findings["Cannot tell"]
    assert compare_by_replay(grid, ["random", "grid"], 1, 2, target=-1).verdict.reached.sum() == 0


def test_the_median_line_meets_the_target_where_the_table_says(grid):
    searches = random_searches(np.random.default_rng(0).random, 8)
    comparison = Comparison("", grid.settings, {"random": [{"epochs": run} for run in searches]}, "random", "", None)
    line = comparison.bands()
    assert line.epochs[line["median"] <= comparison.target].min() == comparison.verdict.epochs_to_target[0]


def test_the_verdict_says_when_the_clock_disagrees_or_nothing_scored(grid):
    draw, nothing = np.random.default_rng(0).random, Steps(np.array([]), np.array([]))
    searches = {
        "random": [{"epochs": run, "seconds": run} for run in random_searches(draw, 30)],
        "ponder": [
            {"epochs": run, "seconds": Steps(40 * run.costs, run.losses)} for run in random_searches(draw, 30, pace=5)
        ],
        "broken": [{"epochs": nothing, "seconds": nothing}] * 30,
    }
    said = Comparison("", grid.settings, searches, "random", "").findings
    assert list(said) == ["Faster", "In time", "No score"]
    assert "ponder is slower than random" in said["In time"]
    assert "broken" in said["No score"]


def test_replay_refuses_what_the_record_cannot_answer(play, grid):
    def curve(config):
        return config["x"] + 1 / np.arange(1, 10)

    sample = play({"x": UNIT}, curve, budget=24, epochs=9)
    for record, arguments, cause in (
        (play({"x": UNIT}, curve, "asha", budget=30, epochs=9), {}, "curves were cut short"),
        (play({"x": UNIT}, curve, budget=10, epochs=9), {}, "too few trials to replay"),
        (Study({"x": UNIT}, goal="minimize"), {}, "too few trials to replay"),
        (sample, {"budget": 13}, "its 24 allow 12"),
        (sample, {"strategies": ["random", "manual"]}, "there are none"),
        (grid, {"strategies": ["random", "bays"]}, "did you mean 'bayes'"),
        (grid, {"baseline": "tpe"}, "baseline"),
    ):
        with pytest.raises(InputError, match=cause):
            compare_by_replay(record, **arguments)
    assert "got the nearest recorded curve" in str(compare_by_replay(sample, ["random", "grid"], 1))


@pytest.fixture
def table(tmp_path):
    rows = pd.DataFrame(
        [(trial, epoch, trial + 1 / epoch, trial / 30, "pq"[trial % 2]) for trial in range(30) for epoch in (1, 2, 3)],
        columns=["trial", "epoch", "loss", "x", "kind"],
    )
    (tmp_path / "table.yaml").write_text(TABLE)

    def write(change=lambda rows: rows):
        change(rows).to_parquet(tmp_path / "table.parquet")
        return tmp_path / "table.yaml"

    return write


def test_a_tables_gaps_are_told_from_divergence_whatever_its_order(table):
    def change(rows):
        rows.loc[(rows.trial == 4) & (rows.epoch > 1), "loss"] = math.nan
        return rows.drop(index=[89]).sample(frac=1, random_state=0)

    recorded = load_recorded(table(change))
    assert recorded.notes == ["Left out: 1 curve cut short."]
    assert recorded.nearest({"x": 4 / 30, "kind": "p"}) == (4, True)
    assert recorded.nearest({"x": 4.1 / 30, "kind": "q"}) == (5, False)
    assert recorded.curve(4)[0] == pytest.approx([5, math.nan], nan_ok=True)


def test_a_tables_short_curve_is_kept_if_its_trial_finished(table):
    recorded = load_recorded(table(lambda rows: rows.drop(index=[2, 89]).assign(state=rows.trial.map({0: "finished"}))))
    assert recorded.notes == ["Left out: 1 curve cut short."]
    assert recorded.curve(0)[0] == [1, 0.5]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda rows: rows.rename(columns={"loss": "losses"}), "did you mean 'losses'"),
        (lambda rows: rows.assign(epoch=rows.epoch - 1), "from 1 to 3"),
        (lambda rows: pd.concat([rows, rows]), "exactly one row"),
        (lambda rows: rows.assign(kind="r"), "'r'"),
        (lambda rows: rows[rows.epoch < 3], "cut short"),
    ],
)
def test_a_bad_table_is_refused(table, change, cause):
    with pytest.raises(InputError, match=cause):
        load_recorded(table(change))


def test_the_command_replays_the_built_in_grid_when_given_no_source(cli):
    said = cli("compare", "--replay", "--strategies", "random,auto", "--seeds", 12, "--out", "out").stdout
    assert "auto needs" in said and "less training than random" in said
    assert "Left out" not in said and "nearest recorded" not in said


def test_the_command_replays_a_table(cli, table, tmp_path):
    said = cli("compare", "--replay", table(), "--strategies", "random, asha", "--seeds", 3, "--out", "out").stdout
    assert "3 seeds of each strategy" in said
    assert len(pd.read_csv(tmp_path / "out" / "runs.csv")) == 6
    assert "Strategies on table" in (tmp_path / "out" / "report.html").read_text()


def test_training_resumes_without_repeating_a_search(ray_running, tmp_path):
    (tmp_path / "rival.py").write_text(
        "def run(config):\n    with open('trained', 'a') as log:\n        log.write('.')\n    return config['x']\n"
    )
    (tmp_path / "study.yaml").write_text(
        "objective: rival.py:run\ngoal: minimize\nbudget: 3\nworkers: 1\n"
        "parameters: {x: {min: 0.0, max: 1.0}}\ntrials: [{x: 0.0}]\n"
    )

    def compare(tell):
        plan = read_plan(tmp_path / "study.yaml", {})
        return compare_by_training(plan, tmp_path / "out", ["manual", "random"], 3, tell=tell)

    def interrupt(line):
        if line.startswith("Search 4"):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        compare(interrupt)
    assert len((tmp_path / "trained").read_text()) == 1 + 3 + 3
    runs = compare(print).runs
    assert len((tmp_path / "trained").read_text()) == 3 * (1 + 3)
    assert list(runs.best[:3]) == [0, 0, 0]
    assert list(runs.best[3:]) == [Study.open(tmp_path / "out" / f"random-{seed}").best.value for seed in range(3)]
    assert runs.best[3:].min() > 0  # the hand-picked trial is manual's alone


def test_a_strategy_that_is_stuck_from_the_start_is_slower():
    stuck = [Steps(np.array([1.0, 20.0]), np.array([0.8, 0.8]))] * 10
    assert speedup(stuck, random_searches(np.random.default_rng(0).random, 10)).high < 0.5
