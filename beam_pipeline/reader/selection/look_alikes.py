"""The build's search for look-alikes, on the images as they are stored."""

import contextlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from numpy.typing import NDArray

from beam_pipeline import machine
from beam_pipeline.format.manifest import Shard
from beam_pipeline.imaging.decoding.formats import BadImage
from beam_pipeline.imaging.decoding.shrinking import shrunk
from beam_pipeline.imaging.looks import hashes, linking, spectrum, twins
from beam_pipeline.reader.keys import BatchKeys
from beam_pipeline.reader.loader.reading import EncodedImage, RecordReader
from beam_pipeline.reader.selection.chosen import record_bytes
from beam_pipeline.reader.selection.rows import TableRows
from beam_pipeline.reader.storage.index import Index
from beam_pipeline.reader.storage.payloads import PayloadReader
from beam_pipeline.reader.storage.read_ahead import Order, records_of

_BATCH_BYTES, _BATCH_IMAGES = 32 << 20, 1024  # the most of each


def twin_rows(source: TableRows, shards: Sequence[Shard], repairs: Any) -> NDArray[np.intp]:
    """[2, pairs]: enough twins among the shards' images to connect each group of look-alikes.

    `repairs` is that column of their rows.
    """
    found = list(_hashes(source, shards, repairs))
    searched = np.flatnonzero([it != hashes.BLANK for it in found])
    keys, links = hashes.keys_in([found[at] for at in searched]), linking.LinkSet()
    for place in linking.routed(keys.reshape(-1, 2), np.repeat(searched, len(spectrum.ZOOMS))):
        links.add(linking.links_among([place]))
    clusters = defaultdict(list)
    for row, cluster in zip(*(column.tolist() for column in links.clusters()), strict=True):
        clusters[cluster].append(row)
    return np.array(twins.twin_pairs(found, clusters.values()), np.intp).reshape(-1, 2).T


def _hashes(source: TableRows, shards: Sequence[Shard], repairs: Any) -> Iterator[bytes]:
    files, manifest, index = source.files, source.manifest, Index(source.files, shards)
    reader = RecordReader(PayloadReader.of(files), manifest.overview(), BatchKeys((), ()))
    size = int(np.clip(_BATCH_BYTES // max(map(record_bytes, shards)), 1, _BATCH_IMAGES))
    starts = range(0, index.count, size)
    orders = (Order(index, index.addresses(np.arange(at, min(at + size, index.count))), at) for at in starts)

    def glance(image: EncodedImage, own_repairs: list[str]) -> hashes.Glance:
        return hashes.Glance(_spectra(reader, image), image.size, "orientation" in own_repairs)

    with files.noticing_pruning(manifest.version), ThreadPoolExecutor(machine.cores()) as pool:
        files.provide_shards(shards)
        for at, records in zip(starts, records_of(files, orders), strict=True):
            images = reader.read(records)[1]
            yield from hashes.hashes_of(list(pool.map(glance, images, repairs[at : at + size].to_pylist())))


def _spectra(reader: RecordReader, image: EncodedImage) -> spectrum.Spectra:
    if image.format in ("jpeg", "png"):
        with contextlib.suppress(BadImage):  # the reader names it
            return spectrum.of_pixels(*shrunk(image.data, image.format))
    return spectrum.of_pixels(np.broadcast_to(reader.decoded(image), (*image.size, 3)), image.size)
