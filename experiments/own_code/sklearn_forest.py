"""A function that returns a number: `python experiments/own_code/sklearn_forest.py`."""

from sklearn.datasets import load_digits
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import cross_val_score

import hpsearch

PARAMETERS = {
    "max_features": {"min": 0.02, "max": 0.5, "log": True},
    "min_samples_leaf": {"min": 1, "max": 20, "log": True},
    "criterion": ["gini", "entropy"],
}


def accuracy(config, seed):
    forest = RandomForestClassifier(30, random_state=seed, **config)
    return cross_val_score(forest, *load_digits(return_X_y=True), cv=3).mean()


if __name__ == "__main__":
    study = hpsearch.search(accuracy, PARAMETERS, goal="maximize", budget=20, finalists=2)
    print(RandomForestClassifier(30, **study.outcome["config"]))
