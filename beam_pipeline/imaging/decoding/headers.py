"""What a file is, from its first bytes."""

import contextlib
import io
from typing import BinaryIO

from PIL import ExifTags, Image

from beam_pipeline.filesystems.folder import Folder, Missing
from beam_pipeline.format.reasons import IGNORED, REJECTED
from beam_pipeline.format.samples import IMAGE_SUFFIXES, Header, Sample, Source, suffix
from beam_pipeline.imaging.decoding import bands, formats
from beam_pipeline.imaging.decoding.bitfields import read_bitfields
from beam_pipeline.imaging.decoding.formats import BadImage
from beam_pipeline.imaging.decoding.netpbm import read_netpbm
from beam_pipeline.imaging.decoding.profiles import to_srgb
from beam_pipeline.options.settings import Settings
from beam_pipeline.sources import signatures

HEAD_BYTES = 16 << 10
# Most camera raw files are TIFF by content, and their first page is a thumbnail.
_RAW_SUFFIXES = frozenset(".dng .cr2 .cr3 .nef .nrw .arw .sr2 .orf .rw2 .raf .pef .srw .3fr .iiq .erf".split())
_UNREAD_SUFFIXES = _RAW_SUFFIXES | set(".svg .psd .jp2 .j2k .jxl .tga .pcx .exr .hdr .dcm .eps .ico .qoi .dds".split())
_UNKNOWN_BANDS = "unknown pixel mode", "string index out of range"  # what Pillow says of those
_THUMBNAIL_SUFFIX = ".thm"  # a JPEG that cameras put beside a video


def probe(root: Folder, sample: Sample, settings: Settings) -> Sample:
    """Gives a listed file its header, or leaves it out."""
    try:
        header = _header_of(root, sample.source, settings)
    except BadImage as bad:
        return sample.leave_out(REJECTED, bad.reason, bad.detail)
    except Missing as cause:
        return sample.unread(cause)
    return sample._replace(header=header) if header else sample.leave_out(IGNORED, "sidecar")


def _header_of(root: Folder, source: Source, settings: Settings) -> Header | None:
    """None for a file that is not an image, and is not named like one."""
    ending = suffix(source.path)
    if ending in _RAW_SUFFIXES:
        raise BadImage("unsupported_format", "Camera raw")
    stream = root.open(source.path, source.bytes, HEAD_BYTES, source.stamp)
    head = stream.read(signatures.SIGNATURE_BYTES)
    name = signatures.sniff(head)
    if name == "netpbm" and ending and ending not in IMAGE_SUFFIXES:
        name = None  # a line of notes or a table can start with "P1 2"
    if name is None and ending in _UNREAD_SUFFIXES:
        raise BadImage("unsupported_format", ending)
    if ending == _THUMBNAIL_SUFFIX or (name is None and ending not in IMAGE_SUFFIXES):
        return None
    if source.bytes > settings.max_file_mb * 1e6:
        raise BadImage("file_too_large", f"{source.bytes:,} bytes")
    return read_header(stream, settings)


def read_header(stream: BinaryIO, settings: Settings) -> Header:
    stream.seek(0)
    head = stream.read(signatures.SIGNATURE_BYTES)
    name = signatures.sniff(head)
    if not head:
        raise BadImage("empty")
    if name is None:
        raise BadImage("not_an_image", f"Starts with {head[:16]!r}")
    try:
        with formats.rejecting_bad_bytes():
            if name == "bmp" and (fields := read_bitfields(stream)):
                header = Header(name, fields.height, fields.width, repairs=("transparency",)[: len(fields.masks) - 3])
            elif name == "netpbm" and (layout := read_netpbm(stream)):
                repairs = ("bit_depth",) * (layout.white > 255) + ("transparency",) * (layout.channels in (2, 4))
                header = Header(name, layout.height, layout.width, repairs=repairs)
            else:
                header = _describe(name, formats.open_image(name, stream, header_only=True), stream, settings)
    except BadImage as bad:
        if name == "tiff" and bad.detail in _UNKNOWN_BANDS:
            raise BadImage(
                "unsupported_format", "A TIFF whose bands are not grey, RGB or CMYK as Pillow reads them"
            ) from bad
        if bad.reason == "corrupt" and _ends_early(name, head, stream):
            raise BadImage("truncated", bad.detail) from bad
        raise
    if header.height < 1 or header.width < 1:
        raise BadImage("corrupt", "The header gives no size")
    if header.height * header.width > settings.max_megapixels * 1e6:
        raise BadImage("too_many_pixels", f"{header.height} x {header.width}")
    return header


def _ends_early(name: str, head: bytes, stream: BinaryIO) -> bool:
    stopped, size = stream.tell(), stream.seek(0, io.SEEK_END)
    if name == "webp":
        return size < int.from_bytes(head[4:8], "little") + 8
    if name not in ("avif", "heic"):
        return stopped >= size and name != "netpbm"  # whose reader always takes a whole buffer
    end = 0
    while end < size:  # boxes, each starting with its length; 0 and 1 are special
        stream.seek(end)
        if (length := int.from_bytes(stream.read(4))) < 8:
            return False
        end += length
    return end > size


def _describe(name: str, image: Image.Image, stream: BinaryIO, settings: Settings) -> Header:
    orientation = _orientation(image)
    width, height = image.size
    if orientation > 4:
        height, width = width, height
    profile = image.info.get("icc_profile")
    non_srgb = isinstance(profile, bytes) and to_srgb(profile) is not None
    needed = {
        # The TIFF and HEIC decoders turn the image themselves.
        "orientation": orientation > 1 or _turned_by_decoder(name, image),
        "bit_depth": bit_depth(name, image) > 8,
        "transparency": image.has_transparency_data,
        "dropped_band": bands.has_fourth_band(name, image) and not image.has_transparency_data,
        "color_space": image.mode in ("CMYK", "LAB"),
        "color_profile": non_srgb and settings.convert_icc,
        "first_frame": "mp" in image.info or (name != "gif" and getattr(image, "is_animated", False)),
    }
    repairs = tuple(repair for repair, is_needed in needed.items() if is_needed)
    return Header(name, height, width, orientation, _is_lossy(name, image, stream), non_srgb, repairs)


def _orientation(image: Image.Image) -> int:
    """From the EXIF block alone, as browsers have it: editors leave stale copies in XMP."""
    if not (block := image.info.get("exif")):
        return 1
    value = None
    with contextlib.suppress(BadImage), formats.rejecting_bad_bytes():
        exif = Image.Exif()
        exif.load(block)
        value = exif.get(ExifTags.Base.Orientation)
    return value if isinstance(value, int) and 1 <= value <= 8 else 1


def _turned_by_decoder(name: str, image: Image.Image) -> bool:
    if name == "tiff":
        return image.tag_v2.get(ExifTags.Base.Orientation) in range(2, 9)  # type: ignore[attr-defined]
    return image.info.get("original_orientation") in range(2, 9)


def bit_depth(name: str, image: Image.Image) -> int:
    if name == "tiff":
        return int(max(image.tag_v2.get(ExifTags.Base.BitsPerSample, (1,))))  # type: ignore[attr-defined]
    if name == "png":
        raw_mode = image.tile[0].args  # type: ignore[attr-defined]
        return 1 if raw_mode == "1" else int(raw_mode.partition(";")[2].rstrip("B") or 8)
    return int(image.info.get("bit_depth", 8))


def _is_lossy(name: str, image: Image.Image, stream: BinaryIO) -> bool:
    if name == "tiff":
        return "jpeg" in image.info.get("compression", "")
    if name == "webp":
        stream.seek(12)
        while len(chunk := stream.read(8)) == 8 and chunk[:4] not in (b"VP8 ", b"VP8L"):
            size = int.from_bytes(chunk[4:], "little")
            stream.seek(16 if chunk[:4] == b"ANMF" else size + size % 2, io.SEEK_CUR)  # step into a frame
        return chunk[:4] != b"VP8L"
    return name in ("jpeg", "avif", "heic")
