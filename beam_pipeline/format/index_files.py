"""The indexes of the input's archives, which the output keeps from one build to the next."""

from collections.abc import Collection

from beam_pipeline.filesystems.folder import Folder
from beam_pipeline.format import names


def kept(output: Folder) -> set[str]:
    return {name for name, _ in output.walk(names.INDEXES)}


def discard_others(output: Folder, in_use: Collection[str]) -> None:
    """The caller holds the output."""
    output.discard(sorted(kept(output).difference(in_use)))
