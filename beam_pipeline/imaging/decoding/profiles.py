"""Embedded ICC colour profiles."""

import functools
import io
import itertools

from PIL import Image, ImageChops, ImageCms

_MODES = {"RGB ": "RGB", "CMYK": "CMYK", "GRAY": "L"}
_TOLERANCE = 3  # levels; the many sRGB profiles in circulation differ by this much


@functools.lru_cache(maxsize=64)
def to_srgb(profile: bytes) -> ImageCms.ImageCmsTransform | None:
    """The conversion that a profile calls for: None if it is sRGB in effect, whatever its name, or unusable."""
    try:
        source = ImageCms.ImageCmsProfile(io.BytesIO(profile))
        mode = _MODES[source.profile.xcolor_space]
        transform = ImageCms.buildTransform(source, ImageCms.createProfile("sRGB"), mode, "RGB")
    except (ImageCms.PyCMSError, KeyError, OSError, UnicodeDecodeError):
        return None
    colours = list(itertools.product(range(0, 256, 51), repeat=Image.getmodebands(mode)))
    swatch = Image.frombytes(mode, (len(colours), 1), bytes(itertools.chain(*colours)))
    difference = ImageChops.difference(transform.apply(swatch), swatch.convert("RGB"))
    return transform if max(difference.tobytes()) > _TOLERANCE else None
