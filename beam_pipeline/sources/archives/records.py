"""Labels and splits of the images that come with their own: Parquet's rows, and a WebDataset's keys."""

import dataclasses
import functools
import posixpath
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from beam_pipeline.errors import BuildError, UsageError
from beam_pipeline.filesystems.folder import Folder
from beam_pipeline.format.samples import RawLabels
from beam_pipeline.options.settings import Settings
from beam_pipeline.options.split_names import SPLIT_NAME, SPLIT_SPELLINGS
from beam_pipeline.sources.archives.kinds.fields import IndexOptions, Schema
from beam_pipeline.sources.archives.members import Member
from beam_pipeline.sources.archives.mounts import Mount
from beam_pipeline.sources.archives.placing import GENERIC_WORDS, Candidate, lone_wrapper
from beam_pipeline.sources.inputs.file_names import THE_INPUT, archive_stem, is_parquet
from beam_pipeline.sources.labels.split_folders import UNCLEAR_SPLITS, exact_split, split_name
from beam_pipeline.sources.names import words_in
from beam_pipeline.sources.tables import checks, tags
from beam_pipeline.sources.tables.files import TableFile
from beam_pipeline.sources.tables.grid import Grid, Line
from beam_pipeline.sources.tables.table import Table
from beam_pipeline.sources.tables.typed import typed_line
from beam_pipeline.text import quoted, some

_OF_THE_HUB = re.compile(r"(\w+)-\d{5}-of-\d{5}.*")


class RecordFile(NamedTuple):
    mount: Mount
    schema: Schema
    split: str | None
    # An image without a label of its own takes its class from folders, as any other does. Those are
    folder: str  # the ones around the archive that may be classes,
    wrapper: str | None  # and the ones inside it, after these. None if they mean nothing
    tag_divider: str | None = None

    def labels(self, members: Sequence[Member], store: Folder, settings: Settings) -> Iterator[RawLabels]:
        """One for each of these images."""
        table, has_label = self.table(members, store, settings), "label" in self.schema.roles
        for member, row in zip(members, table.rows(), strict=True):
            if fault := member.note or row.fault:
                raise table.refusal(row.line, f"{fault}. --exclude leaves an image out")
            inner = "" if self.wrapper is None else posixpath.dirname(member.name.removeprefix(self.wrapper))
            folder = posixpath.join(self.folder, inner).rstrip("/")
            yield RawLabels(row.raw.targets, row.raw.split or self.split, folder=folder, has_label=has_label)

    def table(self, members: Sequence[Member], store: Folder, settings: Settings) -> Table:
        roles = {"path": ("",), **self.schema.roles}
        positions = iter(range(sum(map(len, roles.values()))))
        file = TableFile(
            self.mount.shown, store, self.mount.index_name, self.mount.archive.stamp, settings.text_encoding
        )
        grid = _FieldGrid(file, tuple(name for names in roles.values() for name in names), self.schema, members)
        own = dataclasses.replace(settings, table=None, column=tuple(self.schema.roles.items()) or None)
        return Table(
            grid, 0, {role: tuple(next(positions) for _ in roles[role]) for role in roles}, own, self.tag_divider
        )


@dataclass(frozen=True)
class _FieldGrid(Grid):
    schema: Schema
    members: Sequence[Member]

    def lines(self, positions: Sequence[int]) -> Iterator[Line]:
        for number, member in enumerate(self.members, 1):
            cells = [member.name, *(cell for role in self.schema.roles for cell in (member.fields or {})[role])]
            yield typed_line(number, [cells[at] for at in positions])

    def where(self, number: int) -> str:
        return f"the fields of {quoted(self.members[number - 1].name)} in {quoted(self.file.name)}"


def record_files(found: Sequence[tuple[Mount, Candidate]], has_other_images: bool) -> list[RecordFile]:
    """The folder of all shards, such as data/, is no class. But cat/0.tar beside dog/0.tar has one, as cat.tar has."""
    splits = _splits([(posixpath.dirname(mount.name).split("/"), archive.name) for mount, archive in found])
    files = []
    for (mount, archive), split in zip(found, splits, strict=True):
        assert archive.contents.schema
        outer = posixpath.dirname(mount.name).split("/")
        if archive.series is None and mount.name != THE_INPUT and split in (None, "train", "val", "test"):
            outer.append(archive.stem)
        folder = "/".join(
            name for name in outer if name and not (split and (split_name(name) or name.lower() == split))
        )
        wrapper = "".join(f"{it}/" for it in archive.contents.wrappers[: archive.own_wrappers] + archive.spare_wrappers)
        if is_parquet(archive.name):
            files.append(RecordFile(mount, archive.contents.schema, split, "", None))
        else:
            wrapper = lone_wrapper(archive) if mount.name == THE_INPUT else wrapper
            files.append(RecordFile(mount, archive.contents.schema, split, folder, wrapper))
    if len({file.folder for file in files}) > 1 or has_other_images:
        return files
    return [file._replace(folder="") for file in files]


def _splits(files: Sequence[tuple[list[str], str]]) -> list[str | None]:
    """Takes each file's folders and name. Beside x-train-0.tar, x-dev-0.tar is the split `dev`, and never in train."""
    places = [(folders, archive_stem(file)) for folders, file in files]
    words = [match[1].lower() if (match := _OF_THE_HUB.fullmatch(stem)) else "" for _, stem in places]
    if not any(map(split_name, words)):  # the Hub names each file after its split, which may be any word
        words = [""] * len(places)
    found = [_named_split(*place, word) for place, word in zip(places, words, strict=True)]
    names = [words_in("/".join([*folders, stem])) for folders, stem in places]
    uses, has_unnamed = Counter(word for name in names for word in name), None in found
    for at, (folders, file) in enumerate(files):  # beside bus_stop.tar, train_station.tar is a class
        named = None if is_parquet(file) or any(map(str.isdigit, file)) else split_name(archive_stem(file))
        if has_unnamed and named and named.subject and all(uses[word] == 1 for word in named.subject):
            found[at] = _named_split(folders, "", "")
    usual = (GENERIC_WORDS - {"extra"}).union(*(name for name, split in zip(names, found, strict=True) if split))
    own = ["_".join(sorted(name - usual)) for name in names]
    # pets-0.tar beside pets-test-0.tar is train, and so are cat.tar and dog.tar.
    takes_any = "train" in found
    return [
        split or (name if any(found) and SPLIT_NAME.fullmatch(name) and (takes_any or name in UNCLEAR_SPLITS) else None)
        for split, name in zip(found, own, strict=True)
    ]


def _named_split(folders: list[str], stem: str, hub_word: str) -> str | None:
    """A folder counts first, since the Hub calls a lone split `train` wherever it is put."""
    if split := next(filter(None, map(exact_split, reversed(folders))), None):
        return split
    if SPLIT_NAME.fullmatch(hub_word):
        return SPLIT_SPELLINGS.get(hub_word, hub_word)
    return next((name.split for name in map(split_name, [stem, *reversed(folders)]) if name), None)


def warnings(files: Sequence[RecordFile], settings: Settings) -> Iterator[str]:
    if files and not settings.lists_images and not any(file.schema.roles for file in files):
        yield (
            f"No field of {quoted(files[0].mount.shown)} is used. It has {some(files[0].schema.names, 10)}; name any "
            "with --column, as in --column text=caption."
        )
    if (file := next((it for it in files if it.schema.other_image), None)) and "path" not in settings.roles:
        yield (
            f"A WebDataset key is one sample, so images such as {quoted(file.schema.other_image)} in "
            f"{quoted(file.mount.shown)} are left out beside their key's own. --column path=ENDING chooses which stays."
        )


def check_columns(files: Sequence[RecordFile], settings: Settings) -> None:
    options = IndexOptions.of(settings)
    if options.columns and not files:
        raise UsageError(
            "--column is about a table, a WebDataset or Parquet with images, and there is none. Add --table FILE."
        )
    needs_a_label = settings.label != "none" and not settings.label_pattern and "label" not in settings.roles
    for file in files:
        if file.schema.question:
            raise BuildError(f"{quoted(file.mount.shown)} {file.schema.question}.")
        if file.schema.rival_labels and needs_a_label:
            raise BuildError(
                f"{quoted(file.mount.shown)} has several fields of classes: {some(file.schema.rival_labels, 10)}. "
                "Choose one with --column label=NAME, or add --label none."
            )
    found = {name for file in files for name in file.schema.found}
    for name in (name for names in options.roles.values() for name in names if name not in found):
        raise BuildError(
            f"No image in {some([file.mount.shown for file in files])} has a field {quoted(name)}, which --column "
            f"names. The first has {some(files[0].schema.names, 40)}."
        )


def with_tag_divider(
    files: list[RecordFile], store: Folder, settings: Settings, before: str | None
) -> list[RecordFile]:
    """As with tables, all divide their tags in one way."""
    if not (names := IndexOptions.of(settings).roles.get("tags")):
        return files
    cells = (
        (functools.partial(table.grid.where, line), found[0])
        for table in _tables(files, store, settings)
        for line, found, _ in table.grid.lines(table.roles["tags"])
    )
    divider = tags.MARKS if len(names) > 1 else tags.choose_divider(cells, before)
    files, seen = [file._replace(tag_divider=divider) for file in files], set[str]()
    for table in _tables(files, store, settings):
        for _ in checks.within_the_tag_limit(table.rows(), [table], seen):
            pass
    return files


def _tables(files: Iterable[RecordFile], store: Folder, settings: Settings) -> Iterator[Table]:
    for file in files:
        for part in file.mount.parts:
            members = file.mount._replace(parts=(part,)).members(store)
            yield file.table([member for member in members if member.fields is not None], store, settings)
