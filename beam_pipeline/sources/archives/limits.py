"""How much one archive may hold, with those inside it. A few megabytes could otherwise fill a disk, or take days."""

from dataclasses import dataclass

from beam_pipeline.sources.archives.members import OverLimit

MOST_MEMBERS = 20_000_000  # all of ImageNet-21k has 14 million
MOST_NESTED = 3  # a zip of ImageNet's tar of tars
LONGEST_NAME = 4096  # characters, as on Linux
# Photos inflate to about their own size, and bitmaps and tables to ten or twenty times theirs.
RATIO = 200
COPIED_BYTES = 10**9  # that may be inflated into work/ beyond that ratio
DECLARED_BYTES = 16 * 10**9  # likewise, of a zip's members, which take no room on a disk
_FREE_MEMBERS, _BYTES_PER_MEMBER = 200_000, 10  # empty files take about that much of a .tar.gz


@dataclass
class Allowance:
    """It grows as the archive is read, so that a large one is refused as early as a small one."""

    read: int = 0  # bytes of the stored file
    copied: int = 0
    members: int = 0

    def spend_bytes(self, count: int) -> None:
        self.copied += count
        check_inflated(self.copied, self.read, COPIED_BYTES)

    def spend_member(self, name: str) -> None:
        self.members += 1
        check_members(self.members, self.read)
        if len(name) > LONGEST_NAME:
            raise OverLimit(f"has a name of over {LONGEST_NAME:,} characters, which is the limit")


def check_inflated(inflated: int, stored: int, free: int) -> None:
    if inflated > free + RATIO * stored:
        raise OverLimit(f"inflates to over {free // 10**9} GB plus {RATIO} times its size, which is the limit")


def check_members(count: int, stored: int) -> None:
    if count > MOST_MEMBERS:
        raise OverLimit(f"has over {MOST_MEMBERS:,} members, which is the limit")
    if count > _FREE_MEMBERS + stored // _BYTES_PER_MEMBER:
        raise OverLimit(
            f"has over {_FREE_MEMBERS:,} members plus one for each {_BYTES_PER_MEMBER} bytes, which is the limit"
        )
