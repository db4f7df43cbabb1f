"""Pairing rows with files. Only listed files can be found, so no row reaches outside the input."""

import operator
import posixpath
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from beam_pipeline.errors import BuildError
from beam_pipeline.format.reasons import IGNORED, NO_FILE, REJECTED, UNMATCHED
from beam_pipeline.format.samples import LeftOut, RawLabels, Sample, Source
from beam_pipeline.options.settings import Settings
from beam_pipeline.sources.inputs.companions import NAMED_AS_A_MASK, pattern_like
from beam_pipeline.sources.inputs.file_names import archive_stem
from beam_pipeline.sources.labels.not_classes import in_folder_of_masks
from beam_pipeline.sources.labels.split_folders import split_of
from beam_pipeline.sources.names import comparable, stem
from beam_pipeline.sources.tables.table import Row, Table
from beam_pipeline.targets import Targets
from beam_pipeline.text import quoted, some

_ALL_PARTS = 0
_Index = dict[str, list[tuple[str, Sample]]]


def with_rows(
    samples: list[Sample], rows: Iterable[Row], tables: Sequence[Table], root: str, settings: Settings
) -> list[Sample]:
    """Gives each image what its row says, and adds a sample for each row that has no file.

    `samples` must hold every file with the name hash of one of the rows. `root` is the input's.
    """
    files, named, raw, unmatched = _Files(samples, root, tables), dict[str, Row](), dict[str, RawLabels](), []
    elsewhere: list[tuple[Row, Sample]] = []
    for row in sorted(rows, key=operator.attrgetter("table", "line")):
        table = tables[row.table]
        found, foreign = files.named_by(row.name, table)
        elsewhere += ((row, sample) for sample in foreign)
        chosen = found if len(found) < 2 else _likeliest(found)
        if not chosen:
            source = Source(f"{table.name}:{row.line}")
            unmatched.append(
                Sample(
                    source, left_out=LeftOut(UNMATCHED, NO_FILE, row.name.encode(errors="backslashreplace").decode())
                )
            )
            continue
        earlier = named.get(path := chosen[0].path)
        if chosen[0].reason != "excluded":
            _check(row, chosen, earlier, tables)
        if earlier:
            raw[path] = raw[path]._replace(tables=raw[path].tables | row.raw.tables)
        else:
            named[path], raw[path] = row, row.raw
    for row, sample in elsewhere:
        if sample.is_image and sample.path not in named and split_of(sample.path) != "test":
            raise tables[row.table].refusal(
                row.line,
                f"{quoted(row.name)} fits only {quoted(sample.path)}, in another split's folder. If its own image is "
                "gone, delete the row. If it means that one, give the path, or the table a name without a split",
            )
    return [_with_row(sample, raw.get(sample.path), settings) for sample in samples] + unmatched


def _is_mask(sample: Sample) -> bool:
    return sample.detail == NAMED_AS_A_MASK


def _likeliest(files: list[Sample]) -> list[Sample]:
    """The id 1 fits masks/1.png as well as images/1.jpg."""
    chosen = [sample for sample in files if sample.reason != "excluded"] or files[:1]
    return [sample for sample in chosen if not in_folder_of_masks(sample.path)] or chosen


class _Files:
    """Files by their paths and by the endings of those, with and without the extension."""

    def __init__(self, samples: list[Sample], root: str, tables: Sequence[Table]) -> None:
        self._root = posixpath.normpath(comparable(root))
        own = {(f"{name}/", "") for name in (posixpath.basename(self._root), archive_stem(self._root))}
        moved = sorted(own.union(*(table.moved for table in tables)))
        self._markers = [(f"/{comparable(then)}", comparable(now)) for then, now in moved]
        self._folders = [posixpath.dirname(comparable(table.grid.file.url)) for table in tables]
        self._files = [
            (comparable(sample.path), sample) for sample in samples if sample.may_be_named or _is_mask(sample)
        ]
        self._indexes: dict[tuple[int, bool], _Index] = {}

    def named_by(self, name: str, table: Table) -> tuple[list[Sample], list[Sample]]:
        """A whole path counts before an ending, and a name with its extension before an id.

        If there is none, also gives the namesakes in other splits than the table's.
        """
        # An id alone is no path: `1` fits test/1.jpg as well as it fits 1.jpg.
        if "/" in name or name in self._index(1, True):
            for path in self._whole_paths(name, table):
                for has_extension in (True, False) if "/" in name else (True,):
                    if found := self._index(_ALL_PARTS, has_extension).get(path):
                        return [sample for _, sample in found], []
            name = posixpath.normpath(name)
        foreign: list[Sample] = []
        for has_extension in (True, False):
            found = self._index(name.count("/") + 1, has_extension).get(name, [])
            in_scope = [(path, sample) for path, sample in found if path.startswith(table.scope)]
            if own := [sample for path, sample in in_scope if not path.startswith(table.foreign)]:
                return own, []
            foreign += (sample for _, sample in in_scope)
        return [], foreign

    def _index(self, parts: int, has_extension: bool) -> _Index:
        """By the last parts of the path. It is made when first needed, since a table's values are all alike."""
        if (index := self._indexes.get((parts, has_extension))) is None:
            index = self._indexes[parts, has_extension] = defaultdict(list)
            for entry in self._files:
                ending = "/".join(entry[0].rsplit("/", parts)[-parts:])
                index[ending if has_extension else stem(ending)].append(entry)
        return index

    def _whole_paths(self, name: str, table: Table) -> Iterator[str]:
        """The paths below the input that a value could spell out."""
        beside = name if "://" in name else posixpath.join(self._folders[table.number], name)
        if (beside := posixpath.normpath(beside)).startswith(f"{self._root}/"):
            yield beside[len(self._root) + 1 :]
        if ".." in name.split("/") or ("/" not in name and table.scope):
            return
        yield posixpath.normpath(name)
        # Written from a folder above the input, perhaps on another machine.
        for marker, folder in self._markers:
            rest = name
            while rest := f"/{rest}".partition(marker)[2]:
                yield posixpath.normpath(folder + rest)


def _check(row: Row, files: list[Sample], earlier: Row | None, tables: Sequence[Table]) -> None:
    table = tables[row.table]
    if len(files) > 1:
        raise table.refusal(
            row.line,
            f"{quoted(row.name)} fits more than one file: {some(sorted(file.path for file in files))}. "
            "Give the path in the table, or leave the others out with --exclude",
        )
    if _is_mask(files[0]):
        pattern = pattern_like(files[0].path)
        raise table.refusal(
            row.line,
            f"{quoted(row.name)} is named as the mask of another image. Leave masks out with --exclude "
            f"{quoted(pattern)} or, if they are images of their own, take them back with {quoted('!' + pattern)}",
        )
    if row.fault:
        raise table.refusal(row.line, row.fault)
    for role, first, second in _compared(earlier.raw, row.raw) if earlier else ():
        if earlier and first != second:
            raise BuildError(
                f"Two rows name {quoted(files[0].path)}, and disagree on its {role}: "
                f"{tables[earlier.table].grid.where(earlier.line)} has {first!r:.100}, and "
                f"{table.grid.where(row.line)} has {second!r:.100}. Keep one row for each image."
            )


def _compared(first: RawLabels, second: RawLabels) -> Iterator[tuple[str, object, object]]:
    """What two rows for one image must agree on."""
    yield from zip(Targets._fields, first.targets, second.targets, strict=True)
    yield "split", first.split, second.split
    yield "split", first.table_split, second.table_split


def _with_row(sample: Sample, raw: RawLabels | None, settings: Settings) -> Sample:
    if raw and (own := sample.raw):  # a WebDataset key or a Parquet row keeps what the table has no column for
        kept = {role: getattr(own.targets, role) for role in ("label", "text") if role not in settings.roles}
        split = raw.split or own.split
        raw = raw.with_targets(**kept)._replace(split=split, folder=own.folder, has_label=own.has_label)
    if raw:
        return sample._replace(raw=raw)
    return sample if settings.is_annotated else as_unlisted(sample, settings)  # an annotation may yet name it


def as_unlisted(sample: Sample, settings: Settings) -> Sample:
    """For a file that nothing names."""
    if settings.unlisted == "ignore" and (sample.is_image or sample.status == REJECTED) and not sample.source.hides:
        return sample.leave_out(IGNORED, "unlisted")._replace(targets=Targets(group=sample.targets.group))
    return sample
