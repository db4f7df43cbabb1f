"""Where a dataset's files are read from, and what is said of damaged ones."""

import contextlib
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeVar

from beam_pipeline.errors import DatasetError, StorageError
from beam_pipeline.filesystems.local import LocalFolder
from beam_pipeline.format import names, versions
from beam_pipeline.format.manifest import Manifest, Shard
from beam_pipeline.text import quoted

T = TypeVar("T")

# Each follows the name of a shard.
DAMAGED = "is damaged, or could not be read to its end. Run `beam-pipeline verify`, then `build` to restore it."
UNDECODABLE = "cannot be decoded. Run `beam-pipeline build --rebuild`."
_RESTORE = "Run `beam-pipeline build` again to restore it."


def pruned_message(location: str, version: int) -> str:
    return (
        f"Version {version} of {quoted(location)} was pruned while it was open, so its files are gone. "
        "Open the dataset again for the current version, and give `prune` a higher --keep while training runs."
    )


def missing(shard_path: str) -> DatasetError:
    return DatasetError(f"The shard {quoted(shard_path)} is missing. {_RESTORE}")


def check_size(path: str, size: int | None, shard: Shard) -> None:
    """`size` is None if there is no such file."""
    if size is None:
        raise missing(path)
    if size != shard.bytes:
        raise DatasetError(
            f"The shard {quoted(path)} is damaged: it has {size:,} bytes, not {shard.bytes:,}. {_RESTORE}"
        )


def read_file(path: str) -> bytes | None:
    """None if there is no such file."""
    parts = read_parts(path, [(0, -1)])
    return parts[0] if parts else None


def read_parts(path: str, places: Iterable[tuple[int, int]]) -> list[bytes] | None:
    """Takes offsets and lengths."""
    try:
        with open(path, "rb", buffering=64) as stream:
            parts = []
            for offset, length in places:
                stream.seek(offset)
                parts.append(stream.read(length))
            return parts
    except (FileNotFoundError, NotADirectoryError):
        return None
    except OSError as error:
        raise StorageError(f"Could not read {quoted(path)}: {error.strerror}. Fix that, and run again.") from error


class Files:
    """A dataset in a local or mounted folder. Subclasses have other places."""

    damage_advice = ""  # follows DAMAGED
    is_fetched = False  # whether files come from elsewhere than `root`, or over a network
    is_streamed = False  # whether reading a record by itself costs a request

    def __init__(self, root: str) -> None:
        self.location = root
        self.root = root  # what readers put before the manifest's paths

    def manifest(self, version: int | None) -> Manifest:
        return versions.load(LocalFolder(self.root), version)

    def holds(self, name: str) -> bool:
        """Whether the dataset itself has that file, whatever a copy of it has."""
        return os.path.exists(f"{self.root}/{name}")

    @contextlib.contextmanager
    def noticing_pruning(self, version: int) -> Iterator[None]:
        """Explains a missing file, if that is the cause. `prune` deletes a version's manifest before its shards."""
        try:
            yield
        except DatasetError:
            if self.holds(names.version(version)) or not self.holds(names.MANIFEST):
                raise
            raise DatasetError(pruned_message(self.location, version)) from None

    def provide_shards(self, shards: Sequence[Shard]) -> None:
        """Sees to it that they can be read under `root`. Fails now, and not an hour into the epoch."""
        for shard in shards:
            path = f"{self.root}/{shard.path}"
            check_size(path, os.path.getsize(path) if os.path.exists(path) else None, shard)

    def read_whole(self, name: str, parse: Callable[[bytes], T]) -> T:
        """`parse` gets no bytes if the file is missing, and raises DatasetError if they are wrong."""
        return parse(read_file(f"{self.root}/{name}") or b"")

    def read_columns(self, name: str, columns: Sequence[str]) -> Any:
        """Of a part of the files table, checked, as a pyarrow Table."""
        from beam_pipeline.format import table  # it needs pyarrow

        return table.read_columns(LocalFolder(self.root), name, columns)
