"""What a build must know of an image's pixels before it can choose how to store any."""

import contextlib
import io

import numpy as np
from PIL import Image

from beam_pipeline.format.decisions import FULL_WHITE
from beam_pipeline.format.samples import Header, PixelFacts
from beam_pipeline.imaging.decoding import bands, depth, formats, headers
from beam_pipeline.imaging.decoding.depth import Values
from beam_pipeline.imaging.decoding.netpbm import read_netpbm

_HOT_SHARE, _FEW_HOT = 1e-4, 8  # of an image's pixels
_SATURATED = 1e-3  # of a picture's pixels have a channel at its top
_SPOT = 3  # the side of a square of bright pixels that is something in the picture


def pixel_facts(data: bytes, header: Header) -> PixelFacts:
    """A file that cannot be decoded has none. The shard writer rejects it."""
    with contextlib.suppress(formats.BadImage), formats.rejecting_bad_bytes():
        formats.allow_pixels(header.height * header.width)
        if header.format == "netpbm" and (layout := read_netpbm(io.BytesIO(data))):
            samples = layout.samples(data)[..., : 3 if layout.channels > 2 else 1]
            return PixelFacts(used_bits(samples) if layout.white == FULL_WHITE else 0)
        image = formats.open_image(header.format, io.BytesIO(data))
        if has_alpha := bands.has_fourth_band(header.format, image) and image.mode == "RGBA":
            bands.expose(image, as_data=True)
        bits = headers.bit_depth(header.format, image)
        values = depth.whole_numbers(header.format, data, image, bits) if bits >= 16 else None
        opaque = _opaque_share(image) if has_alpha else None
        return PixelFacts(0 if values is None else used_bits(values), opaque)
    return PixelFacts(0)


def used_bits(values: Values) -> int:
    """The fewest, from 8 on, that hold all of [height, width, channels] but its hot pixels."""
    pixels = values.shape[0] * values.shape[1]
    most_hot = max(min(_FEW_HOT, pixels // 100), _HOT_SHARE * pixels)
    for bits in range(int(values.max()).bit_length(), 8, -1):
        needs_them = (values >= 2 ** (bits - 1)).any(2)
        if np.count_nonzero(needs_them) > most_hot or _has_spot(needs_them):
            return bits
    return 8


def _has_spot(marked: Values) -> bool:
    for _ in range(_SPOT - 1):
        marked = marked[1:, 1:] & marked[1:, :-1] & marked[:-1, 1:] & marked[:-1, :-1]
    return bool(marked.any())


def _opaque_share(image: Image.Image) -> float | None:
    """Pixels at 0 say nothing: they surround a cut-out, and also the footprint of an aerial photo."""
    counts = image.getchannel("A").histogram()
    if counts[255] == sum(counts):
        return None
    if bands.claims_premultiplied(image):
        pixels = np.asarray(image).astype(np.int16)
        gaps = (pixels[..., 3] - pixels[..., :3].max(2))[pixels[..., 3] > 0]
        if gaps.size and gaps.min() >= 0 and np.mean(gaps <= 1) > _SATURATED:
            return 1.0  # the colours reach the band and never pass it, so they were multiplied by it
    return counts[255] / max(sum(counts[1:]), 1)
