"""A picture as its lowest frequencies: the orthonormal DCT of 32 x 32 cells, whatever its size and aspect.

Mirroring, turning and cropping are all linear in those, so no pixel is needed to try them. A spectrum is an array
[32, 32], with the vertical frequency first. Functions take a stack of them.
"""

import functools
from typing import Any

import numpy as np
from numpy.typing import NDArray

Spectra = NDArray[Any]
SIDE = 32
ZOOMS = (1.0, 0.95, 0.9)  # the central parts that are searched for, as shares of a side

_ROWS, _COLUMNS = np.indices((SIDE, SIDE))
RADIUS = np.hypot(_ROWS, _COLUMNS).astype(np.float32)
# The signs of the frequencies in a picture that is unchanged, mirrored, flipped, and both.
FLIPS = np.array([(-1) ** (_ROWS * down + _COLUMNS * across) for down in (0, 1) for across in (0, 1)], np.float32)
CENTRES = (np.arange(SIDE) + 0.5) / SIDE
_NORMS = np.sqrt(np.where(np.arange(SIDE), 2, 1) / SIDE)


def below(limit: int) -> NDArray[np.bool_]:
    """Marks the frequencies whose two numbers add up to less."""
    return np.asarray(limit > _ROWS + _COLUMNS)


def waves(positions: NDArray[Any]) -> NDArray[Any]:
    """[..., frequency, position], for positions from 0 to 1."""
    angles = np.pi * np.arange(SIDE, dtype=positions.dtype)[:, None] * positions[..., None, :]
    return np.asarray(_NORMS.astype(positions.dtype)[:, None] * np.cos(angles))


DCT = waves(CENTRES).astype(np.float32)


def of_pixels(pixels: NDArray[np.uint8], extent: tuple[float, float]) -> Spectra:
    """From [height, width, channels] to a spectrum for each channel.

    `extent` is the picture's height and width in those pixels. After a reduction, the last ones are only partly in it.
    """
    height, width, channels = pixels.shape
    rows = _analysis(height, extent[0]) @ pixels.reshape(height, -1).astype(np.float32)
    return np.asarray(rows.reshape(SIDE, width, channels).transpose(2, 0, 1).copy() @ _analysis(width, extent[1]).T)


@functools.lru_cache(maxsize=1024)
def _analysis(count: int, extent: float) -> NDArray[np.float32]:
    edges = np.minimum(np.arange(count + 1) / extent, 1)
    weights = SIDE * waves((edges[1:] + edges[:-1]) / 2) * np.diff(edges)
    weights[1:] -= weights[1:].sum(1, keepdims=True) * np.diff(edges)  # a flat picture has no waves
    weights[count:] = 0
    return np.asarray(weights, np.float32)


def cells(spectra: Spectra, step: int = 1) -> NDArray[Any]:
    """The levels of the 32 x 32 cells, or of those at each `step`."""
    basis = np.ascontiguousarray(DCT[:, ::step])
    return np.asarray(basis.T.copy() @ spectra @ basis)


def oriented(spectra: Spectra, ways: NDArray[Any]) -> Spectra:
    """A way is a position in FLIPS, plus 4 if the picture is first transposed. Takes fewer frequencies too."""
    count = spectra.shape[-1]
    turned = np.where((ways >= 4)[..., None, None], spectra.swapaxes(-1, -2), spectra)
    return np.asarray(turned * FLIPS[ways % 4, :count, :count])


def windowed(spectra: Spectra, windows: NDArray[Any]) -> Spectra:
    """Those of a part of each picture. `windows` is [..., axis, 2]: the part's centre and length, from 0 to 1."""
    change = _window_changes(windows)
    return np.asarray(change[..., 0, :, :] @ spectra @ change[..., 1, :, :].swapaxes(-1, -2))


def _window_changes(windows: NDArray[Any]) -> NDArray[Any]:
    positions = windows[..., :1] + windows[..., 1:] * (CENTRES - 0.5)
    return np.asarray(DCT @ waves(positions.astype(np.float32)).swapaxes(-1, -2))


def central(zooms: Any) -> NDArray[Any]:
    """The windows that keep these shares of both sides."""
    return np.stack(np.broadcast_arrays(0.5, np.asarray(zooms)[..., None] * np.ones(2)), -1)


def zoomed(spectra: Spectra, count: int = SIDE) -> Spectra:
    """[pictures, ZOOMS, count, count]: the lowest frequencies of their central parts."""
    rows, columns = _zoom_changes(count)
    return np.asarray(rows @ spectra[:, None] @ columns)


@functools.cache
def _zoom_changes(count: int) -> tuple[NDArray[Any], NDArray[Any]]:
    change = _window_changes(central(ZOOMS))[:, 0, :count]
    return change.copy(), change.swapaxes(1, 2).copy()
