"""Regret on smooth functions: python experiments/search/smooth.py bayes|optuna-gp|skopt-gp TRIALS SEEDS [PROBLEM...]

Regret is the noiseless value of the trial that looked best. The peers run through their own interfaces with their
default settings; Optuna's GP sampler needs torch.
"""

import sys
import time
import warnings

import numpy as np
from problems import SMOOTH, cube


def bayes(dimensions, trials, seed, objective):
    from hpsearch import Study

    study = Study(cube(dimensions), "bayes", budget=trials, goal="minimize", seed=seed)
    while job := study.ask():
        study.tell(job.trial, 1, objective(list(job.config.values())))


def optuna_gp(dimensions, trials, seed, objective):
    import optuna

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    study = optuna.create_study(sampler=optuna.samplers.GPSampler(seed=seed))
    study.optimize(lambda trial: objective([trial.suggest_float(name, 0, 1) for name in cube(dimensions)]), trials)


def skopt_gp(dimensions, trials, seed, objective):
    from skopt import gp_minimize

    with warnings.catch_warnings(action="ignore"):
        gp_minimize(objective, [(0.0, 1.0)] * dimensions, n_calls=trials, random_state=seed)


def regrets(method, problem, trials, seed):
    function, dimensions, noise = SMOOTH[problem]
    rng, true, seen = np.random.default_rng([seed, 1]), [], []

    def objective(x):
        true.append(float(function(x)))
        seen.append(true[-1] + noise * rng.normal())
        return seen[-1]

    {"bayes": bayes, "optuna-gp": optuna_gp, "skopt-gp": skopt_gp}[method](dimensions, trials, seed, objective)
    return {count: true[np.argmin(seen[:count])] for count in sorted({min(50, trials), trials})}


if __name__ == "__main__":
    method, trials, seeds, *problems = sys.argv[1:]
    for problem in problems or SMOOTH:
        start = time.process_time()
        runs = [regrets(method, problem, int(trials), seed) for seed in range(int(seeds))]
        for count in runs[0]:
            values = [run[count] for run in runs]
            low, median, high = np.quantile(values, [0, 0.5, 1])
            print(f"{method} {problem} at {count}: median {median:.1e} ({low:.1e} to {high:.1e})")
        print(f"  {(time.process_time() - start) / len(runs):.1f} CPU seconds a run", flush=True)
