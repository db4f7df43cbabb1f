"""A row for each input file: the record that all stages pass on, and the words it may hold."""

import hashlib
from typing import Any, NamedTuple

from beam_pipeline.filesystems.folder import Stamp

WRITTEN, REJECTED, IGNORED = "written", "rejected", "ignored"
# These occur only while a build runs.
LISTED = "listed"  # not opened yet
PENDING = "pending"  # an image with a good header, not in a shard yet
GONE = "gone"  # the previous version's row of a file that has been removed
FOLDER = "folder"  # a folder with no images in or below it, which may still be a class

REJECTIONS = {
    "empty": "The file has no bytes",
    "not_an_image": "Named like an image, but its content is something else",
    "unsupported_format": "An image of a kind that is not read, such as camera raw or SVG",
    "truncated": "The file ends before the image does",
    "corrupt": "The header or the pixels cannot be decoded",
    "too_many_pixels": "Above --max-megapixels",
    "file_too_large": "Above --max-file-mb",
    "broken_link": "A link named like an image leads nowhere",
}
OMISSIONS = {
    "hidden": "Its name, or its folder's, starts with a dot",
    "system": "Left by an operating system or a file server",
    "sidecar": "Not an image, and not named like one",
    "special_file": "A pipe, socket or device",
    "link_loop": "A link to a folder that contains it",
    "loose_image": "Beside the class or split folders, with --loose-images ignore",
    "outside_splits": "Not in a split folder, with --layout splits",
    "duplicate": "The same bytes as another file, with --drop-duplicates",
    "changed_during_run": "Changed or vanished while the build ran; the next build takes it up",
}
REASONS = REJECTIONS | OMISSIONS
REPAIRS = {
    "orientation": "Turned upright by its EXIF orientation",
    "bit_depth": "Scaled to 8 bits a channel",
    "transparency": "Put on white",
    "color_space": "Converted from CMYK or Lab",
    "color_profile": "Converted from its colour profile to sRGB",
    "first_frame": "Only its first frame or page was taken",
    "large_metadata": "Over a megabyte of text or colour profile was left behind",
    "lenient_decode": "Complete, but so unusual that it needed the second decoder",
}


class Row(NamedTuple):
    path: str
    bytes: int = 0
    mtime_ns: int = 0
    etag: str = ""
    status: str = LISTED
    reason: str | None = None
    detail: str | None = None
    split: str | None = None
    label: str | None = None
    format: str | None = None
    height: int | None = None  # of the upright original
    width: int | None = None
    lossy: bool = False
    non_srgb: bool = False
    repairs: tuple[str, ...] = ()
    fingerprint: int | None = None  # of the size and both ends; only files that share it can be identical
    sha256: str | None = None
    bucket: int | None = None
    stored_height: int | None = None
    stored_width: int | None = None
    shard: str | None = None
    offset: int | None = None
    length: int | None = None
    sums: tuple[int, ...] = ()  # of the stored pixels for each channel, then of their squares
    levels: tuple[float, ...] = ()  # if deeper than 8 bits: its least and greatest value, and their share of 0 to 255
    # Not kept in the table:
    change: str | None = None  # "added" or "changed" since the previous version

    @property
    def stamp(self) -> Stamp:
        return Stamp(self.bytes, self.mtime_ns, self.etag)

    @property
    def is_image(self) -> bool:
        return self.status in (PENDING, WRITTEN)

    @property
    def size(self) -> tuple[int, int]:
        return self.height or 0, self.width or 0

    @property
    def stored_size(self) -> tuple[int, int]:
        return self.stored_height or 0, self.stored_width or 0

    def left_out(self, status: str, reason: str, detail: str | None = None) -> "Row":
        return self._replace(status=status, reason=reason, detail=detail, sums=(), **_UNPLACED)

    def deferred(self) -> "Row":
        """No listing has this time, so the next build sees a changed file."""
        return self.left_out(IGNORED, "changed_during_run")._replace(mtime_ns=-1, sha256=None, fingerprint=None)


_UNPLACED: dict[str, Any] = dict.fromkeys(("bucket", "stored_height", "stored_width", "shard", "offset", "length"))


def stable_hash(text: str) -> int:
    """63 bits that are the same in every process and release."""
    return int.from_bytes(hashlib.blake2b(text.encode(errors="surrogateescape"), digest_size=8).digest()) >> 1


def listing_hash(row: Row) -> int:
    """Summed over a listing, in any order, it tells whether anything has changed."""
    return stable_hash(f"{row.path}\0{row.bytes}\0{row.mtime_ns}\0{row.etag}")


def listing_digest(total: int) -> str:
    return f"{total % 2**64:016x}"
