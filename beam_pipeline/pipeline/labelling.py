"""Reading the layout of the folders, and labelling by it."""

from typing import Any

import apache_beam as beam
from apache_beam.pvalue import AsSingleton

from beam_pipeline.pipeline.blocks import Block, Count, Merge
from beam_pipeline.pipeline.run import Run
from beam_pipeline.pipeline.stage import Stage
from beam_pipeline.planning.changes import Survey
from beam_pipeline.sources.folders import Layout


class AssignLabels(Stage):
    """Blocks of probed rows in; out, the labelled blocks, the Layout, and the number of rows."""

    def __init__(self, run: beam.PCollection) -> None:
        super().__init__()
        self._run = run

    def expand(self, blocks: beam.PCollection) -> tuple[beam.PCollection, beam.PCollection, beam.PCollection]:
        nothing = self._run | "Nothing" >> beam.Map(_no_rows)  # an input without files is surveyed too
        survey = (blocks, nothing) | Merge() | "Survey" >> Count(Survey, Survey.add)
        layout = survey | "ReadLayout" >> beam.Map(_layout, AsSingleton(self._run))
        labelled = blocks | "Label" >> beam.Map(_label, AsSingleton(layout))
        return labelled, layout, survey | "Rows" >> beam.Map(lambda survey: survey.rejects.statuses.total())


def _layout(survey: Survey, run: Run) -> Any:
    def checked() -> Layout:
        source = run.request.input.root
        survey.rejects.check_missing(run.settings)  # first, since --allow-removals would be no remedy
        if run.latest and not run.request.allow_removals:
            survey.check_losses(source, run.latest)
        return survey.layout(source, run.settings, run.previous, not run.latest and not run.request.label_given)

    layout = run.refusing(checked)
    run.advance("Planning")
    return layout


def _no_rows(_: Run) -> Block:
    return Block([])


def _label(block: Block, layout: Layout) -> Block:
    return Block(layout.apply(block.rows))
