"""How work is divided into blocks, and how a shuffle spreads them."""

from dataclasses import dataclass


@dataclass(frozen=True)
class BlockSizes:
    """No result depends on these."""

    samples: int = 2000  # in a block. Beam's cost for each element would otherwise exceed that of reading a header
    most_keys: int = 2048  # of a shuffle. Past this, groups grow, so that a sender's blocks do not shrink
    buffered: int = 25_000  # items that a sender holds at least,
    buffered_per_key: int = 48  # and this many for each key, which is enough to compress
    fingerprint_matches: int = 8  # with this many matches in one block, hash the whole file
    files_per_process: int = 4000  # that make another metadata worker worth starting
    seconds_per_process: float = 10.0  # of pixel work, that make another shard writer worth starting


@dataclass(frozen=True)
class Partitions:
    """The keys over which a shuffle spreads its items."""

    sizes: BlockSizes
    items: int | None = None  # None uses all keys

    def count(self, blocks_per_key: int = 1) -> int:
        if self.items is None:
            return self.sizes.most_keys
        return min(self.items // (self.sizes.samples * blocks_per_key) + 1, self.sizes.most_keys)
