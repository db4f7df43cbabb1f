"""Comparing the listing with the previous version, and reading the headers of new files."""

import functools
from collections.abc import Iterator

from beam_pipeline.format.samples import Sample
from beam_pipeline.format.upgrade import has_old_rules
from beam_pipeline.imaging.decoding.inspection import read_whole
from beam_pipeline.pipeline import flow
from beam_pipeline.pipeline.elements import Inspected, Listed
from beam_pipeline.pipeline.flow import Many, One, stage
from beam_pipeline.pipeline.headers import with_headers
from beam_pipeline.pipeline.pixel_facts import with_pixel_facts
from beam_pipeline.pipeline.run import Run
from beam_pipeline.pipeline.sizes import Partitions
from beam_pipeline.planning.changes import compare
from beam_pipeline.sources.archives.label_names import is_listed_archive
from beam_pipeline.sources.archives.member_listing import without_namesakes
from beam_pipeline.sources.inputs.companions import family, with_companions
from beam_pipeline.sources.inputs.selection import Selection
from beam_pipeline.text import stable_hash


@stage
def ReadHeaders(
    inputs: tuple[Many[Listed], Many[Listed], Many[Listed]], run: One[Run], partitions: One[Partitions]
) -> Many[Inspected]:
    """Takes the files, the members and the previous version's samples. Adds the change, and each new file's header.

    It decodes a new image only for the facts of a deep one, or of a TIFF with a fourth band.
    The shuffle that joins them also brings each image together with its backups and masks, which are left out.
    """
    files, members, previous = inputs
    # A merge leaves Flink fewer paths. With the members in it, Prism would not wait for the partitions.
    pairs = ((files, previous) | flow.Merge(Listed), members) | "ByPath" >> flow.Regroup(Listed, _by_path, partitions)
    return pairs | "OpenNewFiles" >> flow.Map(_inspect, run)


def _by_path(samples: Listed) -> Iterator[tuple[int, Sample]]:
    """An archive has got another sample, which says what became of it."""
    return ((stable_hash(family(it.path)), it) for it in samples if not is_listed_archive(it))


def _inspect(pairs: Listed, run: Run) -> Inspected:
    has_new_options = bool(run.previous and run.previous.settings != run.settings)
    whole, samples = functools.partial(_read_whole, run), list(pairs)
    if any(sample.source.locator for sample in samples):
        with run.may_refuse():
            listed = without_namesakes((it for it in pairs if not it.change), run.request.files, whole)
        samples = listed + [sample for sample in pairs if sample.change]
    samples = with_headers(compare(samples, has_new_options, whole), run)
    samples = with_companions(samples, Selection.of(run.settings), takes_all=has_old_rules(run.previous))
    inspected = Inspected(with_pixel_facts(samples, run))
    run.advance("Reading headers", sum(not (sample.is_folder or sample.is_removed) for sample in samples))
    return inspected


def _read_whole(run: Run, samples: list[Sample]) -> list[Sample]:
    run.count("compare", files=len(samples), bytes=sum(sample.source.bytes for sample in samples))
    return read_whole(run.request.files, samples)
