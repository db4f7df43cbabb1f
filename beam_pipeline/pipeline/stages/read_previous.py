"""Reading the version that this one builds on."""

from collections.abc import Iterator

from beam_pipeline.errors import DatasetError
from beam_pipeline.format import last_check, names, table, versions
from beam_pipeline.format.manifest import ShardEntry
from beam_pipeline.format.verify import damaged_shards
from beam_pipeline.pipeline import flow
from beam_pipeline.pipeline.elements import Listed, OldShards
from beam_pipeline.pipeline.flow import Many, One, stage
from beam_pipeline.pipeline.run import Run
from beam_pipeline.planning.changes import PREVIOUS, RECHECKED
from beam_pipeline.planning.shards import OldShard


@stage
def ReadPreviousVersion(run: One[Run]) -> tuple[Many[Listed], Many[OldShards]]:
    """Returns its samples, marked PREVIOUS or RECHECKED, and its shards. A first build and a rebuild have neither."""
    parts, shards = run | "ReadManifest" >> flow.Fork(_read_manifest)
    return parts | "SpreadParts" >> flow.Spread() | "ReadParts" >> flow.FlatMap(_read_part, run), shards


def _read_manifest(run: Run) -> Iterator[str | OldShards]:
    if not run.previous:
        return
    output = run.request.output
    with run.may_refuse():  # by number: a step that is repeated after the commit would find a newer one
        manifest = versions.load(output, run.previous.version if versions.kept_versions(output) else None)
    damaged = damaged_shards(output, manifest)
    shards = (OldShard(ShardEntry(s, manifest.digests[s.table]), s.path in damaged) for s in manifest.shards)
    yield from OldShards.of(shards, run.request.sizes.samples)
    yield from (*manifest.files, *manifest.absent)
    if checked := last_check.load(output, manifest):
        yield from checked.parts


def _read_part(part: str, run: Run) -> Iterator[Listed]:
    change = RECHECKED if part.startswith(names.RECHECKED) else PREVIOUS
    with run.may_refuse():
        try:
            samples = table.read_part(run.request.output, part)
        except DatasetError:
            if change == PREVIOUS:
                raise
            samples = []  # those files are compared again
    return Listed.of((sample._replace(change=change) for sample in samples), run.request.sizes.samples)
