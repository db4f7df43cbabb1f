"""Byte-identical files."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import NamedTuple, TypeVar

from beam_pipeline.format.rows import GONE, IGNORED, PENDING, REJECTED, Row

K = TypeVar("K")


class Copy(NamedTuple):
    sha256: str
    path: str
    split: str
    label: str | None


def grouped(rows: Iterable[Row], key: Callable[[Row], K]) -> list[list[Row]]:
    groups = defaultdict(list)
    for row in rows:
        groups[key(row)].append(row)
    return list(groups.values())


def in_need_of_digest(rows: list[Row]) -> set[str]:
    """The paths of new images whose size and ends agree with another file's."""
    suspects = (group for group in grouped(rows, lambda row: row.fingerprint) if len(group) > 1)
    return {row.path for group in suspects for row in group if row.status == PENDING and not row.sha256}


def settle(rows: list[Row], drop: bool) -> list[Row]:
    """Within each set of identical files, passes on a split that one of them has, and drops copies if asked.

    A removed file counts, so that a renamed one stays in its split.
    """
    settled = []
    for group in grouped(rows, lambda row: row.sha256 or (row.path,)):
        group.sort(key=_seniority)
        split = next((row.split for row in group if row.split and row.change != "added"), None)
        present = [row for row in group if row.status != GONE]
        for row in group:
            if row.status == PENDING and drop and row is not present[0]:
                row = row.left_out(IGNORED, "duplicate", f"The same as {present[0].path!r}")
            elif row.status == PENDING and row.split is None:
                row = row._replace(split=split)
            settled.append(row)
    return settled


def _seniority(row: Row) -> tuple[bool, bool, bool, str]:
    """What is already stored stays. Then a given val or test split stays whole, at the cost of train."""
    return row.status == PENDING, row.status in (GONE, REJECTED), row.split in (None, "train"), row.path
