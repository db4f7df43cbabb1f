"""What the input as a whole says about its pixels, its masks and its objects."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from beam_pipeline.errors import BuildError
from beam_pipeline.format.decisions import UNDECIDED, Decisions, MaskRule
from beam_pipeline.format.manifest import Overview
from beam_pipeline.format.samples import Sample
from beam_pipeline.imaging.masks.classes import classes_of
from beam_pipeline.options.settings import Settings
from beam_pipeline.planning import splits
from beam_pipeline.planning.mask_counts import NewMasks
from beam_pipeline.planning.mask_rules import choose_rule
from beam_pipeline.planning.scans import ScanCounts
from beam_pipeline.sources.annotations.source import Surveyed
from beam_pipeline.tally import Tally
from beam_pipeline.targets.boxes import OUTLINED


@dataclass
class Evidence(Tally):
    scans: ScanCounts = field(default_factory=ScanCounts)
    masks: NewMasks = field(default_factory=NewMasks)
    images: Counter[str] = field(default_factory=Counter)  # by a class of `splits.spread_classes`, without new masks
    has_outlines: set[bool] = field(default_factory=set)  # the answers of the images that have objects

    def add(self, samples: list[Sample], settings: Settings) -> None:
        self.scans.add(samples)
        if not settings.is_annotated:
            return
        self.masks.add(samples)
        for sample in samples:
            if sample.is_image and (raw := sample.raw):
                if (boxes := raw.targets.boxes) and boxes.names:
                    self.has_outlines.add(OUTLINED in boxes.notes)
                if settings.split and (raw.split or raw.table_split or "train") == "train":
                    self.images.update(splits.spread_classes(boxes, () if raw.mask else sample.mask_classes))

    def decide(self, settings: Settings, previous: Overview | None, annotations: Sequence[Surveyed]) -> Decisions:
        before, rule = previous.decided if previous else UNDECIDED, None
        if settings.has_class_masks:
            table = next((survey.mask_classes for _, survey in annotations if survey.mask_classes), None)
            rule = choose_rule(self.masks, table, before.masks, previous.mask_values if previous else [])
        if settings.segment and self.has_outlines == {False} and not any(it.draws_rectangles for it, _ in annotations):
            raise BuildError(
                "--segment draws the objects' polygons, and the annotations have only boxes. Export them with their "
                "polygons, or give masks with --masks in place of --annotations, or give --segment none."
            )
        return Decisions(self.scans.white(settings, before), self.scans.alpha(settings, before), rule)

    def rare_classes(self, settings: Settings, rule: MaskRule | None) -> frozenset[str]:
        if not settings.split:
            return frozenset()
        most = Counter[int]()  # a class may have several keys, as along soft edges, and they share their files
        for entry, files in self.masks.files.items():
            if (number := classes_of(rule or MaskRule(), entry.form, [entry.key], [entry.colour])[0]) is not None:
                most[number] = max(most[number], files)
        in_masks = {name: files for number, files in most.items() for name in splits.spread_classes(None, [number])}
        return splits.rare_classes(self.images + Counter(in_masks), settings.split)


def with_mask_classes(samples: Iterable[Sample], rule: MaskRule | None) -> Iterable[Sample]:
    """For --split and `plan`, which need them before any mask is stored."""
    for sample in samples:
        if sample.raw and (mask := sample.raw.mask):
            found = {it for it in classes_of(rule or MaskRule(), mask.form, mask.keys, mask.colours) if it is not None}
            sample = sample._replace(facts=sample.facts._replace(mask_classes=tuple(sorted(found))))
        yield sample
