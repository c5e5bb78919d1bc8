"""How often a comparison calls two random searches different, when one is truly 1 or 3 times as fast."""

import numpy as np

from hpsearch.comparison.speedup import Steps, speedup

TRIALS, COMPARISONS = 50, 500


def searches(rng, seeds, pace):
    losses = rng.random((seeds, TRIALS, pace)).min(axis=2)
    return [Steps(np.arange(1.0, TRIALS + 1), np.minimum.accumulate(row)) for row in losses]


if __name__ == "__main__":
    rng = np.random.default_rng(0)
    for pace in (1, 3):
        for seeds in (3, 5, 10, 20, 50):
            found = [speedup(searches(rng, seeds, pace), searches(rng, seeds, 1)) for _ in range(COMPARISONS)]
            different = np.mean([each.verdict != "cannot tell" for each in found])
            covered = np.mean([each.low <= pace <= each.high for each in found])
            print(f"{pace}x, {seeds} seeds: called different {different:.1%}, interval holds the truth {covered:.1%}")
