"""Near-duplicate detection: approximate nearest neighbours, a check of each pair, then single-linkage clustering.

Images with identical signatures are one picture, and a link is a pair of pictures that passed the check. Linkage has
two limits: a chain, such as the frames of a film, is cut, and a crowd, which is a connected component with a large
part of a class, is clustered again more strictly. docs/data.md has the steps and their measured rates.
"""

import hashlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from hpsearch.images.signatures import DESCRIPTOR_NORM, descriptors, differences

TREES, LEAF_SIZE, NEIGHBOURS = 6, 1024, 3
FARTHEST = 2 * DESCRIPTOR_NORM**2 // 5  # the squared distance between descriptors beyond which no pair is checked
MAX_ROUNDS = 8
CHAIN_SHARE, MIN_CHAIN, MAX_CHAIN = 0.05, 12, 100  # a chain's size limit: a share of all pictures, within bounds
CROWD_SHARE, MIN_CROWD = 0.15, 5  # the size of a crowd: a share of its class, and a floor in pictures
CROWD_TOLERANCE = 0.6  # the share of the usual tolerance that holds within a crowd
NOISE_TOLERANCE = 0.4  # in a class of one noisy scene, the tolerance as a share of its median pair's difference
SAMPLED = 24  # pictures of each class, from which `_tolerance` judges it
EQUALLY_FAR = 0.9  # their distances count as equal if the lower quartile is this share of the upper, or more


@dataclass(frozen=True)
class Copies:
    pictures: np.ndarray  # a number for each image, the same for identical ones
    groups: np.ndarray  # a number for each image, the same for near-copies
    cuts: np.ndarray  # [n, 2]: near-copies in different groups, where a chain was broken up
    look_alikes: np.ndarray  # [n, 2]: images in different groups, which outside a crowd would be near-copies


def find_copies(signatures: np.ndarray, labels: np.ndarray) -> Copies:
    """The groups depend on the set of labelled pictures alone, not on their order or how often each comes."""
    hashes = np.array([hashlib.sha256(row).digest()[:16] for row in signatures], "S16")
    _, firsts, pictures = np.unique(hashes, return_index=True, return_inverse=True)
    vectors = descriptors(signatures)[firsts]
    longest = int(np.clip(CHAIN_SHARE * len(firsts), MIN_CHAIN, MAX_CHAIN))
    classes = [np.unique(pictures[rows]) for rows in _by_label(labels)]
    tolerances = np.ones(len(firsts))
    for members in classes:
        tolerances[members] = np.minimum(tolerances[members], _tolerance(signatures[firsts[members[:SAMPLED]]]))

    def measure(pairs: np.ndarray, edited: bool = True) -> np.ndarray:
        """Each pair's difference over its tolerance, so that near-copies are below 1."""
        allowed = np.minimum(tolerances[pairs].min(axis=1), 1 if edited else CROWD_TOLERANCE)
        return (differences(signatures, firsts[pairs], edited) / allowed).round(3)

    def apart(pairs: np.ndarray) -> np.ndarray:
        return firsts[pairs[groups[pairs[:, 0]] != groups[pairs[:, 1]]]]

    groups, links = _group(vectors, np.flatnonzero(vectors.any(axis=1)), measure, longest)
    crowded = _crowded(links, classes, len(firsts))
    tight_groups, tight_links = _group(vectors, np.flatnonzero(crowded), partial(measure, edited=False), longest)
    groups[crowded] = tight_groups[crowded]
    in_crowd = crowded[links[:, 0]]
    return Copies(pictures, groups[pictures], apart(np.vstack([links[~in_crowd], tight_links])), apart(links[in_crowd]))


def copies_among(known: np.ndarray, new: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """For each new signature, whether it is a near-copy of a known one. `labels` are of the known, then the new."""
    copies = find_copies(np.concatenate([known, new]), labels)
    pictures, groups = copies.pictures, copies.groups
    ends = pictures[copies.cuts]
    across_cuts = ends[np.isin(ends[:, ::-1], pictures[: len(known)])]
    return (np.isin(groups, groups[: len(known)]) | np.isin(pictures, across_cuts))[len(known) :]


def _by_label(labels: np.ndarray) -> list[np.ndarray]:
    order = np.argsort(labels, kind="stable")
    return np.split(order, np.unique(labels[order], return_index=True)[1][1:])


def _crowded(links: np.ndarray, classes: list[np.ndarray], count: int) -> np.ndarray:
    """For each picture, whether the links connect it to a large part of some class.

    Among drawn vectors, or photographs of one part on a production line, framing and light are what tells images apart.
    """
    components = np.arange(count)
    for connected in _join(links):
        components[connected] = connected[0]
    crowds = []
    for members in classes:
        found, sizes = np.unique(components[members], return_counts=True)
        large = np.clip(len(members) / 2, MIN_CROWD, max(MIN_CHAIN, CROWD_SHARE * len(members)))
        crowds.append(found[sizes > large])
    return np.isin(components, np.concatenate(crowds))


def _tolerance(sample: np.ndarray) -> float:
    """The share of the usual tolerance that holds in the class of these pictures.

    A class that is one scene under fresh noise has all its pictures equally far apart, which copies of one photograph
    are not. There, a near-copy must be much closer than the class's usual pair.
    """
    pairs = np.column_stack(np.triu_indices(len(sample), 1))
    distances = np.linalg.norm(sample[pairs[:, 0]].astype(np.float32) - sample[pairs[:, 1]], axis=1)
    if len(sample) < 3 or np.quantile(distances, 0.25) < EQUALLY_FAR * np.quantile(distances, 0.75):
        return 1
    return float(np.clip(NOISE_TOLERANCE * np.quantile(differences(sample, pairs[:32]), 0.5, method="lower"), 1e-3, 1))


def _group(
    vectors: np.ndarray, active: np.ndarray, measure: Callable[[np.ndarray], np.ndarray], longest: int
) -> tuple[np.ndarray, np.ndarray]:
    """Each row's representative, and all the links: pairs that measure less than 1.

    Each round links the active rows, merges them into groups, and keeps one representative of each for the next round.
    So a group may grow freely around one picture. Along a chain it stops near `longest`, because the representatives
    of neighbouring groups are too far apart to link.
    """

    def linked(pairs: np.ndarray) -> np.ndarray:
        measured = measure(pairs)
        return pairs[np.argsort(measured, kind="stable")[: np.count_nonzero(measured < 1)]]  # closest first

    groups, queries, links = np.arange(len(vectors)), active, []
    for _ in range(MAX_ROUNDS):
        links.append(linked(active[_candidates(vectors[active], np.isin(active, queries))]))
        if not len(links[-1]):
            break
        representative = np.arange(len(vectors))
        for members in _join(links[-1], longest, linked(_spokes(vectors, links[-1], longest))):
            representative[members] = _centre(vectors, members)
        groups, active, queries = representative[groups], np.unique(representative[active]), representative[links[-1]]
    return groups, np.unique(np.concatenate(links), axis=0)


def _from(centre: int | np.integer, rows: np.ndarray | list[int]) -> np.ndarray:
    return np.column_stack([np.full(len(rows), centre), rows])


def _centre(vectors: np.ndarray, rows: np.ndarray | list[int]) -> int:
    """The row that is nearest to the mean of the rows."""
    own = vectors[rows].astype(np.int64)
    return rows[np.argmin(((own - own.sum(axis=0) // len(own)) ** 2).sum(axis=1))]


def _spokes(vectors: np.ndarray, links: np.ndarray, longest: int) -> np.ndarray:
    """For each connected component larger than `longest`, the pairs of its centre with each of its members."""
    pairs = [np.empty((0, 2), int)]
    for members in _join(links):
        if len(members) > longest:
            pairs.append(_from(_centre(vectors, members), members))
    return np.concatenate(pairs)


def _join(links: np.ndarray, longest: float = np.inf, spokes: np.ndarray | None = None) -> list[list[int]]:
    """Union-find: the groups of two or more. Links are skipped where a group would exceed `longest`; spokes are not."""
    groups: dict[int, list[int]] = {}
    for number, link in enumerate(links.tolist() + ([] if spokes is None else spokes.tolist())):
        small, large = sorted((groups.setdefault(end, [end]) for end in link), key=len)
        if small is not large and (number >= len(links) or len(small) + len(large) <= longest):
            large += small
            groups.update(dict.fromkeys(small, large))
    return [group for member, group in groups.items() if len(group) > 1 and member == group[0]]


def _candidates(vectors: np.ndarray, queries: np.ndarray) -> np.ndarray:
    """Pairs of each query row and its approximate nearest neighbours, from a forest of random-projection trees."""
    random = np.random.RandomState(0)  # unlike Generator's, its stream is the same in every version of NumPy
    squares = (vectors**2).sum(axis=1)
    # A similarity in the high 32 bits and its row in the low ones, so that they sort together.
    best = np.zeros((len(vectors), NEIGHBOURS), np.int64)
    for _ in range(TREES if len(vectors) > LEAF_SIZE else 1):
        for leaf in _leaves(vectors, np.arange(len(vectors)), random):
            places = np.flatnonzero(queries[leaf])
            rows, each = leaf[places], np.arange(len(places))
            similarity = 2 * vectors[rows] @ vectors[leaf].T  # becomes FARTHEST - |a - b|², in place
            similarity -= squares[leaf]
            similarity += FARTHEST - squares[rows, None]
            similarity[each, places] = 0
            found = [best[rows]]
            for _ in range(NEIGHBOURS):
                nearest = similarity.argmax(axis=1)
                keys = similarity[each, nearest].astype(np.int64) << 32 | leaf[nearest]
                found.append(np.where((found[0] == keys[:, None]).any(axis=1), 0, keys)[:, None])
                similarity[each, nearest] = 0
            best[rows] = np.sort(np.hstack(found))[:, -NEIGHBOURS:]
    rows, places = np.nonzero(best >> 32 > 0)
    return np.unique(np.sort(np.column_stack([rows, best[rows, places] % 2**32])), axis=0)


def _leaves(vectors: np.ndarray, rows: np.ndarray, random: np.random.RandomState) -> Iterator[np.ndarray]:
    """The leaves of one random-projection tree. Each split is at the median, so that no data can make a leaf large."""
    if len(rows) <= LEAF_SIZE:
        yield from [rows] if len(rows) else []
        return
    one, other = vectors[rows[random.randint(len(rows), size=2)]]
    for half in np.array_split(rows[np.argsort(vectors[rows] @ (one - other), kind="stable")], 2):
        yield from _leaves(vectors, half, random)
