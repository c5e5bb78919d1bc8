"""Finding the near-copies among many images, without comparing every pair."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from hpsearch.vision.signatures import differences, outlines

TREES, LEAF_SIZE, NEIGHBOURS = 6, 1024, 3
MIN_LIKENESS = 0.8 * 256**2  # the product of two outlines, below which a pair is not worth comparing
CHAIN_SHARE, MIN_CHAIN, MAX_CHAIN = 0.05, 12, 100


@dataclass(frozen=True)
class Copies:
    pictures: np.ndarray  # a number for each image, the same for identical ones
    groups: np.ndarray  # a number for each image, the same for near-copies
    cuts: np.ndarray  # [n, 2]: near-copies in different groups, where a chain was too long


def find_copies(signatures: np.ndarray) -> Copies:
    """The groups depend on the set of pictures alone, not on their order or how often each comes.

    Each round links images to their near-copies, closest first, into groups of a limited size; then one image stands
    for each group in the next round. Any number of copies of one picture end in one group, since their stand-ins are
    near-copies too. A chain of look-alikes does not, since its stand-ins are far apart.
    """
    hashes = np.array([hashlib.sha256(row).digest()[:16] for row in signatures], "S16")
    _, firsts, pictures = np.unique(hashes, return_index=True, return_inverse=True)
    shapes = outlines(signatures)[firsts]
    longest = int(np.clip(CHAIN_SHARE * len(firsts), MIN_CHAIN, MAX_CHAIN))
    groups, links = np.arange(len(firsts)), [np.empty((0, 2), int)]
    active = fresh = np.flatnonzero(shapes.any(axis=1))
    while len(fresh):
        pairs = active[_candidates(shapes[active], np.isin(active, fresh))]
        measured = differences(signatures, firsts[pairs]).round(3)
        links.append(pairs[np.argsort(measured, kind="stable")[: np.count_nonzero(measured < 1)]])
        stand_in, joined = np.arange(len(firsts)), _join(links[-1], longest)
        for members in joined:
            stand_in[members] = members[np.argmax(shapes[members] @ shapes[members].sum(axis=0, dtype=float))]
        groups, active = stand_in[groups], np.unique(stand_in[active])
        fresh = stand_in[[members[0] for members in joined]]
    every = np.unique(np.concatenate(links), axis=0)
    return Copies(pictures, groups[pictures], firsts[every[groups[every[:, 0]] != groups[every[:, 1]]]])


def copies_among(known: np.ndarray, new: np.ndarray) -> np.ndarray:
    """For each new signature, whether it is a near-copy of a known one."""
    copies = find_copies(np.concatenate([known, new]))
    pictures, groups = copies.pictures, copies.groups
    ends = pictures[copies.cuts]
    across_cuts = ends[np.isin(ends[:, ::-1], pictures[: len(known)])]
    return (np.isin(groups, groups[: len(known)]) | np.isin(pictures, across_cuts))[len(known) :]


def _join(links: np.ndarray, longest: int) -> list[list[int]]:
    """The groups that the links make, taken in order, but for those that would make a group too large."""
    groups: dict[int, list[int]] = {}
    for link in links.tolist():
        small, large = sorted((groups.setdefault(end, [end]) for end in link), key=len)
        if small is not large and len(small) + len(large) <= longest:
            large += small
            groups.update(dict.fromkeys(small, large))
    return [group for member, group in groups.items() if len(group) > 1 and member == group[0]]


def _candidates(shapes: np.ndarray, asking: np.ndarray) -> np.ndarray:
    """Pairs of each asking row and its likest others, as a forest of random-projection trees finds them."""
    random = np.random.RandomState(0)  # unlike Generator's, its stream is the same in every version of NumPy
    # A likeness and its row as one number, so that they sort together.
    best = np.zeros((len(shapes), NEIGHBOURS), np.int64)
    for _ in range(TREES if len(shapes) > LEAF_SIZE else 1):
        for leaf in _leaves(shapes, np.arange(len(shapes)), random):
            places = np.flatnonzero(asking[leaf])
            rows, each = leaf[places], np.arange(len(places))
            likeness = shapes[rows] @ shapes[leaf].T
            likeness[each, places] = 0
            found = [best[rows]]
            for _ in range(NEIGHBOURS):
                likest = likeness.argmax(axis=1)
                keys = likeness[each, likest].astype(np.int64) << 32 | leaf[likest]
                found.append(np.where((found[0] == keys[:, None]).any(axis=1), 0, keys)[:, None])
                likeness[each, likest] = 0
            best[rows] = np.sort(np.hstack(found))[:, -NEIGHBOURS:]
    rows, places = np.nonzero(best >> 32 >= MIN_LIKENESS)
    return np.unique(np.sort(np.column_stack([rows, best[rows, places] % 2**32])), axis=0)


def _leaves(shapes: np.ndarray, rows: np.ndarray, random: np.random.RandomState) -> Iterator[np.ndarray]:
    """Halved at the median, so that no data can make a leaf large."""
    if len(rows) <= LEAF_SIZE:
        yield rows
        return
    one, other = shapes[rows[random.randint(len(rows), size=2)]]
    for half in np.array_split(rows[np.argsort(shapes[rows] @ (one - other), kind="stable")], 2):
        yield from _leaves(shapes, half, random)
