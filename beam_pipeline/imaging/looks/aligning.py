"""Laying one picture on another: the orientation and the crop in which it fits best."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from beam_pipeline.imaging.looks import spectrum
from beam_pipeline.imaging.looks.spectrum import CENTRES, DCT, FLIPS, RADIUS, SIDE, ZOOMS, Spectra

_COARSE = RADIUS * np.exp(-((RADIUS / 10) ** 2))  # weights under which a small shift hardly matters
_FINE = RADIUS * np.exp(-((RADIUS / 20) ** 2))
_STEPS = (_COARSE, _COARSE, _FINE)
_LONGEST_STEP = 0.06  # of a side
_SIGNS = FLIPS.reshape(len(FLIPS), -1).T
# How a spectrum changes along one axis as its window's centre moves, and as the window grows.
_SLOPES = (spectrum.waves(CENTRES + 1e-6) - spectrum.waves(CENTRES - 1e-6)).T / 2e-6
_CHANGES = np.array([DCT @ _SLOPES, DCT @ ((CENTRES - 0.5)[:, None] * _SLOPES)], np.float32)


class Fit(NamedTuple):
    """Of each pair."""

    score: NDArray[Any]  # a correlation
    way: NDArray[Any]  # as `spectrum.oriented` takes it
    zoom: NDArray[Any]


def best_ways(moved: Spectra, fixed: Spectra, may_turn: NDArray[np.bool_]) -> NDArray[Any]:
    """Without `may_turn`, a picture is only mirrored."""
    scores = _scores(moved, fixed, _FINE)
    scores[~may_turn, 2:] = -1
    return np.asarray(scores.argmax(1))


def best_zooms(whole: Spectra, part: Spectra) -> Fit:
    scores = _scores(spectrum.zoomed(whole), part[:, None], _COARSE).reshape(len(whole), -1)
    zoom, way = np.divmod(scores.argmax(1), 8)
    return Fit(scores.max(1), way, np.array(ZOOMS)[zoom])


def best_windows(whole: Spectra, part: Spectra, zooms: NDArray[Any]) -> NDArray[Any]:
    """The window of `whole` that fits `part` best. From a central one, it takes a few steps of Gauss and Newton."""
    windows = spectrum.central(zooms)
    for weights in _STEPS:
        now = spectrum.windowed(whole, windows)[:, None]
        terms = np.concatenate([now, _CHANGES @ now, now @ _CHANGES.swapaxes(1, 2)], 1) * weights
        terms, wanted = terms.reshape(len(whole), 5, -1), (part * weights).reshape(len(whole), -1, 1)
        gain, steps = np.split(np.linalg.solve(terms @ terms.swapaxes(1, 2) + np.eye(5), terms @ wanted), [1], 1)
        steps = np.clip(steps / np.maximum(gain, 0.1), -_LONGEST_STEP, _LONGEST_STEP)
        windows = windows + steps.reshape(-1, 2, 2) * windows[..., 1:]
    return windows


def _scores(moved: Spectra, fixed: Spectra, weights: NDArray[Any]) -> NDArray[Any]:
    """[..., ways]."""
    moved, fixed = moved * weights, fixed * weights
    products = [(it * fixed).reshape(*moved.shape[:-2], SIDE * SIDE) @ _SIGNS for it in (moved, moved.swapaxes(-1, -2))]
    lengths = np.sqrt((moved**2).sum((-1, -2)) * (fixed**2).sum((-1, -2)))
    return np.asarray(np.concatenate(products, -1) / np.maximum(lengths, 1)[..., None])
