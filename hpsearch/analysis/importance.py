"""How much of the variation in a score each parameter, and each pair, accounts for. Works on arrays only.

The model is a sum of terms: a smooth curve for each parameter, and a surface for the likeliest pairs. Each term has
its own ridge penalty, learnt from the data, so that one which explains nothing shrinks to almost nothing.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from threadpoolctl import threadpool_limits

from hpsearch.space.domains import Floats

FEWEST_TRIALS = 10
_MOST_TRIALS, _MOST_PARAMETERS, _MOST_PAIRS = 3000, 24, 6
_WAVES, _LEVELS, _PAIR_COLUMNS = 8, 16, 4
_FOLDS, _T_90 = 5, 2.132  # Student's t for a 90% interval from five folds

Term = tuple[int, ...]  # one parameter's index, or two


@dataclass(frozen=True)
class Importance:
    shares: Floats  # [parameter]: its own term's share of the variance, plus half of each of its pairs'
    low: Floats
    high: Floats
    pairs: dict[Term, float]  # those that every fold found
    explained: float  # of the variance among trials that the fit did not see
    clear: bool  # whether it predicts those better than chance would


def importance(points: Floats, ordered: Sequence[bool], scores: Floats) -> Importance | None:
    """`points` is [trial, parameter], NaN where inactive. None if there are too few trials, or nothing varies."""
    rows = np.random.default_rng(0).permutation(len(scores))[:_MOST_TRIALS]
    if len(rows) < FEWEST_TRIALS or np.ptp(scores[rows]) == 0:
        return None
    target = (scores[rows] - scores[rows].mean()) / scores[rows].std()
    bases = {index: _basis(points[rows, index], is_ordered) for index, is_ordered in enumerate(ordered)}
    bases = {index: basis for index, basis in bases.items() if basis.size}
    if not bases:
        return None

    fold, predicted, by_fold = np.arange(len(rows)) % _FOLDS, np.zeros(len(rows)), []
    in_every_fold: set[Term] = set(combinations(bases, 2))
    with threadpool_limits(1):  # the matrices are small, and a search may be using the cores
        for held_out in range(_FOLDS):
            seen = fold != held_out
            terms = _fit(bases, target, seen)
            in_every_fold &= set(terms)
            predicted[~seen] = sum(terms.values(), np.zeros(len(rows)))[~seen]
            by_fold.append(_by_parameter(_shares(terms, target, seen), len(ordered)))
        by_term = _shares(_fit(bases, target, fold >= 0), target, fold >= 0)

    shares = _by_parameter(by_term, len(ordered))
    margin = _T_90 * np.sqrt(_FOLDS - 1) * np.std(by_fold, axis=0)  # the jackknife
    explained = max(0.0, 1 - float(np.mean((target - predicted) ** 2)))
    pairs = {term: share for term, share in by_term.items() if term in in_every_fold}
    clear = explained > 0.05 + 5 / len(rows)  # pure noise passes this in under 5% of studies
    return Importance(shares, np.clip(shares - margin, 0, 1), np.clip(shares + margin, 0, 1), pairs, explained, clear)


def _basis(positions: Floats, ordered: bool) -> Floats:
    """Columns of mean zero where the parameter is active, and zero elsewhere: its parent gets the rest."""
    active = ~np.isnan(positions)
    values, codes, counts = np.unique(positions[active], return_inverse=True, return_counts=True)
    if len(values) < 2:
        return np.empty((len(positions), 0))
    if ordered:
        quantiles = ((np.cumsum(counts) - counts / 2) / counts.sum())[codes]
        waves = np.arange(1, min(len(values) - 1, _WAVES) + 1)
        columns = np.cos(np.pi * quantiles[:, None] * waves) / waves**1.5  # faster waves need more evidence
    else:
        columns = (codes[:, None] == np.argsort(-counts, kind="stable")[:_LEVELS]).astype(float)
    basis = np.zeros((len(positions), columns.shape[1]))
    basis[active] = columns - columns.mean(axis=0)
    return basis


def _fit(bases: dict[int, Floats], target: Floats, seen: np.ndarray) -> dict[Term, Floats]:
    """Each term's value at every trial, fitted to those `seen`."""
    residual = target[seen] - target[seen].mean()
    likeliest = sorted(bases, key=lambda index: -_evidence(bases[index][seen], residual))[:_MOST_PARAMETERS]
    columns: dict[Term, Floats] = {(index,): bases[index] for index in sorted(likeliest)}
    terms = _ridge(columns, target, seen)

    residual = residual - sum(terms.values(), np.zeros(len(target)))[seen]
    short = {index: bases[index][seen, :_PAIR_COLUMNS] for index in likeliest}
    evidence = {
        (a, b): _evidence(_products(short[a], short[b]), residual) for a, b in combinations(sorted(likeliest), 2)
    }
    pairs = sorted((pair for pair in evidence if evidence[pair] > 3), key=evidence.__getitem__, reverse=True)
    for a, b in pairs[: min(_MOST_PAIRS, seen.sum() // 15)]:
        columns[a, b] = _products(bases[a][:, :_PAIR_COLUMNS], bases[b][:, :_PAIR_COLUMNS])
    return _ridge(columns, target, seen) if len(columns) > len(terms) else terms


def _products(first: Floats, second: Floats) -> Floats:
    products = (first[:, :, None] * second[:, None, :]).reshape(len(first), -1)
    return products - products.mean(axis=0)


def _evidence(columns: Floats, residual: Floats) -> float:
    """How many standard deviations above chance these columns' fit to the residual lies."""
    chance = (columns**2).sum(axis=0) * residual.var()
    spread = np.sqrt(2 * (chance**2).sum())
    return float((((residual @ columns) ** 2).sum() - chance.sum()) / spread) if spread > 0 else 0.0


def _ridge(columns: dict[Term, Floats], target: Floats, seen: np.ndarray) -> dict[Term, Floats]:
    """Bayesian linear regression with a prior variance for each term, by MacKay's updates."""
    owner = np.repeat(np.arange(len(columns)), [block.shape[1] for block in columns.values()])
    design = np.hstack(list(columns.values()))
    x, y = design[seen] - design[seen].mean(axis=0), target[seen] - target[seen].mean()
    gram, moments = x.T @ x, x.T @ y
    variances, noise = np.full(len(columns), 1 / len(columns)), 0.5
    for _ in range(12):
        covariance = np.linalg.inv(gram / noise + np.diag(1 / variances[owner]))
        weights = covariance @ moments / noise
        determined = np.bincount(owner, 1 - np.diag(covariance) / variances[owner])
        # The constants are weak priors. Without them, on few trials one of two correlated parameters takes all.
        variances = (np.bincount(owner, weights**2) + 0.1) / (determined + 1)
        noise = (((y - x @ weights) ** 2).sum() + 0.25) / (len(y) - determined.sum())
    return {term: block @ weights[owner == number] for number, (term, block) in enumerate(columns.items())}


def _shares(terms: dict[Term, Floats], target: Floats, seen: np.ndarray) -> dict[Term, float]:
    """Divides the variance that the fit explains among its terms."""
    explained = max(0.0, 1 - float((target - sum(terms.values()))[seen].var() / (target[seen].var() + 1e-12)))
    variances = {term: float(values[seen].var()) for term, values in terms.items()}
    return {term: explained * variance / (sum(variances.values()) or 1) for term, variance in variances.items()}


def _by_parameter(shares: dict[Term, float], parameters: int) -> Floats:
    totals = np.zeros(parameters)
    for term, share in shares.items():
        totals[list(term)] += share / len(term)
    return totals
