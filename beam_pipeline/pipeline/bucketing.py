"""Fixing classes and buckets, and sending each image to its shard."""

from collections.abc import Iterator
from typing import Any

import apache_beam as beam
from apache_beam.pvalue import AsSingleton

from beam_pipeline.format.rows import Row
from beam_pipeline.pipeline.blocks import Block, Count, Regroup
from beam_pipeline.pipeline.run import Run
from beam_pipeline.pipeline.stage import Stage
from beam_pipeline.planning.census import Census, Frame, Load, placed
from beam_pipeline.planning.shards import ShardPlan, plan_shards
from beam_pipeline.settings import Settings


class PlanBuckets(Stage):
    """Blocks of rows with splits in; out, the blocks with buckets, and the Frame."""

    def __init__(self, run: beam.PCollection, settings: Settings) -> None:
        super().__init__()
        self._run, self._settings = run, settings

    def expand(self, blocks: beam.PCollection) -> tuple[beam.PCollection, beam.PCollection]:
        census = blocks | "Census" >> Count(Census, Census.add, self._settings)
        frame = census | "Plan" >> beam.Map(_frame, AsSingleton(self._run))
        return blocks | "Place" >> beam.Map(_place, AsSingleton(frame), self._settings), frame


class AssignShards(Stage):
    """Blocks of placed rows in; out, a block for each task, the blocks that need no writing, and the ShardPlan."""

    def __init__(self, run: beam.PCollection, frame: beam.PCollection, settings: Settings) -> None:
        super().__init__()
        self._run, self._frame, self._settings = run, frame, settings

    def expand(self, blocks: beam.PCollection) -> tuple[beam.PCollection, beam.PCollection, beam.PCollection]:
        load = blocks | "Load" >> Count(Load, Load.add, self._settings)
        plan = load | "Plan" >> beam.Map(_plan, AsSingleton(self._run), AsSingleton(self._frame))
        tasks = blocks | "ByTask" >> Regroup(_by_task, AsSingleton(plan))
        return tasks, blocks | "Settled" >> beam.Map(_settled, AsSingleton(plan)), plan


def _frame(census: Census, run: Run) -> Any:
    run.refusing(lambda: census.rejects.check(run.settings))  # bad headers alone may already be too many
    return census.frame(run.settings, run.previous)


def _place(block: Block, frame: Frame, settings: Settings) -> Block:
    return Block(placed(block.rows, frame.buckets, settings))


def _plan(load: Load, run: Run, frame: Frame) -> Any:
    arriving = {group: (images, load.bytes[group]) for group, images in load.images.items()}
    old = run.previous.shards if run.previous else []
    return plan_shards(arriving, load.staying, old, run.damaged, frame.buckets, run.version, run.settings)


def _by_task(rows: list[Row], plan: ShardPlan) -> Iterator[tuple[Any, Row]]:
    # A plain tuple, because a key's encoding must be the same on every worker.
    return ((tuple(task), row) for row in rows if row.is_image and (task := plan.task(row)))


def _settled(block: Block, plan: ShardPlan) -> Block:
    return Block([row for row in block.rows if not (row.is_image and plan.task(row))])
