"""CPU time of one proposal over 20 parameters: python experiments/search/ask.py METHOD TRIALS [ASKS]

METHOD is a strategy, or a peer through its own interface: optuna-tpe, optuna-gp (needs torch) or skopt-gp.
Each is given TRIALS random trials first. The first new trial is left out, since it reads them all in.
"""

import itertools
import sys
import time

import numpy as np
from problems import cube

NAMES = list(cube(20))


def loss(x):
    return float(((np.array(x) - 0.3) ** 2) @ 0.8 ** np.arange(20))


def ours(strategy, points):
    from hpsearch import Start, Study

    epochs = 27 if strategy in ("auto", "asha") else 1
    study = Study(cube(20), strategy, budget=10**6, epochs=epochs, goal="minimize")

    def step():
        while True:  # only new trials are timed, since continuing one is far cheaper
            start = time.process_time()
            job = study.ask()
            seconds = time.process_time() - start
            for epoch in job.epochs:
                study.tell(job.trial, epoch, loss(list(job.config.values())) + 1 / epoch)
            if job.epochs.start == 1:
                return seconds

    propose = study.strategy.propose
    for number, x in enumerate(points):  # of each three trials, one gets to the next rung
        until = next(epoch for epoch in (27, 9, 3, 1) if number % epoch == 0)
        study.strategy.propose = lambda *_, x=x, until=until: Start(dict(zip(NAMES, x, strict=True)), until)
        step()
    study.strategy.propose = propose
    return step


def optuna_peer(sampler, points):
    import optuna

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    space = {name: optuna.distributions.FloatDistribution(0, 1) for name in NAMES}
    study = optuna.create_study(sampler=getattr(optuna.samplers, sampler)(seed=0))
    for x in points:
        params = dict(zip(NAMES, x, strict=True))
        study.add_trial(optuna.trial.create_trial(params=params, distributions=space, value=loss(x)))

    def step():
        start = time.process_time()
        trial = study.ask(space)
        seconds = time.process_time() - start
        study.tell(trial, loss(list(trial.params.values())))
        return seconds

    return step


def skopt_peer(points):
    from skopt import Optimizer

    optimizer = Optimizer([(0.0, 1.0)] * 20, "GP", random_state=0)
    optimizer.tell(points[:-1], list(map(loss, points[:-1])), fit=False)
    waiting = [points[-1]]

    def step():  # it fits and searches in `tell`
        start = time.process_time()
        optimizer.tell(waiting[-1], loss(waiting[-1]))
        waiting.append(optimizer.ask())
        return time.process_time() - start

    return step


if __name__ == "__main__":
    method, trials, asks = itertools.islice([*sys.argv[1:], 200], 3)
    points = np.random.default_rng(0).random((int(trials), 20)).tolist()
    if method.startswith("optuna-"):
        step = optuna_peer(f"{method.removeprefix('optuna-').upper()}Sampler", points)
    else:
        step = skopt_peer(points) if method == "skopt-gp" else ours(method, points)
    _, *times = (1000 * step() for _ in range(int(asks) + 1))
    print(f"{method} at {trials}: mean {np.mean(times):.1f} ms, most {max(times):.1f} ms, n={asks}")
