"""Pairing rows with files. Only listed files can be found, so no row reaches outside the input."""

import posixpath
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from beam_pipeline.errors import BuildError
from beam_pipeline.format.reasons import IGNORED, NO_FILE, REJECTED, UNMATCHED
from beam_pipeline.format.samples import Given, LeftOut, Sample, Source, Targets
from beam_pipeline.settings import Settings
from beam_pipeline.sources.names import comparable, stem
from beam_pipeline.sources.tables.table import Row, Table
from beam_pipeline.text import quoted, some

_ROLES = "label", "tags", "values", "text", "group", "split", "split"  # of the fields of `Given` that must agree


def with_rows(
    samples: list[Sample], rows: Iterable[Row], tables: Sequence[Table], root: str, settings: Settings
) -> list[Sample]:
    """Gives each image what its row says, and adds a sample for each row that has no file.

    `samples` must hold every file with the name hash of one of the rows. `root` is the input's.
    """
    files, named, bits, unmatched = _Files(samples, root), dict[str, Row](), defaultdict[str, int](int), []
    for row in sorted(rows, key=lambda row: (row.table, row.line)):
        table = tables[row.table]
        found = files.named_by(row.name, table)
        if not (chosen := [sample for sample in found if sample.reason != "excluded"] or found[:1]):
            source = Source(f"{table.name}:{row.line}")
            unmatched.append(
                Sample(
                    source, left_out=LeftOut(UNMATCHED, NO_FILE, row.name.encode(errors="backslashreplace").decode())
                )
            )
            continue
        if chosen[0].reason != "excluded":
            _check(row, chosen, named.get(chosen[0].path), tables)
        named.setdefault(chosen[0].path, row)
        bits[chosen[0].path] |= 1 << row.table
    given = {path: row.given._replace(tables=bits[path]) for path, row in named.items()}
    return [_with_row(sample, given.get(sample.path), settings) for sample in samples] + unmatched


class _Files:
    """Files by each ending of their paths, with and without the extension."""

    def __init__(self, samples: list[Sample], root: str) -> None:
        self._root = posixpath.normpath(comparable(root))
        self._by_ending: dict[tuple[str, bool], list[tuple[str, Sample]]] = defaultdict(list)
        for sample in samples:
            if sample.may_be_named:
                path = comparable(sample.path)
                for ending, is_whole in ((f"/{path}", True), (f"/{stem(path)}", False)):
                    self._by_ending[ending, is_whole].append(entry := (path, sample))
                    while ending := ending.partition("/")[2]:
                        self._by_ending[ending, is_whole].append(entry)

    def named_by(self, name: str, table: Table) -> list[Sample]:
        """A whole path counts before an ending, and a name with its extension before an id."""
        for path in self._whole_paths(name, table):
            # An id alone is no path: `1` fits test/1.jpg as well as it fits 1.jpg.
            for is_whole in (True, False) if "/" in name else (True,):
                if found := self._by_ending.get((f"/{path}", is_whole)):
                    return [sample for _, sample in found]
        for is_whole in (True, False) if not name.startswith("/") else ():
            found = self._by_ending.get((posixpath.normpath(name), is_whole), [])
            if inside := [sample for path, sample in found if path.startswith(table.scope)]:
                return inside
        return []

    def _whole_paths(self, name: str, table: Table) -> Iterator[str]:
        """The paths below the input that a value could spell out."""
        beside = name if "://" in name else posixpath.join(posixpath.dirname(comparable(table.grid.file.url)), name)
        if (beside := posixpath.normpath(beside)).startswith(f"{self._root}/"):
            yield beside[len(self._root) + 1 :]
        if ".." in name.split("/") or ("/" not in name and table.scope):
            return
        yield posixpath.normpath(name)
        # Written from a folder above the input, perhaps on another machine.
        rest, marker = f"/{name}", f"/{posixpath.basename(self._root)}/"
        while rest := rest.partition(marker)[2]:
            yield posixpath.normpath(rest)
            rest = f"/{rest}"


def _check(row: Row, files: list[Sample], earlier: Row | None, tables: Sequence[Table]) -> None:
    table = tables[row.table]
    if len(files) > 1:
        raise table.refusal(
            row.line,
            f"{quoted(row.name)} fits more than one file: {some(sorted(file.path for file in files))}. "
            "Give the path in the table, or leave the others out with --exclude",
        )
    if row.fault:
        raise table.refusal(row.line, row.fault)
    for role, first, second in zip(_ROLES, earlier.given if earlier else (), row.given, strict=False):
        if earlier and first != second:
            raise BuildError(
                f"Two rows name {quoted(files[0].path)}, and disagree on its {role}: "
                f"{tables[earlier.table].grid.where(earlier.line)} has {first!r:.100}, and "
                f"{table.grid.where(row.line)} has {second!r:.100}. Keep one row for each image."
            )


def _with_row(sample: Sample, given: Given | None, settings: Settings) -> Sample:
    if given:
        return sample._replace(given=given)
    if settings.unlisted == "ignore" and (sample.is_image or sample.status == REJECTED):
        return sample.leave_out(IGNORED, "unlisted")._replace(targets=Targets(group=sample.targets.group))
    return sample
