"""Joining the files with the rows of tables and with captions."""

from collections.abc import Iterator
from dataclasses import replace

from beam_pipeline.format.samples import Sample
from beam_pipeline.format.upgrade import has_old_rules
from beam_pipeline.options.settings import Settings
from beam_pipeline.pipeline import flow
from beam_pipeline.pipeline.elements import Inspected, Rows, SamplesAndRows, no_files
from beam_pipeline.pipeline.flow import Many, One, stage
from beam_pipeline.pipeline.run import Run
from beam_pipeline.pipeline.sizes import Partitions
from beam_pipeline.sources.labels.captions import image_stem, with_captions
from beam_pipeline.sources.names import bare_stem, name_hash
from beam_pipeline.sources.tables import checks
from beam_pipeline.sources.tables.matching import with_rows
from beam_pipeline.sources.tables.path_column import ImageNames, with_path_column
from beam_pipeline.sources.tables.table import Row, Tables, with_tag_divider
from beam_pipeline.text import stable_hash

_ROW_BYTES = 256  # a high guess: small groups slow every later step, and a large one of rows takes little memory


@stage
def JoinLabels(
    samples: Many[Inspected], run: One[Run], unpacked: One[Run], partitions: One[Partitions], settings: Settings
) -> tuple[Many[Inspected], One[Tables]]:
    """Adds each image's raw labels, and a sample for each row that names none. Also returns the tables' headers.

    Rows meet their files in a shuffle by name, so no worker holds a table. `unpacked` is the run that finds
    tables in archives too.
    """
    if not settings.table:
        by_stem = samples | "ByStem" >> flow.Regroup(Inspected, _by_stem, partitions)
        return by_stem | "Pair" >> flow.Map(_pair, run), run | "NoTables" >> flow.Map(_no_tables)
    nothing = run | "NoFiles" >> flow.Map(no_files)
    names = (samples, nothing) | "CountNames" >> flow.Count(ImageNames, _count_names, unpacked)
    tables = names | "OpenTables" >> flow.Map(_open, unpacked)
    rows = tables | "ReadRows" >> flow.FlatMap(_read, run)
    keys = unpacked | "ChoosePartitions" >> flow.Map(_partitions, partitions)
    both = (samples, rows) | "ByName" >> flow.Regroup(SamplesAndRows, (_files_by_name, _rows_by_name), keys)
    return both | "Match" >> flow.Map(_match, tables, run), tables


def _count_names(names: ImageNames, samples: Inspected, run: Run) -> None:
    names.add(samples, run.settings)


def _no_tables(run: Run) -> Tables:
    return Tables()


def _open(names: ImageNames, run: Run) -> Tables:
    run.advance("Reading tables")
    with run.may_refuse():
        tables = run.request.open_tables()
        if not names.examples[""]:  # the next stage says that there are no images
            return Tables()
        before = run.previous.tables if run.previous else []
        columns = {table["path"]: table["path_column"] for table in before}
        if not before:
            checks.check_label_column(tables)
        tables = [with_path_column(table, names, columns.get(table.name)) for table in tables]
        if has_old_rules(run.previous):  # a table may then name images in any split's folder
            tables = [replace(table, foreign=()) for table in tables]
        tables = with_tag_divider(tables, before[0]["tag_divider"] if before else None)
        checks.check_last_rows(tables)
        mounts = (it for it in run.request.mounts if not f"/{it.at}".endswith(f"/{it.wrapper}"))
        moved = tuple({(mount.wrapper, mount.at) for mount in mounts if mount.wrapper})
        return Tables(replace(table, moved=moved) for table in tables)


def _read(tables: Tables, run: Run) -> Iterator[Rows]:
    rows: Iterator[Row] = (row for table in tables for row in table.rows())
    if "tags" in run.settings.roles and len(run.previous.tags if run.previous else ()) <= checks.MOST_TAGS:
        rows = checks.within_the_tag_limit(rows, tables, set())
    with run.may_refuse():
        for block in Rows.of(rows, run.request.sizes.samples):
            run.count("join", rows=len(block))
            run.advance("Reading tables", len(block))
            yield block


def _partitions(run: Run, of_files: Partitions) -> Partitions:
    """A table may have far more rows than the input has files."""
    with run.may_refuse():
        rows = sum(file.stamp.size for file in run.request.find_tables()) // _ROW_BYTES
    return replace(of_files, items=max(of_files.items or 0, rows))


def _by_stem(samples: Inspected) -> Iterator[tuple[int, Sample]]:
    return ((stable_hash(bare_stem(image_stem(sample))), sample) for sample in samples)


def _files_by_name(samples: Inspected) -> Iterator[tuple[int, Sample]]:
    return ((name_hash(image_stem(sample)), sample) for sample in samples)


def _rows_by_name(rows: Rows) -> Iterator[tuple[int, Row]]:
    return ((name_hash(row.name), row) for row in rows)


def _pair(samples: Inspected, run: Run) -> Inspected:
    with run.may_refuse():
        return Inspected(with_captions(samples))


def _match(items: SamplesAndRows, tables: Tables, run: Run) -> Inspected:
    with run.may_refuse():
        samples = Inspected(with_rows(*items.apart(), tables, run.request.input.root, run.settings))
    return _pair(samples, run) if run.settings.captions else samples
