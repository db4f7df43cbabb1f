"""Listing the members of the archives among the files."""

import dataclasses
import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from beam_pipeline.format import index_files
from beam_pipeline.format.reasons import IGNORED
from beam_pipeline.format.samples import IMAGE_SUFFIXES, LeftOut, Sample, Source, suffix
from beam_pipeline.format.upgrade import ignores_archives
from beam_pipeline.pipeline import flow
from beam_pipeline.pipeline.elements import Listed
from beam_pipeline.pipeline.flow import Many, One, stage
from beam_pipeline.pipeline.flow.blocks import Block
from beam_pipeline.pipeline.headers import with_headers
from beam_pipeline.pipeline.run import Run
from beam_pipeline.pipeline.sizes import Partitions
from beam_pipeline.sources.archives import index
from beam_pipeline.sources.archives.arranging import arrange
from beam_pipeline.sources.archives.findings import ArchiveFindings
from beam_pipeline.sources.archives.label_names import is_listed_archive, label_names, outside_archives
from beam_pipeline.sources.archives.member_listing import MemberShare, samples_of
from beam_pipeline.sources.archives.opening import OpenedArchive, open_archive
from beam_pipeline.sources.inputs.file_names import THE_INPUT, is_parquet
from beam_pipeline.tally import Smallest, Tally

_STAGE = "Reading archives"
_BYTES_PER_FILE = 50_000  # a guess, by which processes are started before the members are known


@stage
def ListMembers(
    listed: Many[Listed], run: One[Run]
) -> tuple[Many[Listed], One[Partitions], One[ArchiveFindings], One[Run]]:
    """Takes the listed files. Returns a sample for each archive and each member, with its header if it is new.

    Also returns the partitions for all files, what was found, and the run as tables and annotations must see it: with
    the archives as good as unpacked. Only one path leads through the stage, since Flink's time grows with their number.
    """
    jobs = (
        listed | "CountFiles" >> flow.Count(_ListedFiles, _ListedFiles.add) | "FindArchives" >> flow.FlatMap(_jobs, run)
    )
    opened = jobs | "SpreadArchives" >> flow.Spread() | "Index" >> flow.FlatMap(_index, run)
    everything = opened | "Gather" >> flow.Count(_AllIndexed, _AllIndexed.add)
    shares, partitions, findings, unpacked = everything | "Arrange" >> flow.Fork(_arrange, run)
    return (
        shares | "SpreadMembers" >> flow.Spread() | "List" >> flow.FlatMap(_list, run),
        partitions,
        findings,
        unpacked,
    )


@dataclass
class _ListedFiles(Tally):
    counts: Counter[str] = field(default_factory=Counter)  # by kind
    images: Smallest[str] = field(default_factory=lambda: Smallest(1))
    archives: set[Source] = field(default_factory=set)

    def add(self, samples: Listed) -> None:
        self.counts.update(sample.source.kind for sample in samples)
        if paths := [it.path for it in samples if not it.left_out and suffix(it.path) in IMAGE_SUFFIXES]:
            self.images.add(None, min(paths))
        self.archives.update(sample.source for sample in samples if is_listed_archive(sample))


class _Loose(NamedTuple):
    """The files that are in no archive."""

    counts: Counter[str]
    image: str | None  # the path of one
    tables: tuple[Source, ...]  # Parquet that an option names, which is not opened for its images


class _IndexJob(NamedTuple):
    archive: Source | None  # one job has none, so that there is always one
    loose: _Loose


class _Indexed(Block[OpenedArchive | _Loose]):
    """What the jobs give."""


@dataclass
class _AllIndexed(Tally):
    loose: dict[None, _Loose] = field(default_factory=dict)
    archives: dict[str, OpenedArchive] = field(default_factory=dict)

    def add(self, found: _Indexed) -> None:
        for item in found:
            if isinstance(item, _Loose):
                self.loose[None] = item
            else:
                self.archives[item.source.path] = item


class _Listing(NamedTuple):
    share: MemberShare | None
    rows: tuple[Sample, ...] = ()


def _jobs(files: _ListedFiles, run: Run) -> Iterator[_IndexJob]:
    request, named = run.request, label_names(run.settings)
    tables = {it for it in files.archives if it.path in named and it.path != THE_INPUT and is_parquet(it.path)}
    loose = _Loose(files.counts, min(files.images[None], default=None), tuple(sorted(tables)))
    yield _IndexJob(None, loose)
    if archives := [*sorted(files.archives - tables), *outside_archives(run.settings, request.clients)]:
        known = index_files.kept(request.output)
        new = (it for it in archives if index.name_of(it, request.files.options) not in known)
        run.expect_work(files=sum(archive.bytes for archive in new) // _BYTES_PER_FILE)
        yield from (_IndexJob(archive, loose) for archive in archives)


def _index(job: _IndexJob, run: Run) -> Iterator[_Indexed]:
    if not job.archive:
        yield _Indexed([job.loose])
        return
    reported = 0.0

    def report() -> None:
        nonlocal reported
        if time.monotonic() - reported > 1:
            run.advance(_STAGE)
            reported = time.monotonic()

    reads_new = not ignores_archives(run.previous)
    reads_old = reads_new and not (run.previous and run.previous.settings == run.settings)
    opened = open_archive(job.archive, run.request.files, bool(job.loose.image), reads_new, reads_old, report)
    run.count("list", archives=1, indexed_archives=opened.is_new)
    yield _Indexed([opened])


def _arrange(found: _AllIndexed, run: Run) -> Iterator[_Listing | Partitions | ArchiveFindings | Run]:
    request, (counts, image, tables) = run.request, found.loose[None]
    with run.may_refuse():
        arranged = arrange(
            found.archives.values(), request.files, run.settings, run.previous, image, request.has_label_option
        )
    run.advance("Reading headers", total=counts["file"] + arranged.members)
    run.expect_work(files=arranged.members)
    before = sum(run.previous.counts.values()) if run.previous else 0
    yield Partitions(request.sizes, max(counts.total() + arranged.members, before))
    yield arranged.findings
    mounts = arranged.mounts if run.settings.lists_images else ()
    yield dataclasses.replace(run, request=dataclasses.replace(request, settings=arranged.settings, mounts=mounts))
    own_rows = [*arranged.rows, *(Sample(table, left_out=LeftOut(IGNORED, "sidecar")) for table in tables)]
    yield from (_Listing(None, tuple(rows)) for rows in Block.of(own_rows, request.sizes.samples))
    yield from map(_Listing, arranged.shares)


def _list(listing: _Listing, run: Run) -> Iterator[Listed]:
    """Headers are read here, while neighbours in an archive are still together."""
    if not listing.share:
        yield Listed(listing.rows)
        return
    with run.may_refuse():
        samples = samples_of(listing.share, run.request.files, run.settings)
    run.count("list", members=len(samples))
    samples = with_headers(samples, run) if listing.share.is_new else samples
    run.advance("Reading headers")
    yield from Listed.of(samples, run.request.sizes.samples)
