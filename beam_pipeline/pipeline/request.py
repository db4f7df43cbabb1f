"""What a caller asks of one build, checked before anything heavy is imported."""

import dataclasses
import functools
import os
import uuid
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from beam_pipeline.errors import BuildError, UsageError
from beam_pipeline.filesystems import open_folder
from beam_pipeline.filesystems.folder import Folder
from beam_pipeline.filesystems.local import LocalFolder
from beam_pipeline.filesystems.objects import Clients, ObjectFolder
from beam_pipeline.format import upgrade, versions
from beam_pipeline.options.resolving import resolve
from beam_pipeline.options.settings import Settings
from beam_pipeline.options.value_types import checked_switch
from beam_pipeline.pipeline.sizes import BlockSizes
from beam_pipeline.sources.annotations.finding import find_sources
from beam_pipeline.sources.annotations.source import AnnotationSource
from beam_pipeline.sources.archives.kinds.fields import IndexOptions
from beam_pipeline.sources.archives.label_names import label_names, without_members
from beam_pipeline.sources.archives.mounts import Mount
from beam_pipeline.sources.archives.unpacked import Unpacked
from beam_pipeline.sources.inputs.locations import Address, with_stored_paths
from beam_pipeline.sources.inputs.selection import Selection
from beam_pipeline.sources.tables.files import TableFile
from beam_pipeline.sources.tables.files import find as find_table
from beam_pipeline.sources.tables.table import Table, open_table
from beam_pipeline.targets.segmentation import MaskFile
from beam_pipeline.text import quoted

Location = str | os.PathLike[str]


@dataclass(frozen=True)
class Request:
    input: Folder
    output: Folder
    options: Mapping[str, Any]  # of the dataset, as they were given, but with paths as they are stored
    settings: Settings  # those, and the stored ones or the defaults for the rest
    rebuild: bool = False
    allow_removals: bool = False
    break_lease: bool = False
    dry_run: bool = False  # for `plan`, which writes nothing

    clients: Clients | None = None  # for tables, annotations and masks in an object store
    beam_args: Sequence[str] = ()
    is_local: bool = False  # the graph runs in the caller's process
    owns_process: bool = False  # the process is the command's own, so libraries may be hidden
    threads: int | None = None  # for pixels. None gives one to each shard that is being written
    cores: int = 1  # that a local run may keep busy
    wait: bool = True
    transform_temp: str | None = None
    sizes: BlockSizes = field(default_factory=BlockSizes)
    mounts: tuple[Mount, ...] = ()  # only for the stages that look for tables, annotations and masks in archives

    locked: bool = False  # the caller holds the operating-system lock, so the job needs no lease
    add_to_counter: Callable[[str, int], None] | None = None  # a local run has no counters that anyone could read
    launch: str = field(default_factory=lambda: uuid.uuid4().hex)

    def __post_init__(self) -> None:
        for name in ("rebuild", "allow_removals", "break_lease", "wait"):
            checked_switch(name, getattr(self, name))

    @classmethod
    def of(
        cls, input: Location, output: Location, options: Mapping[str, Any], clients: Clients | None, **fields: Any
    ) -> Self:
        """Opens both folders and reads the stored settings. Leaves no trace in the output."""
        source, target = open_folder(input, clients), open_folder(output, clients)
        _check_apart(source, target)
        options = with_stored_paths(options, source)
        settings = settings_for(target, options, fields.get("rebuild", False))
        Selection.of(settings)
        return cls(source, target, options, settings, **fields)

    @functools.cached_property
    def files(self) -> Unpacked:
        """The input, through which its files and the members of its archives are read."""
        options = IndexOptions.of(self.settings)
        return Unpacked(self.input.root, self.input, self.output, self.clients, options, self.mounts)

    @property
    def has_label_option(self) -> bool:
        """Whether the user has said what the folders are."""
        return self.options.get("label") is not None

    @property
    def label_stores(self) -> list[Folder]:
        """The tables, annotations and masks that lie in an object store and outside the input."""
        return [open_folder(name, self.clients) for name in label_names(self.settings) if "://" in name]

    @property
    def object_stores(self) -> list[ObjectFolder]:
        return [folder for folder in (self.input, self.output, *self.label_stores) if isinstance(folder, ObjectFolder)]

    def find_tables(self) -> list[TableFile]:
        names, encoding = self.settings.table or (), self.settings.text_encoding
        return [find_table(name, self._labelled_input, self.clients, encoding) for name in names]

    def open_tables(self) -> list[Table]:
        return [open_table(file, number, self.settings) for number, file in enumerate(self.find_tables())]

    def locate(self, mask: MaskFile, files: Unpacked | None = None) -> Address:
        """`files` may have it at hand."""
        return Address.of(os.fsdecode(mask.path), files or self.files, self.clients)

    def find_annotations(self) -> list[AnnotationSource]:
        return find_sources(self.settings, self._labelled_input, self.clients)

    def check_label_files(self) -> None:
        """Refuses a wrong path or column name, without reading much."""
        plain = self.without_archived_labels()
        plain.open_tables()
        plain.find_annotations()

    def without_archived_labels(self) -> Self:
        """With only the tables, annotations and masks that can be found before any archive is opened."""
        return dataclasses.replace(self, settings=without_members(self.settings, self.input))

    @property
    def _labelled_input(self) -> Folder:
        return self.files if self.mounts else self.input


def settings_for(output: Folder, options: Mapping[str, Any], rebuild: bool) -> Settings:
    versions.check_ours(output)
    latest = versions.newest(output)
    if latest and not rebuild:
        upgrade.check_updatable(latest, output.root)
    return resolve(options, latest.settings, rebuild, latest.decided.as_options) if latest else resolve(options)


def _check_apart(source: Folder, output: Folder) -> None:
    inner, outer = (
        Path(os.path.realpath(folder.root) if isinstance(folder, LocalFolder) else folder.root)
        for folder in (source, output)
    )
    if inner.is_relative_to(outer):
        raise UsageError(f"The input {quoted(source.root)} is the output, or lies inside it. Choose another output.")
    if isinstance(output, LocalFolder) and os.path.isfile(output.root):
        raise BuildError(f"The output {quoted(output.root)} is a file. Choose a new or empty folder.")
