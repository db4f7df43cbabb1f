"""Deleting old versions, and the files that no kept version uses."""

import contextlib
from typing import NamedTuple

from beam_pipeline.errors import UsageError
from beam_pipeline.filesystems.folder import Folder
from beam_pipeline.format import locks, names, versions

_OURS = (names.SHARDS, names.TABLES, names.ABSENT, names.TRANSFORMS, names.REPORTS, names.WORK)


class Pruned(NamedTuple):
    versions: list[int]
    files: dict[str, int]  # path: bytes


def prune(output: Folder, keep: int, dry_run: bool = False, break_lease: bool = False) -> Pruned:
    if keep < 1:
        raise UsageError(f"--keep must be at least 1, the current version; found {keep}.")
    versions.load(output)
    # The lock keeps a running build's unpublished shards, which look unused, from being deleted.
    with contextlib.nullcontext() if dry_run else locks.exclusive(output, break_lease):
        if not dry_run:
            versions.point_at_newest(output)
        unused = _unused(output, keep)
        if not dry_run:
            for path in unused.files:  # version files first, so that a killed prune leaves no broken version
                output.delete(path)
    return unused


def _unused(output: Folder, keep: int) -> Pruned:
    """Candidates come from listing our own folders, never from a path in a manifest."""
    numbers = versions.kept_versions(output)
    needed = {names.DAMAGED, *versions.load(output).paths()}
    for number in numbers[-keep:]:
        needed.update(versions.load(output, number).paths())
    files = {names.version(number): output.size(names.version(number)) or 0 for number in numbers[:-keep]}
    real_folders = {f"{entry.name}/" for entry in output.entries() if entry.kind == "folder" and not entry.is_link}
    for prefix in _OURS:
        if prefix in real_folders:
            files.update((path, size) for path, size in output.walk(prefix) if path not in needed)
    return Pruned(numbers[:-keep], files)
