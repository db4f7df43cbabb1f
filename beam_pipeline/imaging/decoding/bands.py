"""The fourth band of an RGB TIFF. It is transparency or data, such as near infrared, whatever the header says."""

from typing import Any

from PIL import ExifTags

_RGB = 2  # the photometric interpretation
_ASSOCIATED = 1  # the kind of extra sample


def has_fourth_band(name: str, image: Any) -> bool:
    if name != "tiff" or image.tag_v2.get(ExifTags.Base.PhotometricInterpretation) != _RGB:
        return False
    return bool(image.tag_v2.get(ExifTags.Base.SamplesPerPixel, 0) > 3)


def claims_premultiplied(image: Any) -> bool:
    return tuple(image.tag_v2.get(ExifTags.Base.ExtraSamples, ()))[:1] == (_ASSOCIATED,)


def expose(image: Any, as_data: bool) -> None:
    """Before loading, makes the fourth band the image's A. Pillow would skip one that the header calls unspecified.

    Colours beside data were never multiplied by it, so `as_data` keeps Pillow from dividing them.
    """
    for position, tile in enumerate(image.tile):
        raw_mode = tile.args[0]
        if raw_mode.partition(";")[0] == "RGBX":
            image._mode, raw_mode = "RGBA", raw_mode.replace("X", "A")  # Pillow's own way for a plugin to set it
        image.tile[position] = tile._replace(args=(raw_mode.replace("a", "A") if as_data else raw_mode, *tile.args[1:]))
