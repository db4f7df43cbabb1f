"""What the user must be told about the input's archives."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from beam_pipeline.text import quoted, some

_ONE_OF_SEVERAL = re.compile(r"(.*?)\d+-of-(\d+)\b")


@dataclass
class ArchiveNotes:
    """Lists of archives, unless another kind of item is named."""

    damaged: list[str] = field(default_factory=list)  # sentences
    taken_as_unpacked: list[str] = field(default_factory=list)
    nearly_unpacked: list[str] = field(default_factory=list)
    partly_unpacked: list[str] = field(default_factory=list)
    dos_names: list[str] = field(default_factory=list)  # of members

    def warnings(self) -> Iterator[str]:
        if self.damaged:
            more = f" So do {len(self.damaged) - 3:,} more archives." * (len(self.damaged) > 3)
            yield f"{'. '.join(self.damaged[:3])}.{more} The dataset lacks those. Copy or download each archive again."
        if self.taken_as_unpacked:
            yield (
                f"{some(self.taken_as_unpacked)} cannot be read, and a folder of the same name is taken for its "
                "unpacked copy. If that is right, leave the archive out with --exclude. Else its images are missing."
            )
        if self.nearly_unpacked:
            yield (
                f"A few images of {some(self.nearly_unpacked)} are not beside it as files, and so not in the dataset. "
                "Unless you have deleted them, unpack it again."
            )
        if self.partly_unpacked:
            yield (
                f"Only some images of {some(self.partly_unpacked)} are beside it as files, and the others are read "
                "from it. If you have deleted those on purpose, leave it out with --exclude."
            )
        if self.dos_names:
            yield (
                "Names in a zip are not UTF-8, and are read as Western Windows writes them: "
                f"{quoted(self.dos_names[0])}. For Chinese, Japanese or Korean ones, add --text-encoding gbk, big5, "
                "shift_jis or euc-kr."
            )


def missing_parts(paths: Iterable[str]) -> Iterator[str]:
    """Warnings, where names such as train-00002-of-00008.parquet say how many there are."""
    series = defaultdict(list)
    for path in paths:
        if found := _ONE_OF_SEVERAL.match(path):
            series[found[1], int(found[2])].append(path)
    for (_, count), own in sorted(series.items()):
        if len(own) < count:
            yield f"{quoted(own[0])} is one of {count:,} files, and the input has {len(own):,} of them."
