"""Simulated searches on made-up learning curves: python experiments/search/scenarios.py SCENARIO [SEEDS]

Scenarios: kinds, workers, unpausable, time, warm, failing. Regret is the mean over seeds, with its standard error:
0 at the best level that a run can fall to, 1 at a typical run's.
"""

import sys

import numpy as np
from problems import Training

from hpsearch import State
from hpsearch.execution.replay import replay

KINDS = {
    "smooth": {},
    "noisy": {"noise": 0.02},
    "rugged": {"rugged": 0.1, "noise": 0.005},
    "misleading": {"misleading": 9, "noise": 0.002},
}
USUAL = {"rugged": 0.03, "noise": 0.003}


def search(problem, strategy, curves=None, **arguments):
    arguments = {"parameters": problem.parameters, "epochs": problem.epochs, "seed": problem.seed} | arguments
    return replay(curves or problem, strategy=strategy, goal="minimize", score="best", **arguments)


def regret(problem, study):
    return (study.best.value - 0.1) / (0.6 * problem.typical)


def mean(values):
    return f"{np.mean(values):.3f} ± {np.std(values) / len(values) ** 0.5:.3f}"


def regrets(problems, strategy, **arguments):
    return mean([regret(problem, search(problem, strategy, **arguments)) for problem in problems])


def kinds(seeds):
    for kind, traits in KINDS.items():
        problems = [Training(seed, **traits) for seed in seeds]
        for strategy, budget in [("random", 10), ("random", 40), ("asha", 10), ("bayes", 10), ("auto", 10)]:
            print(f"{kind}, {strategy}, budget {budget}: {regrets(problems, strategy, budget=budget)}")


def workers(seeds):
    problems, alone = [Training(seed, **USUAL, costs=3) for seed in seeds], None
    for count, budget in [(1, 20), (4, 20), (1, 100), (16, 100), (56, 100)]:
        studies = [search(problem, "auto", budget=budget, workers=count) for problem in problems]
        elapsed = np.array([study.history.elapsed for study in studies])
        busy = np.array([sum(sum(trial.seconds) for trial in study.trials) for study in studies])
        alone = elapsed if count == 1 else alone
        print(
            f"{count} workers, budget {budget}: regret {mean(list(map(regret, problems, studies)))},",
            f"speed-up {mean(alone / elapsed)}, idle {mean(1 - busy / elapsed / count)},",
            f"winner fully trained {sum(study.history.leader.state is State.FINISHED for study in studies)},",
            f"trials {np.mean([len(study.trials) for study in studies]):.0f},",
            f"of which continued {np.mean([study.history.jobs - len(study.trials) for study in studies]):.0f} times",
        )


def unpausable(seeds):
    problems = [Training(seed, **USUAL) for seed in seeds]
    for budget in (10, 40):
        print(f"random, budget {budget}: {regrets(problems, 'random', budget=budget)}")
    for strategy in ("asha", "auto"):
        for pausable in (True, False):
            print(f"{strategy}, {pausable=}: {regrets(problems, strategy, budget=10, pausable=pausable)}")


def time(seeds):
    blind = {"name": "auto", "cost_aware": False}
    for epochs, seconds in [(30, 240), (1, 40)]:
        problems = [Training(seed, epochs, **USUAL, costs=20) for seed in seeds]
        for name, strategy in [("random", "random"), ("auto, blind to cost", blind), ("auto", "auto")]:
            print(f"{epochs} epochs, {name}: {regrets(problems, strategy, time=seconds)}")


def warm(seeds):
    narrow = {name: {"min": 0.25, "max": 0.75} for name in ("x1", "x2")}
    for strategy, first, second in [("auto", 20, 3), ("bayes", 50, 12)]:
        rows = {}
        for seed in seeds:
            problem = Training(seed, **USUAL)
            narrowed = problem.parameters | narrow
            whole = search(problem, strategy, budget=first, seed=seed + 1000)
            cases = {
                "cold": {},
                "same space": {"warm_start": whole},
                "widened": {"warm_start": search(problem, strategy, budget=first, parameters=narrowed)},
                "unrelated": {"warm_start": search(Training(seed + 1000, **USUAL), strategy, budget=first)},
                "narrowed, cold": {"parameters": narrowed},
                "narrowed": {"warm_start": whole, "parameters": narrowed},
            }
            for case, arguments in cases.items():
                rows.setdefault(case, []).append(regret(problem, search(problem, strategy, budget=second, **arguments)))
        for case, values in rows.items():
            print(f"{strategy}, {case}: {mean(values)}")


def failing(seeds):
    for strategy, budget in [("random", 60), ("bayes", 60), ("auto", 10)]:
        shares = []
        for seed in seeds:
            problem = Training(seed, **USUAL)

            def curves(config, problem=problem):
                return ([np.nan], [1.0]) if config["x4"] + config["x5"] > 1 else problem(config)

            trials = search(problem, strategy, curves, budget=budget).trials
            shares.append(np.mean([trial.state is State.DIVERGED for trial in trials[len(trials) // 2 :]]))
        print(f"{strategy}: share of the later half of the trials that diverged, {mean(shares)}")


if __name__ == "__main__":
    scenarios = {scenario.__name__: scenario for scenario in (kinds, workers, unpausable, time, warm, failing)}
    scenarios[sys.argv[1]](range(int(sys.argv[2]) if sys.argv[2:] else 40))
