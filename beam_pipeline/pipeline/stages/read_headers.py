"""Comparing the listing with the previous version, and reading the headers of new files."""

import functools
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

from beam_pipeline.format.reasons import REJECTED
from beam_pipeline.format.samples import Sample
from beam_pipeline.format.upgrade import has_old_rules
from beam_pipeline.imaging.decoding.inspection import read_headers, read_whole
from beam_pipeline.pipeline import flow
from beam_pipeline.pipeline.elements import Inspected, Listed
from beam_pipeline.pipeline.flow import Many, One, stage
from beam_pipeline.pipeline.pixel_facts import with_pixel_facts
from beam_pipeline.pipeline.run import Run
from beam_pipeline.pipeline.sizes import Partitions
from beam_pipeline.planning.changes import compare, needs_opening
from beam_pipeline.sources.inputs.companions import family, with_companions
from beam_pipeline.sources.inputs.selection import Selection
from beam_pipeline.tally import Tally
from beam_pipeline.text import stable_hash


@stage
def ReadHeaders(inputs: tuple[Many[Listed], Many[Listed]], run: One[Run]) -> tuple[Many[Inspected], One[Partitions]]:
    """Takes the listed samples and the previous version's. Adds the change, and the header of each new file.

    It decodes a new image only for the facts of a deep one, or of a TIFF with a fourth band.
    The shuffle that joins the two also brings each image together with its backups and masks, which are left out.
    """
    listed = inputs[0] | "CountFiles" >> flow.Count(_KindCounts, _KindCounts.add)
    partitions = listed | "ChoosePartitions" >> flow.Map(_partitions, run)
    pairs = inputs | "ByPath" >> flow.Regroup(Listed, _by_path, partitions)
    return pairs | "OpenNewFiles" >> flow.Map(_inspect, run), partitions


@dataclass
class _KindCounts(Tally):
    kinds: Counter[str] = field(default_factory=Counter)

    def add(self, samples: Listed) -> None:
        self.kinds.update(sample.source.kind for sample in samples)


def _partitions(listed: _KindCounts, run: Run) -> Partitions:
    run.advance("Reading headers", total=listed.kinds["file"])
    before = sum(run.previous.counts.values()) if run.previous else 0
    return Partitions(run.request.sizes, max(listed.kinds.total(), before))


def _by_path(samples: Listed) -> Iterator[tuple[int, Sample]]:
    return ((stable_hash(family(sample.path)), sample) for sample in samples)


def _inspect(pairs: Listed, run: Run) -> Inspected:
    has_new_options = bool(run.previous and run.previous.settings != run.settings)
    samples = _with_headers(compare(pairs, has_new_options, functools.partial(_read_whole, run)), run)
    samples = with_companions(samples, Selection.of(run.settings), takes_all=has_old_rules(run.previous))
    inspected = Inspected(with_pixel_facts(samples, run))
    run.advance("Reading headers", sum(not (sample.is_folder or sample.is_removed) for sample in samples))
    return inspected


def _read_whole(run: Run, samples: list[Sample]) -> list[Sample]:
    run.count("compare", files=len(samples), bytes=sum(sample.source.bytes for sample in samples))
    return read_whole(run.request.input, samples)


def _with_headers(samples: list[Sample], run: Run) -> list[Sample]:
    """Opens each file that has no header yet and is not left out."""
    opened = read_headers(run.request.input, list(filter(needs_opening, samples)), run.settings)
    sizes = [sample.source.bytes for sample in opened if sample.is_image]
    run.count("probe", files=len(opened), images=len(sizes), rejects=sum(s.status == REJECTED for s in opened))
    run.expect_work(images=len(sizes), bytes=sum(sizes))
    return [sample for sample in samples if not needs_opening(sample)] + opened
