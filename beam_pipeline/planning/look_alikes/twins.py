"""From clusters of candidates to groups of twins. Images are positions in a list of hashes."""

import itertools
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from beam_pipeline.imaging.looks import comparing, hashes
from beam_pipeline.planning.look_alikes import graphs, nearest

Pair = tuple[int, int]
FEW = 6  # pictures, of which all pairs are compared
_AT_A_TIME = 128  # pairs
_MOST_BITS = 36  # in which two keys differ, if the second check is to be worth its time
_TRIES = 2  # to join a group to another, in one attempt
_MOST_ATTEMPTS, _IDLE_ATTEMPTS = 24, 3
_CHAIN_STEPS, _CHAIN_LENGTH = 4, 8  # the least of each


class Group(NamedTuple):
    members: list[int]  # a chain's are in its order
    is_chain: bool  # each is like its neighbours, but its ends are not alike, as in the frames of a video


def twin_pairs(all_hashes: Sequence[bytes], clusters: Iterable[Sequence[int]]) -> list[Pair]:
    """Enough of the twins in each cluster to connect its groups."""
    found: list[Pair] = []
    doubtful: list[Pair] = []
    for cluster in clusters:
        distinct: dict[bytes, int] = {}
        found += ((first, it) for it in cluster if (first := distinct.setdefault(all_hashes[it], it)) != it)
        members = list(distinct.values())
        if len(members) <= FEW:
            doubtful += itertools.combinations(members, 2)
        else:
            found += ((members[one], members[other]) for one, other in _in_a_crowd(list(distinct)))
    return found + confirmed(all_hashes, doubtful)


def confirmed(all_hashes: Sequence[bytes], pairs: Sequence[Pair]) -> list[Pair]:
    def sides(some: Sequence[Pair]) -> Iterator[list[bytes]]:
        return ([all_hashes[pair[side]] for pair in some] for side in (0, 1))

    ours, theirs = map(hashes.keys_in, sides(pairs))
    is_near = np.bitwise_count(ours[:, :, None] ^ theirs[:, None]).sum(3).min((1, 2)) <= _MOST_BITS
    near, found = list(itertools.compress(pairs, is_near)), list[Pair]()
    for begin in range(0, len(near), _AT_A_TIME):
        some = near[begin : begin + _AT_A_TIME]
        found += itertools.compress(some, comparing.are_twins(*map(hashes.opened, sides(some))))
    return found


def _in_a_crowd(distinct: list[bytes]) -> list[Pair]:
    """Joins each group to its nearest other, again and again, so that no picture is compared with many."""
    points, found, tried, idle = nearest.points_of(distinct), list[Pair](), set[Pair](), 0
    for attempt in range(_MOST_ATTEMPTS):
        groups = graphs.roots(len(distinct), *np.array(found, np.intp).reshape(-1, 2).T)
        if not groups.any() or idle == (_IDLE_ATTEMPTS if len(distinct) > nearest.PART else 1):
            break
        pairs, tries = [], Counter[int]()
        for one, other in nearest.nearest_others(points, groups, attempt).tolist():
            tries[groups[one]] += 1
            if tries[groups[one]] <= _TRIES and (pair := (min(one, other), max(one, other))) not in tried:
                tried.add(pair)
                pairs.append(pair)
        found += (new := confirmed(distinct, pairs))
        idle = 0 if new else idle + 1
    return found


def groups_of(all_hashes: Sequence[bytes], pairs: Sequence[Pair]) -> list[Group]:
    graph, found = graphs.neighbours(sorted(pairs)), []
    for part in graphs.parts(graph, sorted(graph)):
        line = graphs.walk(graph, [next(reversed(part))]) if len(part) >= _CHAIN_LENGTH else part
        members = list(line)
        is_long = len(members) >= _CHAIN_LENGTH and line[members[-1]].steps >= _CHAIN_STEPS
        found.append(Group(members, is_long and not confirmed(all_hashes, [(members[0], members[-1])])))
    return found


def thinned(all_hashes: Sequence[bytes], best_first: list[int]) -> list[int]:
    """Those of a chain that are left once no two are twins."""
    while pairs := twin_pairs(all_hashes, [best_first]):
        graph, dropped = graphs.neighbours(pairs), set[int]()
        for member in best_first:
            dropped.update(() if member in dropped else graph.get(member, ()))
        best_first = [member for member in best_first if member not in dropped]
    return best_first


def twins_among(all_hashes: Sequence[bytes], is_among: NDArray[Any]) -> dict[int, int]:
    """Within one group: for each of the others that has a twin among those, one. In a long chain, few have."""
    if not is_among.any():
        return {}
    if len(all_hashes) <= FEW:
        return dict.fromkeys(np.flatnonzero(~is_among).tolist(), int(is_among.argmax()))
    points, found = nearest.points_of(all_hashes), dict[int, int]()
    for attempt in range(_IDLE_ATTEMPTS if len(all_hashes) > nearest.PART else 1):
        pairs = nearest.nearest_others(points, is_among, attempt).tolist()
        asked = [(one, other) for one, other in pairs if is_among[other] and one not in found]
        for one, other in confirmed(all_hashes, asked):
            found.setdefault(one, other)
    return found
