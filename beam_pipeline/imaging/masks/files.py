"""From a mask's file to one number for each pixel."""

import io
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from beam_pipeline.format.decisions import BLACK, FULL_WHITE, WHITE, grey
from beam_pipeline.format.samples import Header
from beam_pipeline.imaging.decoding import formats, headers
from beam_pipeline.imaging.decoding.formats import BadImage
from beam_pipeline.imaging.masks.problems import BadMask
from beam_pipeline.options.settings import Settings
from beam_pipeline.sources.annotations.objects import size_mismatch

_COLOUR_NOISE = 16  # levels by which the channels of a lossy grey picture may differ
_FEW_ALPHAS = 4
_TURNS = dict(  # that make each EXIF orientation upright
    enumerate(
        (
            Image.Transpose.FLIP_LEFT_RIGHT,
            Image.Transpose.ROTATE_180,
            Image.Transpose.FLIP_TOP_BOTTOM,
            Image.Transpose.TRANSPOSE,
            Image.Transpose.ROTATE_270,
            Image.Transpose.TRANSVERSE,
            Image.Transpose.ROTATE_90,
        ),
        2,
    )
)


class Mask(NamedTuple):
    form: Literal["grey", "palette", "rgb"]
    keys: NDArray[Any]  # [height, width] of grey levels, indices or colours, upright
    palette: Sequence[int] = ()
    is_lossy: bool = False

    def colour_of(self, key: int) -> int | None:
        if self.form == "palette":
            return self.palette[key] if key < len(self.palette) else BLACK
        return key if self.form == "rgb" else grey(key) if 0 <= key <= 255 else None


def read_mask(data: bytes, image: Header, settings: Settings) -> Mask:
    """Raises BadMask."""
    try:
        header = headers.read_header(io.BytesIO(data), settings)
        if mismatch := size_mismatch((header.height, header.width), image):
            raise BadMask(f"has {mismatch}")
        with formats.rejecting_bad_bytes():
            formats.allow_pixels(header.height * header.width)
            file = formats.open_image(header.format, io.BytesIO(data))
            bits = headers.bit_depth(header.format, file)
            upright = file.transpose(_TURNS[header.orientation]) if header.orientation > 1 else file
            return _as_mask(upright, bits, header.lossy)._replace(is_lossy=header.lossy)
    except BadImage as bad:
        raise BadMask(f"cannot be read ({bad.reason}{f': {bad.detail}' if bad.detail else ''})") from bad


def _as_mask(image: Image.Image, bits: int, is_lossy: bool) -> Mask:
    if image.mode == "P":
        return Mask("palette", np.asarray(image), _palette(image))
    if image.mode == "1":
        return Mask("palette", np.asarray(image.convert("L")) >> 7, [BLACK, WHITE])
    if image.mode == "L" and bits < 8:  # Pillow has spread its values over 0 to 255
        step = 255 // (2**bits - 1)
        return Mask("palette", np.asarray(image) // step, [grey(level) for level in range(0, 256, step)])
    if image.mode == "L":
        return Mask("grey", np.asarray(image))
    if image.mode.startswith(("I", "F")):
        return Mask("grey", _whole_numbers(np.asarray(image)))
    if bits > 8 or image.mode not in ("RGB", "RGBA", "LA", "PA"):
        raise BadMask(f"has {image.mode} pixels of {bits} bits a channel. Save it as an 8-bit or a grey PNG")
    image = image if image.mode == "RGB" else _on_black(image.convert("RGBA"))
    if is_lossy and _is_nearly_grey(np.asarray(image)):
        return Mask("grey", np.asarray(image.convert("L")))
    return Mask("rgb", np.frombuffer(image.tobytes("raw", "BGRX"), "<u4").reshape(image.height, image.width))


def _whole_numbers(values: NDArray[Any]) -> NDArray[Any]:
    if values.dtype.kind == "f" and not (np.abs(values) < 2**31).all():
        raise BadMask("has values that are no numbers of classes, such as NaN")
    if values.dtype.kind == "f" and (values % 1).any():
        raise BadMask(f"has fractions from {values.min():g} to {values.max():g}, and a class is a whole number")
    whole = values.astype(np.int32)
    if values.itemsize == 2:
        whole[whole == FULL_WHITE] = 255
    return whole


def _palette(image: Image.Image) -> list[int]:
    """Its transparency counts as in `_on_black`."""
    image.apply_transparency()
    entries = np.array(image.getpalette("RGBA") or (), np.int64).reshape(-1, 4)
    colours, is_clear = entries[:, :3] @ [1 << 16, 1 << 8, 1], entries[:, 3] == 0
    if is_clear.any() and not is_clear.all():
        colours = np.where(is_clear, BLACK, colours if colours[~is_clear].any() else WHITE)
    return list(colours.tolist())


def _on_black(image: Image.Image) -> Image.Image:
    """What is transparent is background. A mask that is painted in black lies in its alpha alone."""
    alpha, colours = image.getchannel("A"), image.convert("RGB")
    levels = [level for level, count in enumerate(alpha.histogram()) if count]
    if levels == [0] and colours.getcolors(1):
        return Image.new("RGB", image.size)
    if len(levels) == 1 or alpha.tobytes() == image.getchannel("G").tobytes():  # it says nothing of its own
        return colours
    least = levels[-1] / 2 if len(levels) > _FEW_ALPHAS else 1  # a soft edge is cut at half of the paint's opacity
    colours.paste((0, 0, 0), mask=alpha.point(lambda level: 255 * (level < least)))
    return colours if colours.getbbox() else alpha.point(lambda level: 255 * (level >= least)).convert("RGB")


def _is_nearly_grey(pixels: NDArray[np.uint8]) -> bool:
    red, green, blue = (pixels[..., channel].astype(np.int16) for channel in range(3))
    return bool(max(np.abs(red - green).max(), np.abs(blue - green).max()) <= _COLOUR_NOISE)
