"""A sample: all that is known of one input file, in parts that the stages of a build fill in one after another."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, get_args

from beam_pipeline.filesystems.folder import Missing, Stamp, Unreadable
from beam_pipeline.format.reasons import IGNORED, REJECTED, WRITTEN
from beam_pipeline.options.limits import Shape
from beam_pipeline.targets import Targets
from beam_pipeline.targets.segmentation import MaskFile
from beam_pipeline.text import stable_hash

IMAGE_SUFFIXES = frozenset(
    ".jpg .jpeg .jpe .jfif .mpo .png .apng .gif .bmp .webp .tif .tiff .avif .avifs .heic .heif .hif".split()
    + ".pbm .pgm .ppm .pnm .pam".split()
)


class Source(NamedTuple):
    """A file as it was listed. A folder without images is listed too, since it may be a class."""

    path: str  # relative to the input
    bytes: int = 0
    mtime_ns: int = 0
    etag: str = ""
    ctime_ns: int = 0
    locator: str = ""  # of a member of an archive
    # The files table keeps none of these:
    is_offline: bool = False
    kind: Literal["file", "empty_folder", "folder_of_other_files"] = "file"
    is_rechecked: bool = False  # its change time, or its mask's, is not that of its published row, and it has been read
    hides: int = 0  # the images that a damaged archive is taken to hold beyond those that were found

    @property
    def stamp(self) -> Stamp:
        return Stamp(self.bytes, self.mtime_ns, self.etag, self.ctime_ns, self.locator, self.is_offline)


class Header(NamedTuple):
    format: str
    height: int  # upright
    width: int
    orientation: int = 1  # EXIF's 1 to 8, still to be applied to the decoded pixels; 0 if a table did not record it
    lossy: bool = False
    non_srgb: bool = False
    repairs: tuple[str, ...] = ()


class Digests(NamedTuple):
    fingerprint: int | None = None  # of the size and both ends; only files that share it can be identical
    sha256: str | None = None  # known once the file has been read whole


class PixelFacts(NamedTuple):
    """What decoding has told before planning. Most images need none."""

    used_bits: int | None = None  # of whole numbers in 16 bits or more, without hot pixels; 0 for any other image
    opaque_share: float | None = None  # of a TIFF's fourth band, where that is not 0; None if it is 1 everywhere
    mask_classes: tuple[int, ...] = ()  # those of a mask that this run has read. The files table does not keep them


class Look(NamedTuple):
    """What the search for look-alikes knows of an image."""

    look_hash: bytes | None = None  # as imaging/looks/hashes.py makes it
    look_group: str | None = None  # the first path among it and its look-alikes, if it has any
    # The files table keeps none of these:
    cluster: int | None = None  # of those that may be its twins
    unit: str | None = None  # names all that --split must deal together with it
    place_in_chain: int | None = None  # if that unit may be cut


class MaskFacts(NamedTuple):
    """What one mask file holds, before it is known what that means. A key is a grey level, an index or a colour."""

    form: Literal["grey", "palette", "rgb"]
    keys: tuple[int, ...]
    colours: tuple[int | None, ...]  # of each key. A level outside 0 to 255 has none
    pixels: tuple[int, ...]  # likewise
    flat: tuple[int, ...]  # those of its pixels that equal their neighbours, as inside an area but not along an edge
    is_noisy: bool = False  # it is lossy, or has more colours than are listed
    # The whole one, unless it is packed: with only the colours that it uses, it may have been made for this file.
    palette: tuple[int, ...] = ()


class RawLabels(NamedTuple):
    """What a row of a table, a caption file and annotations say of an image."""

    targets: Targets = Targets()
    split: str | None = None  # from a cell, or else from annotations
    table_split: str | None = None  # from the table's name or an inner folder's; a top folder's counts for more
    tables: int = 0  # those that have a row for it, as a bit for each
    annotations: int = 0  # likewise, the sources of annotations and masks that name it
    mask: MaskFacts | None = None  # of one that its record does not have yet
    # Of a Parquet row or a WebDataset key:
    folder: str | None = None  # that stands in for the one in its path, which has the name of its shard
    has_label: bool = False  # its shard has a field for one, which may be empty

    def with_targets(self, **values: Any) -> "RawLabels":
        return self._replace(targets=self.targets._replace(**values))


class Geometry(NamedTuple):
    """From a source's pixels to the stored ones: turn upright, keep a window, and scale that.

    An older table may not have recorded the first two. They are then 0 and empty.
    """

    orientation: int  # EXIF's 1 to 8
    crop: tuple[float, ...]  # the shares of the upright height and width that are kept, about the centre
    size: Shape


class Placement(NamedTuple):
    split: str | None = None
    bucket: int | None = None  # a position in the dataset's buckets
    geometry: Geometry | None = None


class Stored(NamedTuple):
    """The image's record. Its place is filled in when its shard is closed."""

    sums: tuple[int, ...]  # of the stored pixels for each channel, then of their squares
    levels: tuple[float, ...] = ()  # if deeper than 8 bits: its least and greatest value, and their share of 0 to 255
    shard: str = ""
    offset: int = 0
    length: int = 0
    mask_values: tuple[int, ...] = ()  # those that its stored mask has


class LeftOut(NamedTuple):
    status: str  # REJECTED, IGNORED or UNMATCHED
    reason: str
    detail: str | None = None


class Change(NamedTuple):
    """How a file differs from the previous version.

    "moved" is to another split, with its stored pixels. "removed" without a shard is a file that was not in that
    version either, and has a split to remember. "previous" marks a row of that version, still to be compared, and
    "rechecked" what the last run found out about such a row.
    """

    kind: Literal["added", "changed", "moved", "removed", "previous", "rechecked"]
    shard: str | None = None  # the one that holds its outdated record
    is_overwritten: bool = False  # its split is that of what the file held before, which may be another picture


class Sample(NamedTuple):
    source: Source
    header: Header | None = None
    digests: Digests = Digests()
    facts: PixelFacts = PixelFacts()
    look: Look | None = None
    targets: Targets = Targets()
    placement: Placement = Placement()
    stored: Stored | None = None
    left_out: LeftOut | None = None
    # The files table keeps neither of these:
    change: Change | None = None
    raw: RawLabels | None = None  # until it has become the targets and the split

    @property
    def path(self) -> str:
        return self.source.path

    @property
    def folder(self) -> str:
        """That which may give its split and class."""
        return self.raw.folder if self.raw and self.raw.folder is not None else self.path.rpartition("/")[0]

    @property
    def sha256(self) -> str | None:
        return self.digests.sha256

    @property
    def label(self) -> str | None:
        return self.targets.label

    @property
    def split(self) -> str | None:
        return self.placement.split

    @property
    def look_group(self) -> str | None:
        return self.look.look_group if self.look else None

    @property
    def size(self) -> Shape:
        """Of the upright source."""
        assert self.header
        return self.header.height, self.header.width

    @property
    def geometry(self) -> Geometry:
        assert self.placement.geometry
        return self.placement.geometry

    @property
    def mask_classes(self) -> tuple[int, ...]:
        """Those of its mask as this run has read it, or else as it is stored."""
        return self.facts.mask_classes or (self.stored.mask_values if self.stored else ())

    @property
    def reason(self) -> str | None:
        return self.left_out.reason if self.left_out else None

    @property
    def detail(self) -> str | None:
        return self.left_out.detail if self.left_out else None

    @property
    def status(self) -> str | None:
        """As the files table will have it. None for a folder, a removed file, and one that is still to be opened."""
        return self.left_out.status if self.left_out else WRITTEN if self.header else None

    @property
    def is_image(self) -> bool:
        """Whether it belongs in the dataset, as far as is known."""
        return self.header is not None and self.left_out is None

    @property
    def is_new_image(self) -> bool:
        """Whether it is an image that has no record yet, or none in its split."""
        return self.header is not None and self.left_out is None and (self.stored is None or self.is_moved)

    @property
    def lacks_look_hash(self) -> bool:
        return self.look is None and self.is_image

    @property
    def may_be_named(self) -> bool:
        """Whether a row or a caption that fits it has found its file, usable or not."""
        if self.left_out is None:
            return self.header is not None
        is_unread = self.left_out.reason in ("excluded", "changed_during_run") and suffix(self.path) in IMAGE_SUFFIXES
        return is_unread or self.left_out.status == REJECTED

    @property
    def is_moved(self) -> bool:
        return self.change is not None and self.change.kind == "moved"

    @property
    def is_folder(self) -> bool:
        return self.source.kind != "file"

    @property
    def is_removed(self) -> bool:
        return self.change is not None and self.change.kind == "removed"

    def with_split(self, split: str | None) -> "Sample":
        return self._replace(placement=self.placement._replace(split=split))

    def moved_to(self, split: str | None) -> "Sample":
        """A shard has one split, so a record is copied into another."""
        if split == self.split:
            return self
        return self.with_split(split)._replace(
            change=Change("moved", self.stored.shard) if self.stored else self.change
        )

    def with_mask(self, mask: MaskFile | None) -> "Sample":
        """For the mask that its record has already, under another stamp."""
        return self._replace(targets=self.targets._replace(segmentation=mask))

    def rechecked(self) -> "Sample":
        return self._replace(source=self.source._replace(is_rechecked=True))

    def with_outdated_row(self) -> "Sample":
        return self._replace(change=self.change or self._outdating())

    def with_sha256(self, sha256: str | None) -> "Sample":
        return self._replace(digests=Digests(self.digests.fingerprint, sha256))

    def with_targets(self, targets: Targets) -> "Sample":
        """An image that has a record keeps its stored pixels, and the record is written again around them."""
        if targets == self.targets:
            return self
        return self._replace(targets=targets, change=self.change if self.is_moved else self._outdating())

    def with_look(self, look: Look) -> "Sample":
        """An image that has a record needs only its row written again, and only if that would differ."""
        is_outdated = self.stored and not self.change and look[:2] != (self.look or Look())[:2]
        return self._replace(look=look, change=self._outdating() if is_outdated else self.change)

    def without_record(self) -> "Sample":
        """As a new image, which is to be decoded and placed again."""
        return self._replace(stored=None, placement=Placement(self.split), change=self._outdating())

    def leave_out(self, status: str, reason: str, detail: str | None = None) -> "Sample":
        return self.without_record()._replace(left_out=LeftOut(status, reason, detail))

    def unread(self, cause: Missing) -> "Sample":
        """A file that changed during the run gets the time -1, so that the next build opens it again."""
        if isinstance(cause, Unreadable):
            return self.leave_out(REJECTED, "bad_archive", str(cause))._replace(digests=Digests())
        source = self.source._replace(mtime_ns=-1)
        return self.leave_out(IGNORED, "changed_during_run")._replace(source=source, digests=Digests())

    def _outdating(self) -> Change | None:
        return Change("changed", self.stored.shard) if self.stored else self.change


# The class of each of a sample's parts, in the order of its fields.
PARTS: dict[str, Any] = {name: (get_args(hint) or [hint])[0] for name, hint in Sample.__annotations__.items()}


def suffix(path: str) -> str:
    return os.path.splitext(path)[1].lower()


def listing_hash(source: Source) -> int:
    """Summed over a listing, in any order, it tells whether anything has changed. An archive speaks for its members."""
    if source.locator:
        return 0
    content = 1 if source.kind == "folder_of_other_files" else source.bytes
    return stable_hash(f"{source.path}\0{content}\0{source.mtime_ns}\0{source.etag}")


def change_time_hash(source: Source) -> int:
    return stable_hash(f"{source.path}\0{source.ctime_ns}") if source.ctime_ns and not source.locator else 0


@dataclass(frozen=True)
class ListingHashes:
    """Of some files. Change times are kept apart, since one that moves alone is no reason for a version."""

    stamps: int = 0
    change_times: int = 0

    @classmethod
    def of(cls, sources: Iterable[Source]) -> "ListingHashes":
        stamps = change_times = 0
        for source in sources:
            stamps += listing_hash(source)
            change_times += change_time_hash(source)
        return cls(stamps, change_times)

    def __add__(self, other: "ListingHashes") -> "ListingHashes":
        return ListingHashes(self.stamps + other.stamps, self.change_times + other.change_times)


def listing_digest(total: int) -> str:
    return f"{total % 2**64:016x}"
