"""Turning any supported file into bytes that the TensorFlow pixel path reads correctly."""

import io
from typing import NamedTuple

import numpy as np
from PIL import Image

from beam_pipeline.format.decisions import FULL_WHITE, UNDECIDED, Decisions
from beam_pipeline.format.samples import Header
from beam_pipeline.imaging import envelope
from beam_pipeline.imaging.decoding import bands, depth, formats, headers, png_metadata
from beam_pipeline.imaging.decoding.bitfields import read_bitfields
from beam_pipeline.imaging.decoding.formats import BadImage
from beam_pipeline.imaging.decoding.netpbm import read_netpbm
from beam_pipeline.imaging.decoding.profiles import to_srgb
from beam_pipeline.imaging.geometry import coarsening, pillow_repairs
from beam_pipeline.options.settings import Settings

_END_OF_JPEG = b"\xff\xd9"


class Repaired(NamedTuple):
    data: bytes
    repairs: tuple[str, ...]
    levels: tuple[float, ...] = ()  # as in depth.Reduced
    orientation: int = 1  # which `data` starts with, unless it is 1


def needs_no_repair(format_name: str | None, repairs: tuple[str, ...]) -> bool:
    return format_name in ("jpeg", "png") and not repairs


def has_hidden_fault(data: bytes) -> bool:
    """Whether a JPEG or PNG needs a repair that its header did not show."""
    return _is_unterminated(data) or _has_large_metadata(data)


def _has_large_metadata(data: bytes) -> bool:
    return data.startswith(b"\x89") and png_metadata.is_large(io.BytesIO(data))


def _is_unterminated(data: bytes) -> bool:
    """A JPEG with no end marker. If zeros follow where it was cut, decoders make up its last rows without a word."""
    if not data.startswith(b"\xff") or _END_OF_JPEG in data[-64:]:
        return False
    stream = io.BytesIO(data)
    with formats.rejecting_bad_bytes():
        formats.open_image("jpeg", stream)  # stops at the pixels, past any thumbnail's marker
    return data.rfind(_END_OF_JPEG) < stream.tell()


def repair_if_needed(data: bytes, header: Header, settings: Settings, decided: Decisions) -> Repaired:
    """Spares an ordinary file a second reading of its header. Raises BadImage."""
    is_plain = needs_no_repair(header.format, header.repairs) and not has_hidden_fault(data)
    return Repaired(data, ()) if is_plain else repair(data, settings, decided)


def repair(data: bytes, settings: Settings, decided: Decisions = UNDECIDED, lenient: bool = False) -> Repaired:
    """Raises BadImage. `lenient` is for a file that TensorFlow has refused: Pillow then decodes it."""
    header = headers.read_header(io.BytesIO(data), settings)
    repairs, unterminated = header.repairs + ("large_metadata",) * _has_large_metadata(data), _is_unterminated(data)
    lenient = lenient or unterminated
    left = pillow_repairs(header.format, repairs)
    if not lenient and needs_no_repair(header.format, tuple(left)):
        return Repaired(envelope.oriented(data, header.orientation), repairs, (), header.orientation)

    levels: tuple[float, ...]
    found: tuple[str, ...]
    with formats.rejecting_bad_bytes():
        formats.allow_pixels(header.height * header.width)
        if unterminated:
            image, levels, found = _decode_unterminated_jpeg(data), (), ()
        else:
            (image, levels), found = _decode(header.format, data, settings, decided)
        has_band = image.has_transparency_data
        drops = has_band and (settings.alpha == "drop" or "dropped_band" in found)
        image, was_transparent = _to_rgb(image, convert_profile="color_profile" in repairs, drops_alpha=drops)
    if image.size != ((header.height, header.width) if header.orientation > 4 else (header.width, header.height)):
        raise BadImage("corrupt", "The pixels and the header differ in size")
    if lenient:
        found += ("lenient_decode",)
    if has_band:  # the header could not tell what would become of it
        repairs, found = (tuple(name for name in it if name != "dropped_band") for it in (repairs, found))
        found += ("dropped_band",) if drops else ("transparency",)
    repairs = tuple(dict.fromkeys(name for name in repairs + found if name != "transparency" or was_transparent))
    # The way into the graph makes several copies, so a huge image is first averaged down.
    # Not a PNG whose pixels needed no change: the exported graph takes that as it is, and both must agree.
    is_unchanged = header.format == "png" and not lenient and left <= {"large_metadata", "first_frame"}
    size = image.height, image.width
    if not is_unchanged and (factor := int(coarsening(np, min(size), settings))) > 1:
        image = image.reduce(factor)
    pixels = envelope.raw_rgb(size, image.height, image.width, image.tobytes())
    return Repaired(envelope.oriented(pixels, header.orientation), repairs, levels, header.orientation)


def _decode(name: str, data: bytes, settings: Settings, decided: Decisions) -> tuple[depth.Reduced, tuple[str, ...]]:
    """The first frame at 8 bits a channel, and the repairs that only decoding reveals."""
    white = decided.white or FULL_WHITE
    if name == "bmp" and (fields := read_bitfields(io.BytesIO(data))):
        return depth.Reduced(fields.decode(data)), ()
    if name == "netpbm" and (layout := read_netpbm(io.BytesIO(data))):
        return depth.from_samples(layout.samples(data), layout.white, settings.value_range, white), ()
    image = formats.open_image(name, io.BytesIO(data))
    found: tuple[str, ...] = ("first_frame",) if name == "gif" and getattr(image, "is_animated", False) else ()
    if bands.has_fourth_band(name, image):
        # One that the header does not call alpha is data, however often it is at the top of its range.
        is_data = (settings.alpha or (decided.alpha if image.mode == "RGBA" else "drop")) == "drop"
        bands.expose(image, is_data)
        found += ("dropped_band",) * is_data
    if (bits := headers.bit_depth(name, image)) > 8:
        return depth.from_pillow(name, data, image, bits, settings.value_range, white), found
    image.load()
    if name == "png" and image.mode == "L" and (key := image.info.get("transparency", 256)) < 2**bits:
        # Pillow scales the pixels to 8 bits, but not the colour that is to be transparent.
        image.info["transparency"] = key * 255 // (2**bits - 1)
    return depth.Reduced(image), found


def _decode_unterminated_jpeg(data: bytes) -> Image.Image:
    """Only the end marker is missing if the pixels do not depend on what is put after the last byte."""
    if data.endswith(bytes(16)):  # a download that reserved its space and then stopped
        data = data.rstrip(b"\0")
    first, second = (
        formats.open_image("jpeg", io.BytesIO(data + filler * 64 + _END_OF_JPEG)) for filler in (b"\x12", b"\xed")
    )
    if first.info.get("progressive") or first.tobytes() != second.tobytes():
        raise BadImage("truncated", "The JPEG data stops before the last row")
    return first


def _to_rgb(image: Image.Image, convert_profile: bool, drops_alpha: bool) -> tuple[Image.Image, bool]:
    transform = to_srgb(image.info["icc_profile"]) if convert_profile else None
    alpha = None
    if image.has_transparency_data:
        image = image if image.mode == "RGBA" else image.convert("RGBA")
        alpha = None if drops_alpha else image.getchannel("A")
    if transform and (transform.input_mode == "CMYK") == (image.mode == "CMYK"):
        image = transform.apply(image.convert(transform.input_mode))
    elif image.mode != "RGB":
        image = image.convert("RGB")
    if alpha is None or alpha.getextrema() == (255, 255):
        return image, False
    image.paste((255, 255, 255), mask=alpha.point(lambda level: 255 - level))
    return image, True
