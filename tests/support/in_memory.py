"""Builds without Beam: the real checks, stages and shards, with numpy's statistics and no exported graph.

builds/test_parity.py shows that such a build equals one on Beam.
"""

from unittest import mock

import beam_pipeline
from beam_pipeline.build import carry_out, make_request
from beam_pipeline.pipeline import in_memory, local
from beam_pipeline.pipeline.sizes import BlockSizes
from beam_pipeline.progress import Progress

TINY = BlockSizes(
    samples=3,
    most_keys=11,
    buffered=7,
    buffered_per_key=1,
    fingerprint_matches=3,
    files_per_process=10,
    seconds_per_process=0.001,
)


def engine():
    """While it is entered, every local build of this process runs in memory."""
    return mock.patch.object(local, "run_graph", in_memory.run_graph)


def build(*arguments, **options):
    with engine():
        return beam_pipeline.build(*arguments, **options)


def build_in_tiny_blocks(built, **options):
    with engine():
        carry_out(make_request(built.input, built.output, options, workers=2, sizes=TINY), Progress())
