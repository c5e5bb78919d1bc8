"""How much of the grid's cost each way of searching needs to come within one point of its best, by replay.

python experiments/thesis/small/cost.py [SEEDS]
"""

import sys

import numpy as np

import hpsearch
from hpsearch import Start, Stop, Strategy

BUDGET = 72  # a quarter of the grid
# The settings of the VGG paper (Simonyan and Zisserman, 2015), with the wider of the grid's networks.
USUAL = {
    "batch_size": 256,
    "filters": 8,
    "kernel": 3,
    "dropout": 0.5,
    "learning_rate": 0.01,
    "activation": "relu",
    "optimizer": "sgd",
}


class OneAtATime(Strategy):
    """Manual search, as coordinate descent: change one setting of the best job at a time, in a seeded order."""

    def propose(self, history, rng):
        best = history.leader.config if history.leader else USUAL
        order = np.random.default_rng(history.seed).permutation(len(history.space.free))
        parameters = [history.space.free[index] for index in order]
        # The turn stays with the setting that was changed last until all its values are tried, and then goes round.
        names = [parameter.name for parameter in parameters]
        turn = names.index(self.last_changed(history)) if len(history.trials) > 1 else 0
        changes = [{p.name: value} for p in parameters[turn:] + parameters[:turn] for value in p.domain.values]
        untried = (best | change for change in [{}, *changes] if not history.tried(best | change))
        return next(map(Start, untried), Stop("no single change is left to try"))

    @staticmethod
    def last_changed(history):
        *earlier, last = history.trials
        parent = min(earlier, key=lambda trial: trial.loss)
        return next(name for name, value in last.config.items() if value != parent.config[name])


def main(seeds=100):
    grid = hpsearch.compare_by_replay(None, ["grid", "random"], seeds=1, budget=288).runs.iloc[0]
    target = grid.best - 0.01 - 1e-4  # the margin is for the table's rounding
    print(f"The grid: best {grid.best:.4f}, {grid.epochs:,.0f} epochs, {grid.seconds:,.0f} s")
    strategies = [OneAtATime, "grid", "random", "bayes", "asha", "auto"]
    runs = hpsearch.compare_by_replay(None, strategies, int(seeds), BUDGET, target=target).runs
    print("| search | share of the grid's epochs | quartiles | share of its time | got there |")
    for strategy, own in runs.groupby("strategy", sort=False):
        low, median, high = np.quantile(own.epochs_to_target / grid.epochs, [0.25, 0.5, 0.75], method="lower")
        time = np.quantile(own.seconds_to_target / grid.seconds, 0.5, method="lower")
        there = np.isfinite(own.epochs_to_target).mean()
        print(f"| {strategy} | {median:.1%} | {low:.1%} to {high:.1%} | {time:.1%} | {there:.0%} |")


if __name__ == "__main__":
    main(*sys.argv[1:])
