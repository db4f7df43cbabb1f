"""Reading the layout of the folders, and labelling by it."""

from beam_pipeline.pipeline import flow
from beam_pipeline.pipeline.elements import Inspected, Labelled, no_files
from beam_pipeline.pipeline.flow import Many, One, stage
from beam_pipeline.pipeline.run import Run
from beam_pipeline.pipeline.sizes import Partitions
from beam_pipeline.planning.deciding import with_mask_classes
from beam_pipeline.planning.groups import by_group, united
from beam_pipeline.planning.input_counts import InputCounts, RunContext
from beam_pipeline.sources.annotations.source import AnnotationSources
from beam_pipeline.sources.archives.findings import ArchiveFindings
from beam_pipeline.sources.labels.folders import Layout
from beam_pipeline.sources.tables.table import Tables


@stage
def AssignLabels(
    samples: Many[Inspected],
    run: One[Run],
    archives: One[ArchiveFindings],
    tables: One[Tables] | None = None,
    by_groups: One[Partitions] | None = None,
    annotations: One[AnnotationSources] | None = None,
) -> tuple[Many[Labelled], One[Layout]]:
    """Adds the targets, and a split where the input gives one. Also returns the layout.

    With `by_groups`, an image also takes the generated split that its group already has.
    """
    nothing = run | "NoFiles" >> flow.Map(no_files)  # so that an input without any is checked too
    counts = (samples, nothing) | "CountFolders" >> flow.Count(InputCounts, _count, run)
    layout = counts | "ReadLayout" >> flow.Map(_layout, run, archives, tables, annotations)
    labelled = samples | "Label" >> flow.Map(_label, layout)
    if by_groups is not None:
        labelled = (
            labelled | "ByGroup" >> flow.Regroup(Labelled, by_group, by_groups) | "Unite" >> flow.Map(_unite, run)
        )
    return labelled, layout


def _count(counts: InputCounts, samples: Inspected, run: Run) -> None:
    with run.may_refuse():
        counts.add(samples, run.settings, run.latest)


def _layout(
    counts: InputCounts,
    run: Run,
    archives: ArchiveFindings,
    tables: Tables | None,
    annotations: AnnotationSources | None,
) -> Layout:
    request, has_label = run.request, run.request.has_label_option
    context = RunContext(
        request.input.root, run.settings, run.latest, run.previous, has_label, request.allow_removals, archives
    )
    with run.may_refuse():
        layout = counts.layout(context, tables or (), annotations or ())
    run.advance("Planning")
    return layout


def _label(samples: Inspected, layout: Layout) -> Labelled:
    rule, has_masks = layout.reading.decided.masks, layout.settings.has_class_masks
    return Labelled(layout.apply(with_mask_classes(samples, rule) if has_masks else samples))


def _unite(samples: Labelled, run: Run) -> Labelled:
    return Labelled(united(samples, run.settings.generated_splits))
