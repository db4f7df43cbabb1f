"""Joining the images with their boxes and masks."""

from collections.abc import Iterator

from beam_pipeline.format import upgrade
from beam_pipeline.format.samples import Sample
from beam_pipeline.imaging.decoding.inspection import for_each
from beam_pipeline.options.settings import Settings
from beam_pipeline.pipeline import flow
from beam_pipeline.pipeline.elements import Annotations, Inspected, SamplesAndAnnotations, no_files
from beam_pipeline.pipeline.flow import Many, One, stage
from beam_pipeline.pipeline.pixel_facts import with_read_masks
from beam_pipeline.pipeline.run import Run
from beam_pipeline.pipeline.sizes import Partitions
from beam_pipeline.sources.annotations.combining import annotated, with_folder_split, without_image
from beam_pipeline.sources.annotations.mask_names import namings_by_split
from beam_pipeline.sources.annotations.pairing import ImageFolders, pair
from beam_pipeline.sources.annotations.source import Annotation, AnnotationSources, Surveyed
from beam_pipeline.sources.names import comparable, name_hash
from beam_pipeline.sources.tables.matching import as_unlisted

_STAGE = "Reading annotations"


@stage
def JoinAnnotations(
    samples: Many[Inspected], run: One[Run], unpacked: One[Run], partitions: One[Partitions], settings: Settings
) -> tuple[Many[Inspected], One[AnnotationSources]]:
    """Adds each image's annotations, and a sample for each annotation that names none. Also gives the sources.

    One worker reads a COCO file, or lists a folder. A file of one image's own is read where it has met that image,
    and a new mask is decoded there. `unpacked` is the run that finds them in archives too.
    """
    sources = unpacked | "Survey" >> flow.Map(_survey)
    nothing = run | "NoFiles" >> flow.Map(no_files)
    folders = (samples, nothing) | "CountFolders" >> flow.Count(ImageFolders, ImageFolders.add, sources, settings)
    annotations = sources | "ListAnnotations" >> flow.FlatMap(_list, folders if settings.masks else None, run)
    by_name = flow.Regroup(SamplesAndAnnotations, (_files_by_name, _annotations_by_name), partitions)
    return (samples, annotations) | "ByName" >> by_name | "Match" >> flow.Map(_match, sources, folders, run), sources


def _survey(run: Run) -> AnnotationSources:
    run.advance(_STAGE)
    with run.may_refuse():
        sources = AnnotationSources(Surveyed(source, source.survey()) for source in run.request.find_annotations())
    sources.names = (*(run.settings.annotations or ()), *(run.settings.masks or ()))
    return sources


def _list(sources: AnnotationSources, folders: ImageFolders | None, run: Run) -> Iterator[Annotations]:
    with run.may_refuse():
        for source, survey in sources:
            annotations = source.annotations()
            if folders and survey.sampled_masks:
                image_of = namings_by_split(survey.sampled_masks, folders.affixes)
                annotations = (mask._replace(image=image_of(mask.image)) for mask in annotations)
            for block in Annotations.of(annotations, run.request.sizes.samples):
                run.count("join", annotations=len(block))
                run.advance(_STAGE)
                yield block


def _files_by_name(samples: Inspected) -> Iterator[tuple[int, Sample]]:
    return ((name_hash(comparable(sample.path)), sample) for sample in samples)


def _annotations_by_name(annotations: Annotations) -> Iterator[tuple[int, Annotation]]:
    return ((name_hash(annotation.image), annotation) for annotation in annotations)


def _match(items: SamplesAndAnnotations, surveyed: AnnotationSources, folders: ImageFolders, run: Run) -> Inspected:
    (samples, annotations), sources, root = items.apart(), [source for source, _ in surveyed], run.request.input
    with run.may_refuse():
        by_path, unmatched = pair(samples, annotations, sources, root.root, folders)
        named = [upgrade.with_known_geometry(sample) for sample in samples if sample.path in by_path]
        named = for_each(root, named, lambda it: annotated(it, by_path[it.path], sources, run.settings))
    others = [sample for sample in samples if sample.path not in by_path]
    others = [it if it.raw and it.raw.tables else as_unlisted(it, run.settings) for it in others]
    files = [*named, *others] if run.settings.layout == "classes" else list(map(with_folder_split, named + others))
    files = with_read_masks(files, run) if run.settings.masks else files
    run.advance("Matching annotations", len(named))
    return Inspected([*files, *(without_image(it, sources[it.source]) for it in unmatched)])
