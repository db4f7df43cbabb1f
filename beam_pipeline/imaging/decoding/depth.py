"""Bringing images of more than 8 bits a channel down to 8."""

import io
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image

from beam_pipeline.format.decisions import FULL_WHITE
from beam_pipeline.imaging.decoding import bands, formats
from beam_pipeline.imaging.decoding.formats import BadImage

Values = NDArray[Any]
Range = tuple[float, float]
_LOW_BYTE = {"B": "L", "L": "B", "N": "B" if sys.byteorder == "little" else "L"}  # the opposite byte order
_NATIVE = {"I;16BS": "I;16NS", "I;32BS": "I;32NS", "F;32BF": "F;32NF"}


class Reduced(NamedTuple):
    image: Image.Image
    levels: tuple[float, ...] = ()  # of a deep image: its least and greatest value, and the share of 0 to 255 they span


def from_samples(samples: Values, own_white: int, value_range: Range | None, white: int) -> Reduced:
    """`samples` is [height, width, channels]: grey or RGB, then perhaps alpha. The rest is as for `from_pillow`."""
    colours = samples[..., : 3 if samples.shape[2] > 2 else 1]
    unstated = 0, white if own_white == FULL_WHITE else own_white
    image, levels = _scaled(colours, (value_range if own_white > 255 else None) or unstated)
    if samples.shape[2] in (2, 4):
        image.putalpha(_scaled(samples[..., -1:], (0, own_white)).image)
    return Reduced(image, levels if own_white > 255 else ())


def from_pillow(name: str, data: bytes, image: Any, bits: int, value_range: Range | None, white: int) -> Reduced:
    """`image` is deep, and opened from `data` but not loaded. The result has no colour that stands for transparent.

    Without a `value_range`, `white` becomes 255 in an image of 16 bits or more. One of fewer has a white of its own.
    """
    is_exposed = _is_exposed(name, image)
    _mend_tiles(image)
    image.load()
    chosen = (0, white) if bits >= 16 and white != FULL_WHITE and image.mode != "F" else None
    if image.mode.startswith(("I", "F")):
        values = np.asarray(image)[..., None]
        own_white = 1 if image.mode == "F" else 2 ** min(bits, 16) - 1
        if not (value_range or (values.min() >= 0 and (chosen or values.max() <= own_white))):
            span = f"from {np.nanmin(values):g} to {np.nanmax(values):g}" + " and NaN" * bool(np.isnan(values).any())
            raise BadImage("unsupported_format", f"Values {span} have no agreed brightness; give --value-range")
        result, levels = _scaled(values, value_range or chosen or (0, own_white))
        if name == "tiff" and image.tag_v2.get(ExifTags.Base.PhotometricInterpretation) == 0:  # 0 is white
            result = result.point(lambda level: 255 - level)
        if "transparency" in image.info:
            result.putalpha(Image.fromarray(values[..., 0] != image.info["transparency"]).convert("L"))
    elif (value_range := value_range or chosen) and image.mode != "CMYK":
        values = _all_bits(name, data, image, bits, is_exposed, top_will_do=value_range == (0, FULL_WHITE))
        result, levels = _scaled(values, value_range)
        if "transparency" in image.info:
            result.putalpha(Image.fromarray((values != image.info["transparency"]).any(2)).convert("L"))
        elif image.mode == "RGBA":
            result.putalpha(image.getchannel("A"))
    else:  # Pillow has kept the top 8 bits
        lows, highs = zip(*image.convert("RGB").getextrema(), strict=True)
        step = 2 ** (bits - 8)
        result, levels = image, (min(lows) * step, (max(highs) + 1) * step - 1, (max(highs) - min(lows)) / 255)
        if key := image.info.get("transparency"):
            result.putalpha(Image.fromarray((_all_bits(name, data, image, bits) != key).any(2)).convert("L"))
    result.info["icc_profile"] = image.info.get("icc_profile")
    return Reduced(result, tuple(map(float, levels)))


def whole_numbers(name: str, data: bytes, image: Any, bits: int) -> Values | None:
    """The brightness of an image of 16 bits or more that is not loaded. None if it does not count up from 0."""
    is_exposed = _is_exposed(name, image)
    _mend_tiles(image)
    if image.mode in ("F", "CMYK"):
        return None
    if image.mode.startswith("I"):
        values = np.asarray(image)[..., None]
        return values if values.min() >= 0 else None
    return _all_bits(name, data, image, bits, is_exposed, top_will_do=True)


def _scaled(values: Values, value_range: Range) -> Reduced:
    """Pillow's own conversion of deep grey clips it to white. NaN becomes black."""
    low, high = value_range
    scaled = np.subtract(values, low, dtype=np.float32)
    scaled *= np.float32(255 / (high - low))
    np.fmin(np.fmax(scaled, 0, out=scaled), 255, out=scaled)
    known = values[np.isfinite(values)] if values.dtype.kind == "f" else values
    levels = (float(known.min()), float(known.max()), float(np.ptp(scaled)) / 255) if known.size else ()
    pixels = np.rint(scaled, out=scaled).astype(np.uint8)
    return Reduced(Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels), levels)


def _all_bits(
    name: str, data: bytes, image: Any, bits: int, is_exposed: bool = False, top_will_do: bool = False
) -> Values:
    """The RGB values, of which `image` has the top 8 bits. Decoding in the wrong byte order gives the low 8."""
    top = np.asarray(image.convert("RGB"), np.uint16)
    if name == "heic":
        return top * np.float32((2**bits - 1) / 255)
    again: Any = formats.open_image(name, io.BytesIO(data))
    if is_exposed:
        bands.expose(again, as_data=True)
    _mend_tiles(again)
    raw_mode = _raw_mode(again.tile[0])
    if raw_mode == "LA;16B":
        _change_raw_modes(again, lambda _: "RGBA")
        return np.asarray(top << 8 | np.asarray(again)[..., 1:2])
    if raw_mode.startswith("RGBa") or (_has_planes(again) and again.use_load_libtiff):
        if top_will_do:
            return top * np.uint16(257)
        raise BadImage(
            "unsupported_format",
            "Of a TIFF with compressed planes or premultiplied alpha, only the top 8 bits are read. Save it with "
            "interleaved bands, or give --value-range 0:65535 to do without the others",
        )
    _change_raw_modes(again, lambda mode: mode[:-1] + _LOW_BYTE[mode[-1]])
    return np.asarray(top << 8 | np.asarray(again)[..., :3])


def _mend_tiles(image: Any) -> None:
    """Pillow takes a TIFF's 16-bit planes for 8-bit ones, and swaps bytes that libtiff has swapped already."""
    if getattr(image, "use_load_libtiff", False):
        _change_raw_modes(image, lambda mode: _NATIVE.get(mode, mode))
    elif _has_planes(image):
        _change_raw_modes(image, lambda band: band + (";16B" if image.tag_v2.prefix == b"MM" else ";16L"))


def _is_exposed(name: str, image: Any) -> bool:
    """Whether a fourth band will be read as it lies in the file, as after `bands.expose`."""
    return name == "tiff" and _raw_mode(image.tile[0]).startswith("RGBA")


def _has_planes(image: Any) -> bool:
    planar = image.format == "TIFF" and image.tag_v2.get(ExifTags.Base.PlanarConfiguration) == 2
    return planar and len(image.getbands()) > 1


def _raw_mode(tile: Any) -> str:
    """Pillow's name for the layout of a tile's bytes, such as RGB;16B."""
    return str(tile.args if isinstance(tile.args, str) else tile.args[0])


def _change_raw_modes(image: Any, change: Callable[[str], str]) -> None:
    for position, tile in enumerate(image.tile):
        mode = change(_raw_mode(tile))
        image.tile[position] = tile._replace(args=mode if isinstance(tile.args, str) else (mode, *tile.args[1:]))
