"""Refusing a split that groups of look-alikes would keep far from its share."""

from collections.abc import Sequence

from beam_pipeline.errors import BuildError
from beam_pipeline.planning import splits
from beam_pipeline.planning.splits import Quotas, SplitCounts
from beam_pipeline.text import counted, quoted

_MISSED = 5  # images. A split that should have so many of a class must have one


def is_near(images: int, due: float) -> bool:
    return due / 2 < images <= 2 * due


def is_far(images: int, due: float) -> bool:
    """A split that should have only an image or two may be neither near nor far."""
    return abs(images - due) >= 2 and not is_near(images, due)


def check_shares(counts: SplitCounts, quotas: Quotas, shares: Sequence[tuple[str, float]]) -> None:
    """It compares with the deal without look-alikes, since tiny classes and a table's groups miss shares too."""
    if not counts.alike:
        return
    dealt, free = _with_totals(quotas), _with_totals(splits.quotas(counts.dissolved(), shares))
    for label in dealt:
        for (split, share), images, due in zip(shares, dealt[label], free[label], strict=True):
            is_missed = is_far(images, due) if label is None else not images and due >= _MISSED
            if is_missed and counts.largest[label]:
                (negated_size, name), total = counts.largest[label][0], sum(free[label])
                raise BuildError(
                    f"Look-alikes must share a split, and that would give {split} {images:,} of "
                    f"{counted(total, 'image')}{f' of the class {quoted(label)}' if label else ''} "
                    f"({images / total:.0%}), where --split asks for {share:.0%}. The largest group holds "
                    f"{-negated_size:,} together, such as {quoted(name)}. If those are different pictures, give "
                    "--look-alikes ignore. If they are copies, --look-alikes drop keeps one of each group."
                )


def _with_totals(quotas: Quotas) -> dict[str | None, list[int]]:
    totals = [sum(column) for column in zip(*quotas.sizes.values(), strict=True)]
    return {None: totals, **dict(sorted(quotas.sizes.items()))}
