"""Where two pictures that lie on each other differ by more than copies do.

A copy may be brighter, so one tone curve for the whole picture is taken out first. What is left in a cell may come
from rounding, from resizing, which grows with the slope there, and from parts that have burnt out. Resizing marks the
whole picture. So the better most of it agrees, the less the rest may differ, and a small object in front of a shared
background stands out.

`tests/benchmarks/run.sh --only look_alikes` shows what a change to the numbers here finds and confuses.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from beam_pipeline.imaging.looks import spectrum
from beam_pipeline.imaging.looks.hashes import Pictures
from beam_pipeline.imaging.looks.spectrum import RADIUS, SIDE

Cells = NDArray[Any]  # [pairs, 32, 32], or [pairs, 1, 1] for a number that holds in every cell
Flags = NDArray[np.bool_]

_SMOOTH = np.exp(-((RADIUS / 23) ** 2))  # weights that fade the finest detail, which depends on how a copy was resized
_SHARP = np.exp(-((RADIUS / 36) ** 2))
_HELD = 0.6  # the frequency that an image still holds, for each pixel of its side
_NEAR = np.exp(-((np.arange(SIDE)[:, None] - np.arange(SIDE)) ** 2) / 1.4, dtype=np.float32)
_NEAR /= _NEAR.sum(1, keepdims=True)
_INNER = np.pad(np.ones((SIDE - 4, SIDE - 4), bool), 2)  # at its edges, a moving camera sees something new
_WEIGHTS = np.pad(np.ones((SIDE - 2, SIDE - 2), np.float32), 1, constant_values=0.12)  # decoders blur a thin frame

_NOISE, _PIXEL_NOISE, _STEP_NOISE = 0.32, 1.4, 0.2  # levels in a cell: always, if it is one pixel, and for a step of 1
_CLEAR = 12  # a squared slope of so many times the noise is detail
_LEAST_DETAIL = 0.03  # the share of the cells that must have some, or any two faint pictures would agree
_LITTLE_DETAIL, _MUCH_DETAIL = 0.14, 0.4  # a small object on a plain ground has little, and must agree more closely
_PHOTO_LEVELS, _OTHER_LEVELS, _CELLS_OFF = 9, 3.3, 0.16  # the most that resizing does: in levels, and as a shift
_OUTLIER, _LEAST_LEEWAY = 11, 0.016  # a cell may differ by so many times the usual, and by this share of that most
_BURNT = 1.4  # the most that burning out does to a white cell, as a multiple of the change in tone
_NEARLY_WHITE, _INK, _LITTLE_INK = 0.82, 0.67, 0.15  # two shares of white, and the most of a page that is darker
_BRIGHTER, _CONTRAST, _SAME_CONTRAST = 50, 30, 0.7  # levels: the tone curve's mean, and how far it strays from that


class Differences(NamedTuple):
    cells: Flags  # [pairs, 32, 32]: those that show something else
    may_be_copies: Flags  # they show enough to tell, and their tones are near
    certainty: NDArray[Any]  # up to 1, for pictures with much detail


def differences(first: Pictures, second: Pictures, is_photo: Flags, has_moved: Flags) -> Differences:
    """Compares them row by row. Where the view `has_moved`, the edges do not count."""
    sides, mean = np.minimum(first.size, second.size).min(1)[:, None, None], (first.luma + second.luma) / 2
    band = _SMOOTH * np.exp(-((RADIUS / (_HELD * sides)) ** 4))
    lightness, change = spectrum.cells(mean * band) / 255, spectrum.cells((second.luma - first.luma) * band)
    down, across = np.gradient(spectrum.cells(mean * _SHARP), axis=(1, 2))
    slopes = _nearby(down**2 + across**2)
    rounding = _STEP_NOISE**2 * (first.step**2 + second.step**2)[:, None, None]
    noise = _NOISE**2 + (_PIXEL_NOISE * SIDE / sides) ** 2 + rounding
    counts = _INNER | ~has_moved[:, None, None]

    tone = _tone_curve(lightness, change, noise + slopes / 100, counts)
    left = _nearby((change - tone) ** 2 * _WEIGHTS)
    detail = slopes / (slopes + _CLEAR * noise)
    share = detail.mean((1, 2), keepdims=True)
    certainty = np.minimum(share / _MUCH_DETAIL, 1) ** 2

    levels = np.where(is_photo, np.float32(_PHOTO_LEVELS), np.float32(_OTHER_LEVELS))[:, None, None]
    burnt = _may_burn(lightness, is_photo) * _mean(tone**2, detail) * (_BURNT * lightness) ** 2
    resized = certainty * (levels**2 + _CELLS_OFF**2 * slopes)
    usual = np.exp(_mean(np.log((left + 1e-3) / (resized + 1e-3)), detail))
    allowed = noise + np.minimum(_LEAST_LEEWAY + _OUTLIER**2 * usual, 1) * resized + burnt

    brighter = tone.mean((1, 2), keepdims=True)
    most_contrast = _SAME_CONTRAST + _CONTRAST * (share - _LITTLE_DETAIL).clip(0)
    has_near_tones = (np.abs(brighter) <= _BRIGHTER) & (_mean((tone - brighter) ** 2, detail) <= most_contrast**2)
    shows_enough = (detail > 0.5).mean((1, 2), keepdims=True) >= _LEAST_DETAIL
    return Differences((left > allowed) & counts, (has_near_tones & shows_enough).ravel(), certainty.ravel())


def _tone_curve(lightness: Cells, change: Cells, variance: Cells, counts: Flags) -> Cells:
    """The part of each cell's change that its lightness explains. The sixth power lets the curve bend near white.

    It is fitted twice, the second time with little weight on the cells that missed it, such as those of a watermark.
    """
    square = lightness**2
    terms = np.stack([np.ones_like(square), lightness, square, square * square**2], 1).reshape(-1, 4, SIDE * SIDE)
    missed = np.zeros_like(change)
    for _ in range(2):
        weighted = terms * (counts / (variance + missed**2)).reshape(-1, 1, SIDE * SIDE)
        products = weighted @ terms.swapaxes(1, 2) + np.diag([1e-5, 3e-3, 3e-3, 3e-3])
        factors = np.linalg.solve(products, weighted @ change.reshape(-1, SIDE * SIDE, 1)).astype(np.float32)
        missed = change - (factors.swapaxes(1, 2) @ terms).reshape(change.shape)
    return change - missed


def _may_burn(lightness: Cells, is_photo: Flags) -> Flags:
    """Whether brightening may turn a part white, or one of its colours. A page is near white all over."""
    has_white, is_paper = lightness.max((1, 2)) > _NEARLY_WHITE, (lightness < _INK).mean((1, 2)) < _LITTLE_INK
    return np.asarray(is_photo | (has_white & ~is_paper))[:, None, None]


def _nearby(cells: Cells) -> Cells:
    """The mean around each cell."""
    return np.asarray(_NEAR @ cells @ _NEAR.T)


def _mean(cells: Cells, weights: Cells) -> Cells:
    return np.asarray((cells * weights).sum((1, 2), keepdims=True) / (weights.sum((1, 2), keepdims=True) + 1e-6))
