"""The second check: whether two hashes are of one picture.

The two are laid on each other, and must agree in every part, so that a shared layout cannot outweigh a different
content. A picture in several colours may also be turned or cropped, and a photo may have a watermark. Anything else,
such as a scan, a drawing or a page, has near relatives that are other pictures.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from beam_pipeline.imaging.looks import aligning, spectrum
from beam_pipeline.imaging.looks.differences import Flags, differences
from beam_pipeline.imaging.looks.hashes import CHROMA_SIDE, Pictures
from beam_pipeline.imaging.looks.spectrum import SIDE

_ROW, _COLUMN = np.indices((SIDE, SIDE))
_MARGINS = np.array([_ROW < 8, _ROW >= SIDE - 8, _COLUMN < 4, _COLUMN >= SIDE - 4])  # a watermark lies within one
_WATERMARK = 0.1  # the most of a photo that it covers
_SAME_HUES, _SIMILAR_HUES = 0.24, 0.6  # the share by which the chroma may differ: in any picture, and in a photo
_HUE_NOISE = 1.2  # levels
_GREY, _COLOURFUL = 0.55, 1.0  # levels of chroma in all, and levels that no mix of two colours explains
_BLEEDING = 0.015  # as a share of the contrast, how many of those come from a JPEG's blurred chroma
_MUCH_COLOUR = 0.25  # the share of a photo that is not in its commonest colour; a letterhead has less
_MAY_BE_CROPPED = 0.75  # the correlation that is worth a closer fit
_MOVED = 0.1 / SIDE  # of a side


def are_twins(first: Pictures, second: Pictures, may_be_stamped: bool) -> Flags:
    """Compares them row by row. With `may_be_stamped`, a photo may have a watermark near its edge."""
    is_colourful = _is_colourful(first) | _is_colourful(second)
    is_photo = is_colourful & (np.maximum(first.coloured, second.coloured) > _MUCH_COLOUR)
    ways = aligning.best_ways(first.luma, second.luma, is_colourful | first.is_turned | second.is_turned)
    turned = _oriented(first, ways)
    found = _agree(turned, second, is_photo, np.zeros_like(is_photo), may_be_stamped)
    found &= is_colourful | _have_one_shape(turned.size, second.size)
    if len(rest := np.flatnonzero(is_colourful & ~found)):
        found[rest] = _agree_once_cropped(first.at(rest), second.at(rest), is_photo[rest])
    return found


def is_grey(pictures: Pictures) -> Flags:
    return np.asarray(_power(pictures.chroma) < _GREY**2)


def _agree_once_cropped(first: Pictures, second: Pictures, is_photo: Flags) -> Flags:
    found = np.zeros_like(is_photo)
    fits = aligning.best_zooms(first.luma, second.luma), aligning.best_zooms(second.luma, first.luma)
    for whole, part, fit, other in zip((first, second), (second, first), fits, fits[::-1], strict=True):
        if len(rows := np.flatnonzero((fit.score >= np.maximum(other.score, _MAY_BE_CROPPED)) & ~found)):
            turned, cut = _oriented(whole.at(rows), fit.way[rows]), part.at(rows)
            windows = aligning.best_windows(turned.luma, cut.luma, fit.zoom[rows])
            has_moved = np.abs(windows - spectrum.central(1)).max((1, 2)) > _MOVED
            shown = turned._replace(luma=spectrum.windowed(turned.luma, windows))
            found[rows] = _agree(shown, cut, is_photo[rows], has_moved, may_be_stamped=False)
    return found


def _oriented(pictures: Pictures, ways: NDArray[Any]) -> Pictures:
    luma, chroma = spectrum.oriented(pictures.luma, ways), spectrum.oriented(pictures.chroma, ways[:, None])
    size = np.where((ways >= 4)[:, None], pictures.size[:, ::-1], pictures.size)
    return pictures._replace(luma=luma, chroma=chroma, size=size)


def _agree(first: Pictures, second: Pictures, is_photo: Flags, has_moved: Flags, may_be_stamped: bool) -> Flags:
    cells, may_be_copies, certainty = differences(first, second, is_photo, has_moved)
    is_in_a_margin = np.any([(margin | ~cells).all((1, 2)) for margin in _MARGINS], 0)
    is_alike = cells.mean((1, 2)) <= np.where(may_be_stamped & is_photo & is_in_a_margin, _WATERMARK, 0)
    return np.asarray(may_be_copies & is_alike & _have_same_hues(first, second, is_photo, certainty))


def _have_same_hues(first: Pictures, second: Pictures, is_photo: Flags, certainty: NDArray[Any]) -> Flags:
    """A grey picture fits any."""
    both = (_power(first.chroma) + _power(second.chroma)) / 2
    most = np.where(is_photo, _SIMILAR_HUES, _SAME_HUES) ** 2 * both + certainty * _HUE_NOISE**2
    return np.asarray(is_grey(first) | is_grey(second) | (_power(first.chroma - second.chroma) <= most))


def _power(chroma: NDArray[Any]) -> NDArray[Any]:
    """The mean square of its levels."""
    return np.asarray((chroma**2).sum((1, 2, 3)) / SIDE**2)


def _have_one_shape(first: NDArray[Any], second: NDArray[Any]) -> Flags:
    """Up to a pixel, unless one of the sizes may have been squashed to a square."""
    aspects = np.log(first[:, 0] / first[:, 1]), np.log(second[:, 0] / second[:, 1])
    slack = 0.01 + 1 / np.minimum(first, second).min(1)
    return np.asarray((np.abs(aspects[0] - aspects[1]) <= slack) | (aspects[0] * aspects[1] == 0))


def _is_colourful(pictures: Pictures) -> Flags:
    """The colours of a tinted scan, or of a shape on a plain ground, lie on one line."""
    channels = np.concatenate([pictures.luma[:, None, :CHROMA_SIDE, :CHROMA_SIDE], pictures.chroma], 1)
    waves = channels.reshape(len(channels), 3, -1)[..., 1:].astype(np.float64)
    _, across, along = np.sqrt(np.linalg.eigvalsh(waves @ waves.swapaxes(1, 2)).clip(0)).T / SIDE
    return np.asarray(across > _COLOURFUL + _BLEEDING * along)
