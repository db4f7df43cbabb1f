"""Comparing the listing with the previous version, and reading the headers of new files."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

from beam_pipeline.format.reasons import REJECTED
from beam_pipeline.format.samples import Sample, stable_hash
from beam_pipeline.imaging.inspection import read_headers
from beam_pipeline.pipeline.elements import Inspected, Listed, Many, One
from beam_pipeline.pipeline.flow import Flow, Partitions
from beam_pipeline.pipeline.run import Run
from beam_pipeline.planning.changes import compare, needs_opening
from beam_pipeline.tally import Tally


def ReadHeaders(
    inputs: tuple[Many[Listed], Many[Listed]], flow: Flow, run: One[Run]
) -> tuple[Many[Inspected], One[Partitions]]:
    """Takes the listed samples and the previous version's. Adds the change, and the header of each new file."""
    listed = inputs[0] | "CountFiles" >> flow.Count(_KindCounts, _KindCounts.add)
    partitions = listed | "ChoosePartitions" >> flow.Map(_partitions, run)
    pairs = inputs | "ByPath" >> flow.Regroup(Listed, _by_path, partitions)
    return pairs | "OpenNewFiles" >> flow.Map(_inspect, run, listed), partitions


@dataclass
class _KindCounts(Tally):
    kinds: Counter[str] = field(default_factory=Counter)

    def add(self, samples: Listed) -> None:
        self.kinds.update(sample.source.kind for sample in samples)


def _partitions(listed: _KindCounts, run: Run) -> Partitions:
    before = sum(run.previous.counts.values()) if run.previous else 0
    return Partitions(run.request.sizes, max(listed.kinds.total(), before))


def _by_path(samples: Listed) -> Iterator[tuple[int, Sample]]:
    return ((stable_hash(sample.path), sample) for sample in samples)


def _inspect(pairs: Listed, run: Run, listed: _KindCounts) -> Inspected:
    run.advance("Reading headers", total=listed.kinds["file"])
    samples = compare(pairs, reopen_left_out=bool(run.previous and run.previous.settings != run.settings))
    inspected = Inspected(with_headers(samples, run))
    run.advance("Reading headers", sum(not (sample.is_folder or sample.is_removed) for sample in samples))
    return inspected


def with_headers(samples: list[Sample], run: Run) -> list[Sample]:
    """Opens each file that has no header yet and is not left out."""
    opened = read_headers(run.request.input, list(filter(needs_opening, samples)), run.settings)
    sizes = [sample.source.bytes for sample in opened if sample.is_image]
    run.count("probe", files=len(opened), images=len(sizes), rejects=sum(s.status == REJECTED for s in opened))
    run.foresee(images=len(sizes), bytes=sum(sizes))
    return [sample for sample in samples if not needs_opening(sample)] + opened
