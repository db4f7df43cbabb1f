"""The hash that the files table keeps for an image.

It has two parts. Short keys find the few images that may be the same picture. The rounded spectrum then tells whether
they are. Datasets store hashes, so a change to any rule here needs a new column.
"""

import functools
import hashlib
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from beam_pipeline.imaging.looks import spectrum
from beam_pipeline.imaging.looks.spectrum import FLIPS, RADIUS, SIDE, ZOOMS, Spectra

BLANK = b""  # the hash of an image that shows too little to tell it from others
KEY_BITS = 128
CHROMA_SIDE = 4
_KEY_SIDE = 16
_LOW, _KEPT, _KEYED = spectrum.below(10), spectrum.below(SIDE), spectrum.below(_KEY_SIDE) & (RADIUS > 0)
_HIGH = _KEPT & ~_LOW
_STEP = 2  # to which a frequency is rounded. One of 32 is a wave of one level
_LAYOUT = np.dtype(
    [
        ("keys", "<u8", (len(ZOOMS), KEY_BITS // 64)),
        ("size", "<u2", 2),
        ("coloured", "u1"),
        ("is_turned", "?"),
        ("step", "u1"),  # of the high frequencies, which must fit a byte
        ("high", "i1", int(_HIGH.sum())),
        ("low", "<i2", int(_LOW.sum())),
        ("chroma", "<i2", (2, CHROMA_SIDE, CHROMA_SIDE)),
    ]
)
_TO_YCBCR = np.array([[0.299, 0.587, 0.114], [-0.169, -0.331, 0.5], [0.5, -0.419, -0.081]], np.float32)
_FAINT = 4  # levels, by which a cell differs from its smooth surroundings
_FEW_CELLS = 24


class Glance(NamedTuple):
    """What a hash is made from."""

    spectra: Spectra  # of the upright image's red, green and blue
    size: tuple[int, int]  # its height and width
    is_turned: bool  # by EXIF, which a copy may have lost


class Pictures(NamedTuple):
    """Hashes, opened. Each array has a row for each."""

    luma: Spectra
    chroma: Spectra  # the lowest frequencies of the blue and the red difference
    step: NDArray[Any]  # to which the luma was rounded
    size: NDArray[Any]
    coloured: NDArray[Any]  # the share of it whose colour is not the commonest
    is_turned: NDArray[Any]

    def at(self, rows: Any) -> "Pictures":
        return Pictures(*(column[rows] for column in self))


def hashes_of(glances: Sequence[Glance]) -> list[bytes]:
    if not glances:
        return []
    colours, sizes, turns = zip(*glances, strict=True)
    spectra = (_TO_YCBCR @ np.reshape(colours, (-1, 3, SIDE * SIDE))).reshape(-1, 3, SIDE, SIDE)
    luma, chroma = spectra[:, 0] * _KEPT, spectra[:, 1:]
    rows = np.zeros(len(glances), _LAYOUT)
    rows["size"], rows["is_turned"] = np.minimum(sizes, 2**16 - 1), turns
    rows["keys"], rows["coloured"] = _keys(luma), np.rint(255 * _coloured_shares(chroma))
    rows["step"] = np.maximum(np.ceil(np.abs(luma[:, _HIGH]).max(1) / 127), _STEP)
    rows["high"], rows["low"] = np.rint(luma[:, _HIGH] / rows["step"][:, None]), np.rint(luma[:, _LOW] / _STEP)
    rows["chroma"] = np.rint(chroma[..., :CHROMA_SIDE, :CHROMA_SIDE] / _STEP)
    return [BLANK if is_blank else row.tobytes() for row, is_blank in zip(rows, _are_blank(luma), strict=True)]


def keys_in(hashes: Sequence[bytes]) -> NDArray[np.uint64]:
    """[hashes, ZOOMS, 2]. The keys of one picture differ in few bits, however it is mirrored or turned."""
    return np.frombuffer(b"".join(hashes), _LAYOUT)["keys"]


def opened(hashes: Sequence[bytes]) -> Pictures:
    rows = np.frombuffer(b"".join(hashes), _LAYOUT)
    luma, steps = np.zeros((len(rows), SIDE, SIDE), np.float32), rows["step"].astype(np.float32)
    luma[:, _LOW] = rows["low"] * _STEP
    luma[:, _HIGH] = rows["high"] * steps[:, None]
    chroma, size = (rows["chroma"] * _STEP).astype(np.float32), rows["size"].astype(np.float32)
    return Pictures(luma, chroma, steps, size, rows["coloured"] / 255, rows["is_turned"])


def _are_blank(luma: Spectra) -> NDArray[Any]:
    """A gradient, a vignette, faint noise and one small mark all count."""
    marks = np.abs(spectrum.cells(luma * (RADIUS > 3))).reshape(len(luma), -1)
    least = np.maximum(marks.max(1, keepdims=True) / 6, _FAINT)
    return np.asarray((marks > least).sum(1) < _FEW_CELLS)


def _coloured_shares(chroma: Spectra) -> NDArray[Any]:
    levels = spectrum.cells(chroma, step=4).reshape(len(chroma), 2, -1)
    return np.asarray((np.abs(levels - np.median(levels, 2, keepdims=True)).max(1) > _FAINT).mean(1))


@functools.cache
def _patterns() -> NDArray[np.float32]:
    """Random signs, in all eight orientations. Unlike numpy's generators, SHAKE can never change."""
    count = 2 * KEY_BITS
    bits = np.unpackbits(np.frombuffer(hashlib.shake_128(b"look-alikes").digest(count * SIDE * SIDE // 8), np.uint8))
    signs = bits.reshape(count, SIDE, SIDE).astype(np.float32) * 2 - 1
    return np.concatenate([(turned * flip)[:, _KEYED] for turned in (signs, signs.swapaxes(1, 2)) for flip in FLIPS]).T


def _keys(luma: Spectra) -> NDArray[np.uint64]:
    """A bit says which of two patterns fits the picture better, each in its best orientation.

    Every bit rests on all the frequencies, so those that are only noise, as in a symmetric picture, decide none.
    """
    views = spectrum.zoomed(luma, _KEY_SIDE)[..., _KEYED[:_KEY_SIDE, :_KEY_SIDE]] * RADIUS[_KEYED]
    views = views.reshape(-1, len(_patterns()))
    # Sums of small whole numbers are exact, so a key does not depend on the others that it is computed with.
    whole = np.rint(views * (1000 / np.maximum(np.abs(views).max(1, keepdims=True), 1)))
    fits = (whole @ _patterns()).reshape(len(luma), len(ZOOMS), 8, 2, KEY_BITS).max(2)
    return np.packbits(fits[:, :, 0] > fits[:, :, 1], axis=-1).view("<u8")
