"""Which pictures may be twins, from their short keys, in a time that grows with their number and not with its square.

Two keys of one picture differ in few bits, so they nearly always share one of their first six bytes. Each key is sent
to six places, one for each of those bytes. There the keys are sorted in several ways, and only neighbours are
compared. A picture is a node, with any number that its caller gives it.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from beam_pipeline.imaging.looks.graphs import roots

_ROUTES, _NEIGHBOURS = 6, 4
# For a link of up to so many differing bits, the most files in its cluster. Simple pictures have similar keys, and
# among millions their weak links would join into a cluster that no worker can hold.
_MOST_FILES = {6: np.inf, 12: 20_000, 16: 2_000, 22: 100}
_POSITION_BITS, _SORTED_BITS = 28, 25  # of a number that is sorted; the 11 above them hold the place
_ENTRY = np.dtype([("key", "<u8", 2), ("node", "<i8")])
_LINK = np.dtype([("first", "<i8"), ("second", "<i8"), ("bits", "u1")])


class Keys(NamedTuple):
    place: int
    entries: bytes  # each a key and its node


def routed(keys: NDArray[np.uint64], nodes: NDArray[Any], routes: int = _ROUTES) -> Iterator[Keys]:
    entries = np.empty(len(nodes), _ENTRY)
    entries["key"], entries["node"] = keys, nodes
    for route in range(routes):
        places = np.ascontiguousarray(keys).view(np.uint8)[:, route]
        data, begin = entries[np.argsort(places, kind="stable")].tobytes(), 0
        for byte, end in enumerate((np.bincount(places).cumsum() * _ENTRY.itemsize).tolist()):
            if end > begin:
                yield Keys(256 * route + byte, data[begin:end])
            begin = end


def links_among(sent: Sequence[Keys]) -> NDArray[Any]:
    """`sent` has all the keys of some places. The result does not depend on which, nor on their order."""
    entries = np.frombuffer(b"".join(it.entries for it in sent), _ENTRY)
    places = np.repeat([it.place for it in sent], [len(it.entries) // _ENTRY.itemsize for it in sent])
    order = np.argsort(entries["key"][:, 0] ^ entries["key"][:, 1] ^ entries["node"].view(np.uint64))
    (low, high), nodes, places = entries["key"][order].T.copy(), entries["node"][order], places[order].astype(np.uint64)
    found, turn = [], 8 * (places >> 8)  # each route sorts by other bits, and none by the byte that it shares
    for word, offset in ((high, 0), (high, 21), (high, 42), (low, 8)):
        first = (turn + offset) % 64
        bits = (word >> first | word << (64 - first) % 64) % 2**_SORTED_BITS
        ranks = (places << _SORTED_BITS | bits) << _POSITION_BITS | np.arange(len(low), dtype=np.uint64)
        order = (np.sort(ranks) % 2**_POSITION_BITS).astype(np.intp)
        lows, highs = low[order], high[order]
        for step in range(1, _NEIGHBOURS + 1):
            apart = np.bitwise_count(lows[step:] ^ lows[:-step]) + np.bitwise_count(highs[step:] ^ highs[:-step])
            near = np.flatnonzero(apart <= max(_MOST_FILES))
            near = near[places[order[near]] == places[order[near + step]]]
            found.append(_links(nodes[order[near]], nodes[order[near + step]], apart[near]))
    return _fewest(np.concatenate(found))


def _links(first: NDArray[Any], second: NDArray[Any], bits: Any) -> NDArray[Any]:
    links = np.empty(len(first), _LINK)
    links["first"], links["second"], links["bits"] = first, second, bits
    return np.compress(first != second, links)


def _levels(links: NDArray[Any]) -> tuple[NDArray[Any], list[NDArray[Any]]]:
    """The linked nodes, sorted. For each distance of _MOST_FILES, the position of each one's root."""
    nodes, ends = np.unique(np.stack([links["first"], links["second"]]), return_inverse=True)
    return nodes, [roots(len(nodes), *ends.reshape(2, -1)[:, links["bits"] <= bits]) for bits in _MOST_FILES]


def _fewest(links: NDArray[Any]) -> NDArray[Any]:
    """At most one for each node, which connect the same nodes at each distance."""
    (nodes, levels), found = _levels(links), []
    before = own = np.arange(len(nodes))
    for bits, level in zip(_MOST_FILES, levels, strict=True):
        found.append(_links(nodes[before == own], nodes[level[before == own]], bits))
        before = level
    return np.concatenate(found)


class LinkSet:
    def __init__(self) -> None:
        self.parts: list[NDArray[Any]] = [np.empty(0, _LINK)]

    def add(self, links: NDArray[Any]) -> None:
        """Shrinks them each time that they have doubled, since every route finds the same ones again."""
        self.parts.append(links)
        if sum(map(len, self.parts[1:])) > max(len(self.parts[0]), 10**6):
            self.parts = [_fewest(np.concatenate(self.parts))]

    def update(self, other: "LinkSet") -> None:
        self.add(np.concatenate(other.parts))

    def clusters(self) -> tuple[NDArray[Any], NDArray[Any]]:
        """The linked nodes, sorted, and the least node of each one's cluster."""
        nodes, levels = _levels(np.concatenate(self.parts))
        chosen = np.arange(len(nodes))
        for most, level in zip(_MOST_FILES.values(), levels, strict=True):
            chosen = np.where(np.bincount(level)[level] <= most, level, chosen)
        return nodes, nodes[chosen]
