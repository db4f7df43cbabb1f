"""Opening many files at once, for `build` and `plan` alike."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from beam_pipeline.images import headers, identity
from beam_pipeline.settings import Settings
from beam_pipeline.storage.folder import Folder
from beam_pipeline.store.rows import LISTED, Row


def probe_new(root: Folder, rows: list[Row], settings: Settings) -> list[Row]:
    def inspect(row: Row) -> Row:
        row = headers.probe(root, row, settings)
        return identity.with_fingerprint(root, row) if settings.compares_files else row

    return _apply(root, rows, inspect, {row.path for row in rows if row.status == LISTED})


def digest_some(root: Folder, rows: list[Row], paths: set[str]) -> list[Row]:
    return _apply(root, rows, lambda row: identity.with_digest(root, row), paths)


def _apply(root: Folder, rows: list[Row], change: Callable[[Row], Row], paths: set[str]) -> list[Row]:
    chosen, others = [row for row in rows if row.path in paths], [row for row in rows if row.path not in paths]
    if root.parallel_requests == 1:
        return others + [change(row) for row in chosen]
    with ThreadPoolExecutor(root.parallel_requests) as pool:
        return others + list(pool.map(change, chosen))
