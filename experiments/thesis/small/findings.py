"""The numbers behind the thesis's eight findings, from runs of grid.yaml and follow-ups.yaml.

python experiments/thesis/small/findings.py GRID FOLLOW_UPS...
"""

import sys

import pandas as pd
from keep_curves import AXES

import hpsearch

FAILING = {"activation": "relu", "kernel": 5, "learning_rate": 0.05, "dropout": 0.5}
CHANGED = ["optimizer", "learning_rate", "augmentation", "batch_norm", "dropout", "batch_size"]


def show(title, table):
    print(f"\n{title}\n{table.round(4).to_string()}")


def of_the_grid(study):
    trials = study.trials
    show("1. Rates", trials.groupby(["optimizer", "learning_rate"]).value.agg(["min", "median", "max"]))

    pairs = trials.pivot_table("value", [axis for axis in AXES if axis != "batch_size"], "batch_size")
    lead = pairs[128] - pairs[256]
    show("3. Batch 128 minus 256", pd.Series({"mean": lead.mean(), "error": lead.sem(), "wins": (lead > 0).sum()}))

    show("4. The best ten", trials.nlargest(10, "value")[["activation", "learning_rate"]].value_counts())

    sgd = trials[trials.optimizer == "sgd"]
    differs = sgd[list(FAILING)] != pd.Series(FAILING)
    change = differs.idxmax(axis=1).where(differs.any(axis=1), "none").rename("change")
    near = sgd[differs.sum(axis=1) <= 1]
    show("5. The thesis's failing job and its neighbours", near.groupby(change).value.agg(["min", "median", "max"]))

    show("8. The best model, on the test split", study.predictions.by_class[["top1", "top5"]].mean())


def of_the_follow_ups(studies):
    runs = pd.concat(study.trials for study in studies).groupby(CHANGED, sort=False)
    show("2, 3, 6 and 7. Follow-ups", runs.agg({"value": ["mean", "min", "max"], "seconds": "median"}))


if __name__ == "__main__":
    grid, *follow_ups = map(hpsearch.Analysis, sys.argv[1:])
    of_the_grid(grid)
    of_the_follow_ups(follow_ups)
