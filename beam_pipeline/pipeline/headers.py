"""Reading the headers of new files, for the two stages that meet such files."""

from beam_pipeline.format.reasons import REJECTED
from beam_pipeline.format.samples import Sample
from beam_pipeline.imaging.decoding.inspection import read_headers
from beam_pipeline.pipeline.run import Run
from beam_pipeline.planning.changes import needs_opening


def with_headers(samples: list[Sample], run: Run) -> list[Sample]:
    """Opens each file that has no header yet and is not left out."""
    opened = read_headers(run.request.files, list(filter(needs_opening, samples)), run.settings)
    sizes = [sample.source.bytes for sample in opened if sample.is_image]
    run.count("probe", files=len(opened), images=len(sizes), rejects=sum(s.status == REJECTED for s in opened))
    run.expect_work(images=len(sizes), bytes=sum(sizes))
    return [sample for sample in samples if not needs_opening(sample)] + opened
