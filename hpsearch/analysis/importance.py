"""Parameter importance by functional ANOVA: each parameter's and each pair's share of the variance in a score.

The model is additive: a smooth curve for each parameter, and a surface for the likeliest pairs. Each term has its own
ridge penalty, learnt by automatic relevance determination, so one that explains nothing shrinks to almost nothing.
Works on arrays only.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from threadpoolctl import threadpool_limits

from hpsearch.space.domains import Floats

FEWEST_TRIALS = 10
_MOST_TRIALS, _MOST_PARAMETERS, _MOST_PAIRS = 3000, 24, 6
_COSINES, _LEVELS, _PAIR_COLUMNS = 8, 16, 4
_FOLDS, _T_90 = 5, 2.132  # Student's t for a 90% interval from five folds

Term = tuple[int, ...]  # one parameter's index, or two


@dataclass(frozen=True)
class Importance:
    shares: Floats  # [parameter]: its own term's share of the variance, plus half of each of its pairs'
    low: Floats
    high: Floats
    pairs: dict[Term, float]  # those that every fold found
    explained: float  # the cross-validated R²
    clear: bool  # whether that is higher than chance would give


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
            train = fold != held_out
            terms = _fit(bases, target, train)
            in_every_fold &= set(terms)
            predicted[~train] = sum(terms.values(), np.zeros(len(rows)))[~train]
            by_fold.append(_by_parameter(_shares(terms, target, train), len(ordered)))
        by_term = _shares(_fit(bases, target, fold >= 0), target, fold >= 0)

    shares = _by_parameter(by_term, len(ordered))
    margin = _T_90 * np.sqrt(_FOLDS - 1) * np.std(by_fold, axis=0)  # the jackknife
    explained = max(0.0, 1 - float(np.mean((target - predicted) ** 2)))
    pairs = {term: share for term, share in by_term.items() if term in in_every_fold}
    clear = explained > 0.05 + 5 / len(rows)  # pure noise passes this in under 5% of studies
    return Importance(shares, np.clip(shares - margin, 0, 1), np.clip(shares + margin, 0, 1), pairs, explained, clear)


def _basis(positions: Floats, ordered: bool) -> Floats:
    """A parameter's features: cosines of its quantile if it is ordered, and otherwise one-hot levels.

    They are centred where it is active and zero elsewhere, so the effect of being active goes to its parent.
    """
    active = ~np.isnan(positions)
    values, codes, counts = np.unique(positions[active], return_inverse=True, return_counts=True)
    if len(values) < 2:
        return np.empty((len(positions), 0))
    if ordered:
        quantiles = ((np.cumsum(counts) - counts / 2) / counts.sum())[codes]
        frequencies = np.arange(1, min(len(values) - 1, _COSINES) + 1)
        columns = np.cos(np.pi * quantiles[:, None] * frequencies) / frequencies**1.5  # a smoothness prior
    else:
        columns = (codes[:, None] == np.argsort(-counts, kind="stable")[:_LEVELS]).astype(float)
    basis = np.zeros((len(positions), columns.shape[1]))
    basis[active] = columns - columns.mean(axis=0)
    return basis


def _fit(bases: dict[int, Floats], target: Floats, train: np.ndarray) -> dict[Term, Floats]:
    """Each term's value at every trial, fitted to the `train` rows: main effects, then the pairs in their residual."""
    residual = target[train] - target[train].mean()
    likeliest = sorted(bases, key=lambda index: -_score_test(bases[index][train], residual))[:_MOST_PARAMETERS]
    columns: dict[Term, Floats] = {(index,): bases[index] for index in sorted(likeliest)}
    terms = _ridge(columns, target, train)

    residual = residual - sum(terms.values(), np.zeros(len(target)))[train]
    short = {index: bases[index][train, :_PAIR_COLUMNS] for index in likeliest}
    z_scores = {
        (a, b): _score_test(_products(short[a], short[b]), residual) for a, b in combinations(sorted(likeliest), 2)
    }
    pairs = sorted((pair for pair in z_scores if z_scores[pair] > 3), key=z_scores.__getitem__, reverse=True)
    for a, b in pairs[: min(_MOST_PAIRS, train.sum() // 15)]:
        columns[a, b] = _products(bases[a][:, :_PAIR_COLUMNS], bases[b][:, :_PAIR_COLUMNS])
    return _ridge(columns, target, train) if len(columns) > len(terms) else terms


def _products(first: Floats, second: Floats) -> Floats:
    products = (first[:, :, None] * second[:, None, :]).reshape(len(first), -1)
    return products - products.mean(axis=0)


def _score_test(columns: Floats, residual: Floats) -> float:
    """A score test, as a z-score: how far above chance the columns' squared covariance with the residual lies."""
    chance = (columns**2).sum(axis=0) * residual.var()
    spread = np.sqrt(2 * (chance**2).sum())
    return float((((residual @ columns) ** 2).sum() - chance.sum()) / spread) if spread > 0 else 0.0


def _ridge(columns: dict[Term, Floats], target: Floats, train: np.ndarray) -> dict[Term, Floats]:
    """Bayesian linear regression with a prior variance for each term, by MacKay's evidence maximisation."""
    owner = np.repeat(np.arange(len(columns)), [block.shape[1] for block in columns.values()])
    design = np.hstack(list(columns.values()))
    x, y = design[train] - design[train].mean(axis=0), target[train] - target[train].mean()
    gram, moments = x.T @ x, x.T @ y
    variances, noise = np.full(len(columns), 1 / len(columns)), 0.5
    for _ in range(12):
        covariance = np.linalg.inv(gram / noise + np.diag(1 / variances[owner]))
        weights = covariance @ moments / noise
        # Each term's effective number of parameters, MacKay's gamma.
        determined = np.bincount(owner, 1 - np.diag(covariance) / variances[owner])
        # The constants are weak priors. Without them, on few trials one of two correlated parameters takes all.
        variances = (np.bincount(owner, weights**2) + 0.1) / (determined + 1)
        noise = (((y - x @ weights) ** 2).sum() + 0.25) / (len(y) - determined.sum())
    return {term: block @ weights[owner == number] for number, (term, block) in enumerate(columns.items())}


def _shares(terms: dict[Term, Floats], target: Floats, train: np.ndarray) -> dict[Term, float]:
    """Divides the variance that the fit explains among its terms."""
    explained = max(0.0, 1 - float((target - sum(terms.values()))[train].var() / (target[train].var() + 1e-12)))
    variances = {term: float(values[train].var()) for term, values in terms.items()}
    return {term: explained * variance / (sum(variances.values()) or 1) for term, variance in variances.items()}


def _by_parameter(shares: dict[Term, float], parameters: int) -> Floats:
    totals = np.zeros(parameters)
    for term, share in shares.items():
        totals[list(term)] += share / len(term)
    return totals
