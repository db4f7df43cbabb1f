"""From clusters of candidates to groups of twins. Images are positions in a list of hashes."""

import itertools
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from beam_pipeline.imaging.looks import comparing, graphs, hashes, nearest

Pair = tuple[int, int]
FEW = 6  # pictures, of which all pairs are compared
_AT_A_TIME = 128  # pairs
_MOST_BITS = 24  # in which two keys differ, if the second check is to be worth its time
_TRIES = 2  # to join a group to another, in one attempt
_MOST_ATTEMPTS, _IDLE_ATTEMPTS = 24, 3
_CHAIN_STEPS, _CHAIN_LENGTH = 4, 8  # the least of each
_CLOSE = 0.5  # of a chain's usual step


class Group(NamedTuple):
    members: list[int]
    # Of each member, if they are a chain: each like its neighbours but the ends unlike, as the frames of a video are.
    places: Sequence[int] = ()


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
    return found + confirmed(all_hashes, doubtful, are_few=True)


def confirmed(all_hashes: Sequence[bytes], pairs: Sequence[Pair], are_few: bool = False) -> list[Pair]:
    """Among few, a spot that differs is taken for a watermark. Among many, it is what tells them apart."""

    def sides(some: Sequence[Pair]) -> Iterator[list[bytes]]:
        """Sorted, so that a close call does not depend on which is named first."""
        return ([pick(all_hashes[one], all_hashes[other]) for one, other in some] for pick in (min, max))

    found = [(one, other) for one, other in pairs if all_hashes[one] == all_hashes[other]]
    pairs = [(one, other) for one, other in pairs if all_hashes[one] != all_hashes[other]]
    ours, theirs = map(hashes.keys_in, sides(pairs))
    is_near = np.bitwise_count(ours[:, :, None] ^ theirs[:, None]).sum(3).min((1, 2)) <= _MOST_BITS
    near = list(itertools.compress(pairs, is_near))
    for begin in range(0, len(near), _AT_A_TIME):
        first, second = map(hashes.opened, sides(some := near[begin : begin + _AT_A_TIME]))
        found += itertools.compress(some, comparing.are_twins(first, second, may_be_stamped=are_few))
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
        is_chain = is_long and not confirmed(all_hashes, [(members[0], members[-1])])
        found.append(Group(members, _places(all_hashes, members, graph) if is_chain else ()))
    return found


def _places(all_hashes: Sequence[bytes], line: list[int], graph: Mapping[int, list[int]]) -> list[int]:
    """Members that are far closer than frames usually are, such as a frame and its copy, have one place."""
    points, at = nearest.points_of([all_hashes[it] for it in line])[:, 0], {it: n for n, it in enumerate(line)}
    one, other = np.array([(at[member], at[it]) for member in line for it in graph[member]]).T
    lengths = np.linalg.norm((points[one] - points[other]).astype(np.float32), axis=1)
    is_close = lengths <= _CLOSE * np.quantile(lengths, 0.9)
    return list(graphs.roots(len(line), one[is_close], other[is_close]).tolist())


def kept_with_copies(all_hashes: Sequence[bytes], best_first: list[int]) -> Iterator[list[int]]:
    """Of one group, so few that no two are twins. Each is followed by the others that are its twins."""
    while best_first:
        copies = {kept: [kept] for kept in _thinned(all_hashes, best_first)}
        found = twins_among([all_hashes[it] for it in best_first], np.isin(best_first, list(copies)))
        for copy, kept in sorted(found.items()):
            copies[best_first[kept]].append(best_first[copy])
        yield from copies.values()
        best_first = [it for at, it in enumerate(best_first) if at not in found and it not in copies]


def _thinned(all_hashes: Sequence[bytes], best_first: list[int]) -> list[int]:
    while pairs := twin_pairs(all_hashes, [best_first]):
        graph, dropped = graphs.neighbours(pairs), set[int]()
        for member in best_first:
            dropped.update(() if member in dropped else graph.get(member, ()))
        best_first = [member for member in best_first if member not in dropped]
    return best_first


def twins_among(all_hashes: Sequence[bytes], is_among: NDArray[Any]) -> dict[int, int]:
    """Within one group: for each of the others that has a twin among those, one. In a long chain, few have."""
    if is_among.all() or not is_among.any():
        return {}
    if len(set(all_hashes)) <= FEW:
        among = {all_hashes[at]: at for at in np.flatnonzero(is_among).tolist()[::-1]}
        asked = list(itertools.product(np.flatnonzero(~is_among).tolist(), sorted(among.values())))
        return dict(confirmed(all_hashes, asked, are_few=True)[::-1])
    points, found = nearest.points_of(all_hashes), dict[int, int]()
    for attempt in range(_IDLE_ATTEMPTS if len(all_hashes) > nearest.PART else 1):
        pairs = nearest.nearest_others(points, is_among, attempt).tolist()
        asked = [(one, other) for one, other in pairs if is_among[other] and one not in found]
        for one, other in confirmed(all_hashes, asked):
            found.setdefault(one, other)
    # The last frame before a cut is a twin of several after it, but is not among the nearest of each.
    likely = [other for other, _ in Counter(found.values()).most_common(FEW)]
    left = [one for one in np.flatnonzero(~is_among).tolist() if one not in found]
    return dict(confirmed(all_hashes, list(itertools.product(left, likely)))) | found
