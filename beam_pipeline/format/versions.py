"""Finding and publishing versions. Creating `versions/<N>.json` is the commit; `manifest.json` follows it."""

import contextlib
from collections.abc import Iterator

from beam_pipeline.errors import BuildError, DatasetError
from beam_pipeline.filesystems.folder import Folder, Missing
from beam_pipeline.filesystems.local import LocalFolder
from beam_pipeline.format import names
from beam_pipeline.format.manifest import Manifest
from beam_pipeline.text import quoted, some

_LEFT_BY_THE_SYSTEM = {".DS_Store", "lost+found"}


def kept_versions(output: Folder) -> list[int]:
    numbers = (names.version_number(entry.name) for entry in output.entries(names.VERSIONS))
    return sorted(number for number in numbers if number)


def load(output: Folder, version: int | None = None) -> Manifest:
    name = names.MANIFEST if version is None else names.version(version)
    try:
        return Manifest.parse(output.read(name), output.url(name))
    except Missing:
        raise absent(output.root, version, kept_versions(output)) from None


def absent(root: str, version: int | None, kept: list[int]) -> DatasetError:
    if version is not None and kept:
        return DatasetError(f"{quoted(root)} has no version {version}. It keeps {', '.join(map(str, kept))}.")
    return DatasetError(
        f"There is no dataset in {quoted(root)}: it has no {names.MANIFEST}. Run `beam-pipeline build` first."
    )


def newest(output: Folder) -> Manifest | None:
    if numbers := kept_versions(output):
        return load(output, numbers[-1])
    return None if output.size(names.MANIFEST) is None else load(output)


def check_ours(output: Folder) -> None:
    """Refuses a folder that holds something other than a dataset, finished or not."""
    if output.holds(names.MARKER):
        return
    found = []
    for entry in output.entries():
        if entry.name not in _LEFT_BY_THE_SYSTEM:
            found.append(entry.name)
        if len(found) > 100:
            break
    copied_without_dot_files = names.MANIFEST in found and bool(kept_versions(output))
    if found and not copied_without_dot_files and names.MARKER not in found:
        raise BuildError(
            f"{quoted(output.root)} is not empty and is not a dataset: it holds {some(sorted(found)[:3])}. "
            "Choose a new or empty output folder."
        )


def publish(output: Folder, manifest: Manifest) -> Manifest:
    """Commits a version. If this same run has committed it already, returns that one."""
    name = names.version(manifest.version)
    if (
        not output.write(name, manifest.to_bytes(), replace=False)
        and load(output, manifest.version).run != manifest.run
    ):
        raise BuildError(
            f"Another run published version {manifest.version} of {quoted(output.root)} first. "
            "This run published nothing; run it again."
        )
    point_at_newest(output)
    return load(output, manifest.version)


def point_at_newest(output: Folder) -> None:
    """Completes a commit, also one that a killed run left half done."""
    if numbers := kept_versions(output):
        data = output.read(names.version(numbers[-1]))
        if output.size(names.MANIFEST) != len(data) or output.read(names.MANIFEST) != data:
            output.write(names.MANIFEST, data)


@contextlib.contextmanager
def clearing_work(output: Folder) -> Iterator[None]:
    """Once a version is current and whole, no draft, completion record or note of damage is of use.

    Lists them, and deletes them after the block. The block can so give the output up, and the next run's work stays.
    """
    leftovers = [name for name, _ in output.walk(names.WORK)]
    if names.DAMAGED in leftovers:  # the next run would act on it
        output.delete(names.DAMAGED)
    yield
    output.discard([name for name in leftovers if name != names.DAMAGED])
    if isinstance(output, LocalFolder):
        output.remove_empty_folders(names.WORK)
