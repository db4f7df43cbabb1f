"""Paths of tables, annotations and masks that lead into an archive: data.zip/labels.csv, or masks.zip."""

import dataclasses
import itertools
import posixpath
from collections.abc import Callable, Iterator, Sequence

from beam_pipeline.filesystems import open_folder
from beam_pipeline.filesystems.folder import Folder
from beam_pipeline.filesystems.objects import Clients
from beam_pipeline.format.samples import Sample, Source
from beam_pipeline.options.settings import FILE_OPTIONS, Settings
from beam_pipeline.sources.archives.contents import ArchiveContents
from beam_pipeline.sources.archives.mounts import Mount
from beam_pipeline.sources.inputs.file_names import THE_INPUT, is_archive, is_outside, is_parquet
from beam_pipeline.sources.inputs.listing import stamp_if_archive
from beam_pipeline.sources.inputs.locations import Address
from beam_pipeline.sources.inputs.mask_places import divided


def label_names(settings: Settings) -> list[str]:
    return [name for option in FILE_OPTIONS for name in getattr(settings, option) or ()]


def is_listed_archive(listed: Sample) -> bool:
    """Whether a sample is that of an archive, as the listing of the input gave it."""
    if listed.left_out or listed.change or listed.source.locator or listed.source.is_offline:
        return False
    return listed.path == THE_INPUT or is_archive(listed.path)


def outside_archives(settings: Settings, clients: Clients | None) -> list[Source]:
    """The archives outside the input that options lead into."""
    paths = {path for name in label_names(settings) if is_outside(name) for path in _like_archives(name)}
    stamps = {path: stamp_if_archive(open_folder(path, clients)) for path in sorted(paths)}
    return [Source(path, *stamp) for path, stamp in stamps.items() if stamp]


def without_members(settings: Settings, input: Folder) -> Settings:
    """Without the paths that only an archive's index could confirm."""

    def may_be_a_member(name: str) -> bool:
        if any(_like_archives(name)) or is_outside(name):
            return any(_like_archives(name))
        place = Address(input, input.root) / divided(name)[0]
        if stamp_if_archive(input) or place.is_file() or place.is_folder():
            return bool(stamp_if_archive(input))
        around = ("", *(f"{path}/" for path in _paths_to(posixpath.dirname(name)) if path))
        return any(is_archive(entry.name) for folder in around for entry in input.entries(folder))

    return _changed(settings, lambda option, name: "" if may_be_a_member(name) else name)


def as_unpacked(settings: Settings, mounts: Sequence[tuple[Mount, ArchiveContents]], input: Folder) -> Settings:
    """With the paths that the members have. An archive comes before those inside it."""

    def renamed(option: str, name: str) -> str:
        is_a_table = option in ("table", "mask_classes")
        for mount, contents in mounts:
            inside, beside = (posixpath.join(it, "") for it in (mount.name, posixpath.dirname(mount.name)))
            if name == mount.name and is_a_table:
                name = mount.path_of(contents.only_file) if contents.only_file else name
            elif name == mount.name and name != THE_INPUT:
                name = mount.path_of("".join(f"{it}/" for it in contents.wrappers))
            elif name.startswith(inside) and mount.at != inside + mount.wrapper:
                name = mount.path_of(f"{name.removeprefix(inside)}/")
            elif mount.wrapper and f"{name}/".startswith(beside + mount.wrapper) and not _exists(input, name):
                name = mount.path_of(f"{name.removeprefix(beside)}/")
            name = name.rstrip("/") or THE_INPUT
        return name

    return _changed(settings, renamed)


def _exists(input: Folder, name: str) -> bool:
    return is_outside(name) or input.holds(divided(name)[0] or THE_INPUT)


def _changed(settings: Settings, change: Callable[[str, str], str]) -> Settings:
    """An empty name is dropped."""
    given = {option: names for option in FILE_OPTIONS if (names := getattr(settings, option))}
    return dataclasses.replace(settings, **{it: [change(it, name) for name in given[it]] for it in given})  # type: ignore[arg-type]


def _like_archives(name: str) -> Iterator[str]:
    return (path for path in _paths_to(divided(name)[0]) if is_archive(path) and not is_parquet(path))


def _paths_to(name: str) -> Iterator[str]:
    return itertools.accumulate(name.split("/"), lambda path, part: f"{path}/{part}")
