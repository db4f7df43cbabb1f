"""Refusing an update that has lost most of the dataset's images, or most of one kind of target."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from beam_pipeline.errors import BuildError
from beam_pipeline.format.manifest import Overview
from beam_pipeline.format.reasons import REJECTED, WRITTEN
from beam_pipeline.format.samples import RawLabels, Sample
from beam_pipeline.format.upgrade import has_old_rules
from beam_pipeline.options.settings import Settings
from beam_pipeline.sources.inputs.selection import is_too_small
from beam_pipeline.sources.labels.folders import FOLDER, TABLE, label_source
from beam_pipeline.sources.labels.split_folders import split_of
from beam_pipeline.tally import Smallest, Tally
from beam_pipeline.targets import KINDS, Targets
from beam_pipeline.targets.values import Values
from beam_pipeline.text import counted, quoted

_Kind = str | int  # a number is the position of a column of values
_ROW = "row or annotation"
_WHOLE_KINDS = [kind for kind in KINDS if kind.is_optional and kind.name != Values.name]  # values count by column
_DROPPED = "excluded", "unlisted", "backup", "mask", "too_small"
_ADVICE = "If they are meant to go, add --allow-removals."


@dataclass
class Losses(Tally):
    """A rebuild compares no paths, and an edited file is not compared with its old row. There only the counts tell."""

    images: Counter[str | None] = field(default_factory=Counter)  # "present", "gone"; and files by reason
    had: Counter[_Kind] = field(default_factory=Counter)  # images of the previous version, by kind of target
    have: Counter[_Kind] = field(default_factory=Counter)
    gone: Counter[_Kind] = field(default_factory=Counter)  # with their images
    stripped: Counter[_Kind] = field(default_factory=Counter)  # from images that stay
    examples: Smallest[str] = field(default_factory=lambda: Smallest(1))

    def add(self, samples: Iterable[Sample], settings: Settings, had_fields: bool) -> None:
        """`had_fields` if Parquet's rows or a WebDataset's keys gave targets."""
        has_targets = settings.lists_images or settings.captions or had_fields
        for sample in samples:
            was_written = bool(sample.stored or (sample.change and sample.change.shard))
            reason = "too_small" if is_too_small(sample, settings.min_side) else sample.reason
            is_present = (sample.is_image and not reason) or sample.status == REJECTED
            self.images["present" if is_present else reason] += 1
            self.images["gone"] += was_written and (sample.is_removed or reason in _DROPPED)
            if has_targets and (is_present or sample.is_removed):
                self._add_targets(sample, was_written, settings)

    def _add_targets(self, sample: Sample, was_written: bool, settings: Settings) -> None:
        before = set(_stored_kinds(sample, settings)) if was_written and (sample.stored or sample.is_removed) else set()
        self.had.update(before)
        if sample.is_removed:
            self.gone.update(before)
        elif sample.is_image:
            self.have.update(now := set(_given_kinds(sample, settings)))
            for kind in before - now:
                self.stripped[kind] += 1
                self.examples.add(kind, sample.path)
        else:
            self.images["rejected"] += 1

    def check_images(self, source: str, latest: Overview) -> None:
        had = latest.counts[WRITTEN]
        no_longer_images = (self.images["backup"] + self.images["mask"]) * has_old_rules(latest)
        lost = max(self.images["gone"], had - self.images["present"] - no_longer_images)
        if lost > had / 2:
            or_else = ", or are excluded" * bool(self.images["excluded"])
            or_else += ", or have no row in a table and no annotation" * bool(self.images["unlisted"])
            or_else += ", or are below --min-side" * bool(self.images["too_small"])
            or_else += ", or now count as masks or backups" * bool(self.images["mask"] + self.images["backup"])
            raise BuildError(
                f"{lost:,} of the dataset's {counted(had, 'image')} are no longer in {quoted(source)}{or_else}. "
                f"Check that it is the right folder and that its disk is mounted. {_ADVICE}"
            )

    def check_targets(self, latest: Overview, settings: Settings, kinds: list[str]) -> None:
        """`kinds` are those that the options and annotations give. A kind whose option was cleared may go."""
        published, fewer_images = _published(latest), max(0, latest.counts[WRITTEN] - self.images["present"])
        for kind, noun in _nouns(settings, latest, kinds).items():
            had = max(self.had[kind], published.get(kind, 0))
            fewer = had - self.have[kind] - self.images["rejected"]
            lost = max(self.stripped[kind] + self.gone[kind], fewer)
            if lost > had / 2 and (self.stripped[kind] or fewer > fewer_images):
                such = f", such as {quoted(self.examples[kind][0])}" if self.examples[kind] else ""
                raise BuildError(
                    f"{lost:,} of the {counted(had, 'image')} that had {noun} no longer do{such}. Check that the "
                    f"tables, captions and annotations are all there, and whole. {_ADVICE}"
                )


def _nouns(settings: Settings, latest: Overview, kinds: list[str]) -> dict[_Kind, str]:
    roles = settings.roles
    asked_for = {
        _ROW: (settings.lists_images and latest.settings.lists_images, "a row or an annotation"),
        "label": ("label" in (*roles, *latest.archives.get("gives", ())), "a class"),
        **{kind.name: (kind.name in kinds, kind.noun) for kind in _WHOLE_KINDS},
        "group": ("group" in roles, "a group"),
        "split": ("split" in roles, "a split in their row"),
    }
    values = latest.values if list(roles.get("values", ())) == latest.values else []
    nouns: dict[_Kind, str] = {kind: noun for kind, (is_asked_for, noun) in asked_for.items() if is_asked_for}
    return nouns | {at: f"a value in {quoted(name)}" for at, name in enumerate(values)}


def _published(latest: Overview) -> dict[_Kind, int]:
    counts: dict[_Kind, int] = {kind: sum(splits.values()) for kind, splits in latest.target_counts.items()}
    counts |= {at: found["images"] for at, found in enumerate(latest.value_ranges)}
    return counts | {"label": sum(map(sum, latest.class_counts.values())), _ROW: latest.named_images}


def _stored_kinds(sample: Sample, settings: Settings) -> Iterator[_Kind]:
    targets = sample.targets
    yield from _kinds(targets, targets.label, is_named=not targets.unlisted)
    if "split" in settings.roles and sample.split != "train" and sample.split not in settings.generated_splits:
        yield "split"


def _given_kinds(sample: Sample, settings: Settings) -> Iterator[_Kind]:
    raw, source = sample.raw or RawLabels(), label_source(sample, settings)
    label = raw.targets.label if source == TABLE else sample.folder if source == FOLDER else source
    yield from _kinds(raw.targets, label, is_named=bool(raw.tables or raw.annotations))
    if "split" in settings.roles and (raw.split or (raw.table_split or split_of(sample.path)) == sample.split):
        yield "split"


def _kinds(targets: Targets, label: str | None, is_named: bool) -> Iterator[_Kind]:
    yield from (kind for kind, value in {_ROW: is_named, "label": label, "group": targets.group}.items() if value)
    yield from (kind.name for kind in _WHOLE_KINDS if kind.is_present(getattr(targets, kind.name)))
    yield from (at for at, value in enumerate(targets.values) if value is not None)
