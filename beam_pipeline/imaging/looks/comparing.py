"""The second check: whether two hashes are of one picture.

The two are laid on each other, and their detail is compared tile by tile, so that a shared layout cannot outweigh a
different content. A picture in several colours may also be turned or cropped, and a photo may be retouched. Anything
else, such as a scan, a drawing or a page, has near relatives that are other pictures, and must agree more closely.

`tests/benchmarks/run.sh --only look_alikes` shows what a change to the numbers here finds and confuses.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from beam_pipeline.imaging.looks import aligning, spectrum
from beam_pipeline.imaging.looks.hashes import CHROMA_SIDE, Pictures
from beam_pipeline.imaging.looks.spectrum import RADIUS, SIDE, Spectra

Flags = NDArray[np.bool_]
# Weights that leave out broad shading, and the finest detail, which depends on how a copy was resized.
_DETAIL = (1 - np.exp(-((RADIUS / 5) ** 2))) * np.exp(-((RADIUS / 24) ** 2))
_PHOTO_DETAIL = (1 - np.exp(-((RADIUS / 4) ** 2))) * np.exp(-((RADIUS / 16) ** 2))
_SHARP = 0.6  # the frequency that an image still holds, for each pixel of its side
_TILE = 4  # cells along a side

# By what share of its detail a tile may differ.
_SAME_SIZE, _RESIZED = 0.07, 0.15  # in any picture
_RETOUCHED, _OTHER_CONTENT, _OTHER_AT_ONE_SIZE = 0.3, 0.6, 0.2  # in a photo: most tiles, and each one
_SOME_TILES = 0.1  # the share of a photo's tiles that may differ by more than _RETOUCHED
_NOISE, _PIXEL_NOISE, _STEP_NOISE = 0.4, 1.8, 0.26  # levels in a cell: always, if it is one pixel, and for a step of 1
_UNRESIZED_NOISE = 0.7  # as a share of that variance
_VISIBLE = 1.5  # levels, from which on other content counts
_BRIGHTER, _CONTRAST = 50, 1.5  # the most by which a copy's mean level differs, and its contrast as a factor
_SAME_HUES, _SIMILAR_HUES = 0.96, 0.8  # least correlations of the chroma: in any picture, and in a photo
_CLEAR, _CLEAR_TILES = 8, 4  # so many tiles need so many times the noise in detail, or any two faint ones would agree
_EDGES = np.pad(np.zeros((6, 6), bool), 1, constant_values=True).ravel()
_MARGINS = np.pad(np.zeros((4, 6), bool), ((2, 2), (1, 1)), constant_values=True).ravel()  # the tiles for a watermark

_GREY, _COLOURFUL = 3.0, 1.0  # levels of chroma in all, and levels that no mix of two colours explains
_BLEEDING = 0.015  # as a share of the contrast, how many of those come from a JPEG's blurred chroma
_MUCH_COLOUR = 0.25  # the share of a photo that is not in its commonest colour; a letterhead has less
_BURNING, _LIGHT, _NEARLY_WHITE = 3, 170, 225  # the levels by which a copy is brighter, and two levels of a cell
_MAY_BE_CROPPED = 0.75  # the correlation that is worth a closer fit


def are_twins(first: Pictures, second: Pictures, may_be_stamped: bool) -> Flags:
    """Compares them row by row. With `may_be_stamped`, a photo may have a watermark near its edge."""
    is_colourful = _is_colourful(first) | _is_colourful(second)
    is_photo = is_colourful & (np.maximum(first.coloured, second.coloured) > _MUCH_COLOUR)
    ways = aligning.best_ways(first.luma, second.luma, is_colourful | first.is_turned | second.is_turned)
    turned = _oriented(first, ways)
    found = _agree(turned, second, is_photo, may_be_stamped)
    found &= is_colourful | _have_one_shape(turned.size, second.size)
    if len(rest := np.flatnonzero(is_colourful & ~found)):
        found[rest] = _agree_once_cropped(first.at(rest), second.at(rest), is_photo[rest], may_be_stamped)
    return found


def _agree_once_cropped(first: Pictures, second: Pictures, is_photo: Flags, may_be_stamped: bool) -> Flags:
    found = np.zeros_like(is_photo)
    fits = aligning.best_zooms(first.luma, second.luma), aligning.best_zooms(second.luma, first.luma)
    for whole, part, fit, other in zip((first, second), (second, first), fits, fits[::-1], strict=True):
        if len(rows := np.flatnonzero((fit.score >= np.maximum(other.score, _MAY_BE_CROPPED)) & ~found)):
            turned, cut = _oriented(whole.at(rows), fit.way[rows]), part.at(rows)
            window = aligning.cropped_like(turned.luma, cut.luma, fit.zoom[rows])
            found[rows] = _agree(turned._replace(luma=window), cut, is_photo[rows], may_be_stamped)
    return found


def _oriented(pictures: Pictures, ways: NDArray[Any]) -> Pictures:
    luma, chroma = spectrum.oriented(pictures.luma, ways), spectrum.oriented(pictures.chroma, ways[:, None])
    size = np.where((ways >= 4)[:, None], pictures.size[:, ::-1], pictures.size)
    return pictures._replace(luma=luma, chroma=chroma, size=size)


class _Differences(NamedTuple):
    """Variances, as [pairs, tiles]."""

    detail: NDArray[Any]
    plain: NDArray[Any]  # once the contrast of the whole pictures is the same
    retouched: NDArray[Any]  # once each tile's is too, within _CONTRAST
    in_shape: NDArray[Any]  # at any contrast, so a tile that has become flat has none
    gain: NDArray[Any]  # [pairs, 1]: the second picture's contrast over the first's


def _differences(first: Pictures, second: Pictures, is_photo: Flags, noise: NDArray[Any]) -> _Differences:
    sides = np.minimum(first.size, second.size).min(1)[:, None, None]
    held = np.exp(-((RADIUS / (_SHARP * sides)) ** 4))  # a tiny copy has lost the higher frequencies
    band = np.where(is_photo[:, None, None], _PHOTO_DETAIL, _DETAIL) * held
    ours, theirs = _tiles(first.luma * band), _tiles(second.luma * band)
    own, other, shared = _mean_products(ours, ours), _mean_products(theirs, theirs), _mean_products(ours, theirs)
    # Each tile with detail has one vote on the contrast, so that a stamp or a burnt-out sky does not decide.
    votes = 1 / (own + other + 10 * noise)
    gain = np.sqrt(((votes * other).sum(1, keepdims=True) + 1e-9) / ((votes * own).sum(1, keepdims=True) + 1e-9))
    own, shared = gain**2 * own, gain * shared
    local = np.sqrt((other + 1e-9) / (own + 1e-9)).clip(1 / _CONTRAST, _CONTRAST)
    retouched, in_shape = local * own + other / local - 2 * shared, 2 * (np.sqrt(own * other) - shared)
    return _Differences((own + other) / 2, own + other - 2 * shared, retouched, in_shape, gain)


def _agree(first: Pictures, second: Pictures, is_photo: Flags, may_be_stamped: bool) -> Flags:
    noise = _noise(first, second)[:, None]
    detail, plain, retouched, in_shape, gain = _differences(first, second, is_photo, noise)
    brighter = np.abs(second.luma[:, :1, 0] - first.luma[:, :1, 0]) / SIDE
    is_burnt, has_other_shape = _burnt(first, second) & (brighter > _BURNING), in_shape > _RETOUCHED**2 * detail + noise

    is_untouched = (first.size == second.size).all(1, keepdims=True) & (brighter <= _BURNING)
    most = np.where(is_untouched, _SAME_SIZE**2 * detail + _UNRESIZED_NOISE * noise, _RESIZED**2 * detail + noise)
    is_exact = ~np.where(is_burnt, has_other_shape, plain > most).any(1)

    # Near relatives mostly have one size and exposure. At the edges, a moving camera sees something new.
    share = np.select([_EDGES | (brighter > _BURNING), is_untouched], [_OTHER_CONTENT, _OTHER_AT_ONE_SIZE], _RETOUCHED)
    has_other_content = np.where(is_burnt, in_shape, retouched) > share**2 * detail + noise + _VISIBLE**2
    clear_tiles = (detail > _CLEAR * noise).sum(1)
    may_be_a_stamp = _MARGINS & (may_be_stamped & (clear_tiles > len(_MARGINS) / 2))[:, None]
    is_retouched = is_photo & (
        (has_other_shape | has_other_content).sum(1) <= _SOME_TILES * (detail > 2 * noise).sum(1)
    )
    is_retouched &= ~(has_other_content & ~may_be_a_stamp).any(1)

    has_same_tones = ((brighter <= _BRIGHTER) & (np.abs(np.log(gain)) <= np.log(_CONTRAST)))[:, 0]
    is_alike = (is_exact | is_retouched) & (clear_tiles >= _CLEAR_TILES) & has_same_tones
    return np.asarray(is_alike & _have_same_hues(first, second, is_photo))


def _burnt(first: Pictures, second: Pictures) -> Flags:
    """The tiles in which brightening may have turned something white. A page has none, since it is all near white."""
    ours, theirs = _tiles(first.luma), _tiles(second.luma)
    lightest, is_paper = np.maximum(ours, theirs).max(2), (np.minimum(ours, theirs) > _LIGHT).mean((1, 2)) > 0.75
    return np.asarray((lightest > _LIGHT) & ((lightest.max(1) > _NEARLY_WHITE) & ~is_paper)[:, None])


def _noise(first: Pictures, second: Pictures) -> NDArray[Any]:
    """The variance by which a cell differs in any copy."""
    pixels_a_side = np.minimum(first.size, second.size).min(1) / SIDE
    rounding = _STEP_NOISE**2 * (first.step**2 + second.step**2)
    return np.asarray(_NOISE**2 + (_PIXEL_NOISE / pixels_a_side) ** 2 + rounding)


def _tiles(luma: Spectra) -> NDArray[Any]:
    """[pictures, tiles, cells]."""
    count = SIDE // _TILE
    cells = spectrum.cells(luma).reshape(-1, count, _TILE, count, _TILE)
    return cells.swapaxes(2, 3).reshape(-1, count * count, _TILE * _TILE)


def _mean_products(first: NDArray[Any], second: NDArray[Any]) -> NDArray[Any]:
    return np.asarray(np.einsum("ptc,ptc->pt", first, second) / _TILE**2)


def _have_same_hues(first: Pictures, second: Pictures, is_photo: Flags) -> Flags:
    """A grey picture fits any."""
    pairs = (first, first), (second, second), (first, second)
    own, other, shared = ((one.chroma * two.chroma).sum((1, 2, 3)) / SIDE**2 for one, two in pairs)
    least = np.where(is_photo, _SIMILAR_HUES, _SAME_HUES) * np.sqrt(own * other) - _NOISE
    return np.asarray((np.minimum(own, other) < _GREY**2) | (shared >= least))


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
