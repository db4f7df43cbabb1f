"""Reading the layout of the folders, and labelling by it."""

from beam_pipeline.pipeline.elements import Inspected, Labelled, Many, One
from beam_pipeline.pipeline.flow import Flow
from beam_pipeline.pipeline.run import Run
from beam_pipeline.planning.refusals import InputCounts
from beam_pipeline.sources.folders import Layout


def AssignLabels(
    samples: Many[Inspected], flow: Flow, run: One[Run]
) -> tuple[Many[Labelled], Many[Labelled], One[Layout]]:
    """Adds the targets, and a split that a folder gives. Returns the new images, all other samples, and the layout."""
    nothing = run | "NoFiles" >> flow.Map(_no_files)  # so that an input without any is checked too
    counts = (samples, nothing) | "CountFolders" >> flow.Count(InputCounts, InputCounts.add)
    layout = counts | "ReadLayout" >> flow.Map(_layout, run)
    labelled = samples | "Label" >> flow.Map(_label, layout)
    return labelled | "NewImages" >> flow.Map(_new), labelled | "TheRest" >> flow.Map(_rest), layout


def _no_files(run: Run) -> Inspected:
    return Inspected()


def _layout(counts: InputCounts, run: Run) -> Layout:
    request = run.request
    with run.may_refuse():
        counts.files.check_missing(run.settings)  # first, since --allow-removals would be no remedy
        if run.latest and not request.allow_removals:
            counts.check_losses(request.input.root, run.latest)
        doubt_classes = not run.latest and request.options.get("label") is None  # nobody has said what the folders are
        layout = counts.layout(request.input.root, run.settings, run.previous, doubt_classes)
    run.advance("Planning")
    return layout


def _label(samples: Inspected, layout: Layout) -> Labelled:
    return Labelled(layout.apply(samples))


def _new(samples: Labelled) -> Labelled:
    return Labelled(sample for sample in samples if sample.is_new_image)


def _rest(samples: Labelled) -> Labelled:
    return Labelled(sample for sample in samples if not sample.is_new_image)
