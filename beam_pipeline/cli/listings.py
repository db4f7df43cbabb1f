"""The lists that `info` makes from the files table."""

import json
import sys
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

from beam_pipeline.errors import DatasetError
from beam_pipeline.filesystems.folder import Folder
from beam_pipeline.format import table
from beam_pipeline.format.manifest import Manifest
from beam_pipeline.format.reasons import NO_FILE, REJECTED
from beam_pipeline.format.samples import Sample
from beam_pipeline.planning.look_alikes.counts import Verdict, groups_in
from beam_pipeline.text import counted, printable, stored_name


class Listing(NamedTuple):
    rows: list[dict[str, Any]]
    total: str  # in words


def show(listing: Listing, as_json: bool) -> None:
    if as_json:
        print(json.dumps([row | {"path": stored_name(row["path"])} for row in listing.rows], indent=1))
        return
    for row in listing.rows:
        print("\t".join(printable("" if value is None else str(value)) for value in row.values()))
    print(f"{listing.total}.", file=sys.stderr)


def rejected(output: Folder, manifest: Manifest) -> Listing:
    rows = _reasons(_samples(output, manifest, False), lambda it: it.reason if it.status == REJECTED else None)
    return Listing(rows, counted(len(rows), "rejected file"))


def unmatched(output: Folder, manifest: Manifest) -> Listing:
    rows = _reasons(_samples(output, manifest, manifest.settings.unlisted != "ignore"), _mismatch)
    return Listing(rows, f"{len(rows):,} unmatched")


def look_alikes(output: Folder, manifest: Manifest) -> Listing:
    """The groups in several splits come first, then those with different labels, then the largest."""
    if manifest.look_alikes is None:
        raise DatasetError(
            f"Version {manifest.version} was not searched for look-alikes. Build again with --look-alikes group, "
            "which decodes each image once and moves none."
        )
    groups = groups_in(it for it in _samples(output, manifest, True) if it.is_image or it.reason == "look_alike")
    groups.sort(key=lambda group: Verdict.of([it for it in group if it.is_image] or group))
    rows = [
        {"group": number, "path": it.path, "split": it.split if it.is_image else None, "label": it.label}
        | {"height": it.size[0], "width": it.size[1], "status": it.status}
        for number, group in enumerate(groups, 1)
        for it in group
    ]
    return Listing(rows, f"{counted(len(rows), 'look-alike')} in {counted(len(groups), 'group')}")


def _samples(output: Folder, manifest: Manifest, with_images: bool) -> Iterator[Sample]:
    parts = set(manifest.files) - {shard.table for shard in manifest.shards if not with_images}
    return (sample for part in parts for sample in table.read_part(output, part))


def _reasons(samples: Iterable[Sample], why: Callable[[Sample], str | None]) -> list[dict[str, Any]]:
    found = sorted((sample.path, reason, sample.detail) for sample in samples if (reason := why(sample)))
    return [{"path": path, "reason": reason, "detail": detail} for path, reason, detail in found]


def _mismatch(sample: Sample) -> str | None:
    if sample.is_image:
        return "unlisted" if sample.targets.unlisted else None
    return sample.reason if sample.reason in (NO_FILE, "unlisted", "caption_without_image") else None
