"""The finished rows in counts and examples: all that the manifest and the report say of them."""

import itertools
from collections import Counter
from dataclasses import dataclass, field

from beam_pipeline.format.rows import FOLDER, GONE, Row, listing_hash
from beam_pipeline.planning.changes import Rejects
from beam_pipeline.planning.duplicates import Copy
from beam_pipeline.planning.statistics import Moments, moments
from beam_pipeline.settings import Shape
from beam_pipeline.tally import Sample, Tally
from beam_pipeline.text import valid_utf8

EXAMPLES = 20
_COPIES_SHOWN = 4
_NARROW = 0.26  # of its range: 14 bits in 16, or fewer


@dataclass
class PixelSums(Tally):
    """Keyed by whether the images are in `train`, and by position: the pixel count, then the rows' sums."""

    totals: Counter[tuple[bool, int]] = field(default_factory=Counter)

    def add(self, rows: list[Row]) -> None:
        for is_train in (True, False):
            table = [
                (row.stored_size[0] * row.stored_size[1], *row.sums)
                for row in rows
                if row.sums and row.status != GONE and (row.split == "train") == is_train
            ]
            for position, column in enumerate(zip(*table, strict=True)):
                self.totals[is_train, position] += sum(column)

    def vector(self, is_train: bool, channels: int) -> list[int]:
        return [self.totals[is_train, position] for position in range(1 + 2 * channels)]

    def moments(self, channels: int) -> Moments:
        """Of `train` or, in a dataset that has none, of all images."""
        pixels, *sums = self.vector(self.totals[True, 0] > 0, channels)
        return moments(pixels, sums)


@dataclass
class Summary(Tally):
    rejects: Rejects = field(default_factory=Rejects)
    pixels: PixelSums = field(default_factory=PixelSums)
    sizes: Counter[Shape] = field(default_factory=Counter)
    classes: Counter[tuple[str | None, str | None]] = field(default_factory=Counter)  # by split and label
    train_buckets: Counter[int | None] = field(default_factory=Counter)
    narrow_ends: Sample[float] = field(default_factory=lambda: Sample(1))
    reasons: Counter[str] = field(default_factory=Counter)
    repairs: Counter[str] = field(default_factory=Counter)
    changes: Counter[str] = field(default_factory=Counter)
    duplicates: Counter[str] = field(default_factory=Counter)
    totals: Counter[str] = field(default_factory=Counter)
    examples: Sample[tuple[str, str]] = field(default_factory=lambda: Sample(EXAMPLES))  # paths, with a detail
    copies: Sample[tuple[int, list[Copy]]] = field(default_factory=lambda: Sample(EXAMPLES))

    def add(self, rows: list[Row]) -> None:
        self.rejects.add(rows)
        self.pixels.add(rows)
        self.totals["listing"] += sum(listing_hash(row) for row in rows if row.status != GONE)
        self.totals["respelled"] += sum(map(_is_respelled, rows))
        for row in rows:
            if row.is_image:
                self._add_image(row)
            elif row.status != FOLDER:
                if row.change in ("changed", "removed"):  # it was in the previous version, and is not in this one
                    self._note(self.changes, "removed", row)
                if row.reason:
                    self._note(self.reasons, row.reason, row)

    def _add_image(self, row: Row) -> None:
        self.sizes[row.size] += 1
        self.classes[row.split, row.label] += 1
        self.totals["non_srgb"] += row.non_srgb
        if row.split == "train":
            self.train_buckets[row.bucket] += 1
        if row.levels:
            least, greatest, share = row.levels
            self.totals["deep"] += 1
            if share <= _NARROW:
                self.totals["narrow"] += 1
                self.narrow_ends.add("least", least)
                self.narrow_ends.add("greatest", -greatest)
        for repair in row.repairs:
            self._note(self.repairs, repair, row)
        if row.change:
            self._note(self.changes, row.change, row)

    def narrow_range(self) -> tuple[float, float]:
        """The least and greatest value in the deep images that use little of their range."""
        return self.narrow_ends["least"][0], -self.narrow_ends["greatest"][0]

    def _note(self, counter: Counter[str], key: str, row: Row) -> None:
        counter[key] += 1
        self.examples.add(key, (row.path, row.detail or ""))

    def add_copies(self, copies: list[Copy]) -> None:
        """`copies` holds every written file of each digest that it holds at all."""
        for _, members in itertools.groupby(sorted(copies, key=lambda copy: copy[:2]), lambda copy: copy.sha256):
            if len(group := list(members)) == 1:
                continue
            kinds = {
                "across_splits": len({copy.split for copy in group}) > 1,
                "across_classes": len({copy.label for copy in group}) > 1,
            }
            found = [kind for kind, applies in kinds.items() if applies] or ["harmless"]
            self.duplicates.update(["groups", *found])
            self.duplicates["extra_copies"] += len(group) - 1
            one_of_each = list({(copy.split, copy.label): copy for copy in reversed(group)}.values())
            shown = sorted((one_of_each if len(one_of_each) > 1 else group)[:_COPIES_SHOWN])
            for kind in found:
                self.copies.add(kind, (-len(group), shown))


def _is_respelled(row: Row) -> bool:
    """Whether its class is not spelled as its folder is."""
    return bool(row.label and row.status != GONE and row.label not in valid_utf8(row.path))
