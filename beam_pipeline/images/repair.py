"""Turning any supported file into bytes that the TensorFlow pixel path reads correctly."""

import io
from typing import NamedTuple

import numpy as np
from PIL import Image

from beam_pipeline.images import envelope, formats, headers
from beam_pipeline.images.bitfields import read_bitfields
from beam_pipeline.images.formats import BadImage
from beam_pipeline.images.profiles import to_srgb
from beam_pipeline.settings import Settings

_HUGE_SIDE = 2048
_END_OF_JPEG = b"\xff\xd9"


class Repaired(NamedTuple):
    data: bytes
    repairs: tuple[str, ...]


def needs_no_repair(format_name: str | None, repairs: tuple[str, ...]) -> bool:
    return format_name in ("jpeg", "png") and not repairs


def is_unterminated(data: bytes) -> bool:
    """A JPEG with no end marker. If zeros follow where it was cut, decoders make up its last rows without a word."""
    if not data.startswith(b"\xff") or _END_OF_JPEG in data[-64:]:
        return False
    stream = io.BytesIO(data)
    with formats.rejecting_bad_bytes():
        formats.open_image("jpeg", stream)  # stops at the pixels, past any thumbnail's marker
    return data.rfind(_END_OF_JPEG) < stream.tell()


def repair(data: bytes, settings: Settings, lenient: bool = False) -> Repaired:
    """Raises BadImage. `lenient` is for a file that TensorFlow has refused: Pillow then decodes it."""
    header = headers.read_header(io.BytesIO(data), settings)
    repairs, unterminated = header.repairs, is_unterminated(data)
    lenient = lenient or unterminated
    # TensorFlow's JPEG decoder reads the first frame of an MPO, and its scaled decoding is much faster.
    left = set(repairs) - ({"orientation", "first_frame"} if header.format == "jpeg" else {"orientation"})
    if not lenient and needs_no_repair(header.format, tuple(left)):
        return Repaired(envelope.oriented(data, header.orientation), repairs)

    if Image.MAX_IMAGE_PIXELS and header.height * header.width > Image.MAX_IMAGE_PIXELS:
        Image.MAX_IMAGE_PIXELS = header.height * header.width  # a global limit, below --max-megapixels
    with formats.rejecting_bad_bytes():
        image, found = (_decode_unterminated_jpeg(data), ()) if unterminated else _decode(header.format, data)
        image, was_transparent = _to_rgb(image, convert_profile="color_profile" in repairs)
    if image.size != ((header.height, header.width) if header.orientation > 4 else (header.width, header.height)):
        raise BadImage("corrupt", "The pixels and the header differ in size")
    if lenient:
        found += ("lenient_decode",)
    repairs = tuple(dict.fromkeys(name for name in repairs + found if name != "transparency" or was_transparent))
    # The way into the graph makes several copies. A huge image is first averaged down, but never below a bucket's side.
    size, longest = (image.height, image.width), max(map(max, settings.shapes or [(settings.resolution,)]))
    if (factor := min(size) // (4 * longest)) > 1 and min(size) >= _HUGE_SIDE:
        image = image.reduce(factor)
    pixels = envelope.raw_rgb(size, image.height, image.width, image.tobytes())
    return Repaired(envelope.oriented(pixels, header.orientation), repairs)


def _decode(name: str, data: bytes) -> tuple[Image.Image, tuple[str, ...]]:
    """The first frame at 8 bits a channel, and the repairs that only decoding reveals."""
    if name == "bmp" and (fields := read_bitfields(io.BytesIO(data))):
        return fields.decode(data), ()
    image = formats.open_image(name, io.BytesIO(data))
    found = ("first_frame",) if name == "gif" and getattr(image, "is_animated", False) else ()
    bits = headers.bit_depth(name, image)
    image.load()
    if name == "png" and image.mode in ("L", "RGB") and "transparency" in image.info:
        # Pillow scales these pixels to 8 bits, but not the colour that is to be transparent.
        key = image.info["transparency"]
        if bits == 16:
            image.info["transparency"] = tuple(level >> 8 for level in key)
        elif image.mode == "L" and key < 2**bits:
            image.info["transparency"] = key * 255 // (2**bits - 1)
    if image.mode.startswith(("I", "F")):
        image = _to_8_bits(image, bits)
    return image, found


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


def _to_8_bits(image: Image.Image, bits: int) -> Image.Image:
    """Pillow's own conversion of deep grey clips it to white."""
    levels = np.asarray(image)
    top = 1 if image.mode == "F" else 2 ** min(bits, 16) - 1
    if not (levels.min() >= 0 and levels.max() <= top):
        raise BadImage("unsupported_format", f"Values from {levels.min()} to {levels.max()} have no agreed brightness")
    scaled = levels * np.float32(255 / top)
    grey = Image.fromarray(np.rint(scaled, out=scaled).astype(np.uint8))
    if "transparency" in image.info:
        grey.putalpha(Image.fromarray(levels != image.info["transparency"]).convert("L"))
    grey.info["icc_profile"] = image.info.get("icc_profile")
    return grey


def _to_rgb(image: Image.Image, convert_profile: bool) -> tuple[Image.Image, bool]:
    transform = to_srgb(image.info["icc_profile"]) if convert_profile else None
    alpha = None
    if image.has_transparency_data:
        image = image if image.mode == "RGBA" else image.convert("RGBA")
        alpha = image.getchannel("A")
    if transform and (transform.input_mode == "CMYK") == (image.mode == "CMYK"):
        image = transform.apply(image.convert(transform.input_mode))
    elif image.mode != "RGB":
        image = image.convert("RGB")
    if alpha is None or alpha.getextrema() == (255, 255):
        return image, False
    image.paste((255, 255, 255), mask=alpha.point(lambda level: 255 - level))
    return image, True
