"""What a caller asks of one build, checked before anything heavy is imported."""

import os
import uuid
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from beam_pipeline import settings as options
from beam_pipeline.errors import BuildError, UsageError
from beam_pipeline.filesystems.folder import Folder
from beam_pipeline.filesystems.local import LocalFolder
from beam_pipeline.format import names, versions
from beam_pipeline.settings import Settings
from beam_pipeline.text import quoted


@dataclass(frozen=True)
class Request:
    input: Folder
    output: Folder
    settings: Settings
    rebuild: bool = False
    allow_removals: bool = False
    break_lease: bool = False
    threads: int | None = None  # for pixels, in each process. None gives one to each shard that is being written
    locked: bool = False  # the caller holds the operating-system lock, so the job needs no lease
    label_given: bool = False  # the user has said that the folders are classes, or what else they are
    launch: str = field(default_factory=lambda: uuid.uuid4().hex)


def settings_for(output: Folder, given: Mapping[str, Any], rebuild: bool) -> Settings:
    versions.check_ours(output)
    latest = versions.newest(output)
    return options.resolve(given, latest.settings if latest else None, rebuild)


def check_input(source: Folder) -> None:
    if isinstance(source, LocalFolder) and not os.path.isdir(source.root):
        what = "is a file" if os.path.exists(source.root) else "does not exist"
        raise BuildError(f"The input {quoted(source.root)} {what}. Give the folder that holds the class folders.")
    if next(source.entries(), None) is None:
        raise BuildError(
            f"The input {quoted(source.root)} is empty. "
            "Give the folder that holds the class folders, and check that its disk is mounted."
        )
    if source.holds(names.MARKER):
        raise UsageError(f"The input {quoted(source.root)} is a built dataset. The order is INPUT, then OUTPUT.")


def check_apart(source: Folder, output: Folder) -> None:
    inner, outer = (
        Path(os.path.realpath(folder.root) if isinstance(folder, LocalFolder) else folder.root)
        for folder in (source, output)
    )
    if inner.is_relative_to(outer):
        raise UsageError(f"The input {quoted(source.root)} is the output, or lies inside it. Choose another output.")
    if isinstance(output, LocalFolder) and os.path.isfile(output.root):
        raise BuildError(f"The output {quoted(output.root)} is a file. Choose a new or empty folder.")
