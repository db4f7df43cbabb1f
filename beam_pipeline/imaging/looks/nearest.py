"""Within a large cluster, such as the pages of one form: the few pictures that each is worth comparing with.

Their keys are all alike, so this goes by the spectra. It halves the cluster along random directions, and compares all
pairs only within a small part. Each attempt takes other directions.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from beam_pipeline.imaging.looks import hashes, spectrum
from beam_pipeline.imaging.looks.spectrum import RADIUS, SIDE

PART = 512  # pictures
_NEAREST = 4
# Detail tells the pages of a form apart. As a camera moves, detail comes and goes, and only broad shapes tell how far.
_BANDS = [spectrum.below(limit) & (RADIUS > 0) for limit in (24, 10)]
_UPPER = np.triu(np.ones((SIDE, SIDE), bool))


def points_of(all_hashes: Sequence[bytes]) -> NDArray[np.float16]:
    """[pictures, ZOOMS, numbers], which are the same however a picture is turned, and at any contrast."""
    found = []
    for begin in range(0, len(all_hashes), PART):
        sizes = np.abs(spectrum.zoomed(hashes.opened(all_hashes[begin : begin + PART]).luma)) * RADIUS
        turned = sizes.swapaxes(-1, -2)
        points = np.where(_UPPER, np.maximum(sizes, turned), np.minimum(sizes, turned))
        bands = [points[..., band] for band in _BANDS]
        scaled = [band / np.linalg.norm(band, axis=-1, keepdims=True).clip(1) for band in bands]
        found.append(np.concatenate(scaled, -1, dtype=np.float16))
    return np.concatenate(found)


def nearest_others(points: NDArray[np.float16], sides: NDArray[Any], attempt: int) -> NDArray[Any]:
    """Rows of a picture and one of its nearest that is on another of the `sides`. The nearest pairs come first."""
    pairs, distances = [], []
    for part in _parts(points, np.arange(len(points)), np.random.default_rng(attempt)):
        own = points[part].astype(np.float32)
        own -= own[:, 0].mean(0)
        squares = (own**2).sum(2)
        products = (own.reshape(-1, own.shape[2]) @ own[:, 0].T).reshape(len(part), -1, len(part))
        apart = (squares[..., None] - 2 * products).min(1) + squares[:, 0]
        apart = np.where(sides[part, None] == sides[part], np.inf, np.minimum(apart, apart.T))
        for _ in range(_NEAREST):
            rows, best = np.arange(len(part)), apart.argmin(1)
            pairs.append(np.stack([part, part[best]], 1))
            distances.append(apart[rows, best])
            apart[rows, best] = np.inf
    order = np.argsort(lengths := np.concatenate(distances), kind="stable")
    return np.asarray(np.concatenate(pairs)[order[np.isfinite(lengths[order])]])


def _parts(points: NDArray[np.float16], rows: NDArray[Any], rng: np.random.Generator) -> Iterator[NDArray[Any]]:
    if len(rows) <= PART:
        yield rows
        return
    # Differences between its own pictures point where the cluster is wide, and not along noise.
    ends = points[rng.choice(rows, (2, 4)), 0].astype(np.float32)
    order = rows[np.argsort(points[rows, 0].astype(np.float32) @ (ends[0] - ends[1]).sum(0), kind="stable")]
    cut = int(len(rows) * rng.uniform(0.35, 0.65))
    yield from _parts(points, order[:cut], rng)
    yield from _parts(points, order[cut:], rng)
