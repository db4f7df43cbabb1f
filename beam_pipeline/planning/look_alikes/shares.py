"""Refusing a split that groups of look-alikes would keep far from its share."""

from collections.abc import Sequence

from beam_pipeline.errors import BuildError
from beam_pipeline.planning import splits
from beam_pipeline.planning.splits import Quotas, SplitCounts
from beam_pipeline.text import counted, quoted


def is_far(images: int, due: float) -> bool:
    return abs(images - due) >= 2 and not due / 2 <= images <= 2 * due


def check_shares(counts: SplitCounts, quotas: Quotas, shares: Sequence[tuple[str, float]]) -> None:
    """It compares with what single images would give, since tiny classes miss their shares without any group."""
    if not counts.alike:
        return
    free = splits.quotas(counts.dissolved(), shares).sizes
    for (split, share), images, due in zip(shares, quotas.sizes, free, strict=True):
        if is_far(images, due) and abs(images - due) <= counts.alike[None]:
            negated_size, name = counts.largest[None][0]
            raise BuildError(
                f"Look-alikes must share a split, and that would give {split} {images:,} of "
                f"{counted(sum(free), 'image')} ({images / sum(free):.0%}), where --split asks for {share:.0%}. "
                f"The largest group holds {-negated_size:,} together, such as {quoted(name)}. Add other pictures, or "
                "keep one of each group with --look-alikes drop. If those are different pictures, give "
                "--look-alikes ignore."
            )
