"""The writer of one task's shards. It reads its own images, so only their paths have crossed a shuffle."""

import dataclasses
import hashlib
import importlib.metadata
import itertools
import marshal
import os
from collections.abc import Iterator
from typing import Any

import tensorflow as tf

from beam_pipeline import release
from beam_pipeline.filesystems.folder import Missing
from beam_pipeline.format import completions, names, table, upgrade
from beam_pipeline.format.decisions import MaskRule
from beam_pipeline.format.manifest import Shard, ShardEntry
from beam_pipeline.format.reasons import REJECTED
from beam_pipeline.format.records import SOURCE_WINDOW
from beam_pipeline.format.samples import Sample, Source
from beam_pipeline.format.shards import OldRecords, Record, WrittenShard, write_shards
from beam_pipeline.imaging.graph import encoder, examples
from beam_pipeline.imaging.masks import files, fitting
from beam_pipeline.imaging.masks.problems import BadMask
from beam_pipeline.imaging.views import view_of
from beam_pipeline.options.settings import OPTIONS
from beam_pipeline.pipeline import threads
from beam_pipeline.pipeline.elements import ShardTask
from beam_pipeline.pipeline.run import Run
from beam_pipeline.planning.dataset import DatasetPlan
from beam_pipeline.planning.shards import record_order
from beam_pipeline.planning.statistics import ExportedGraph
from beam_pipeline.planning.target_counts import stored_image
from beam_pipeline.sources.archives.unpacked import Unpacked
from beam_pipeline.targets import KINDS, TABLE_KINDS
from beam_pipeline.targets.boxes import Boxes, Objects
from beam_pipeline.targets.features import Features
from beam_pipeline.targets.kind import View
from beam_pipeline.targets.segmentation import Segmentation


class ShardWriter:
    def __init__(
        self, task: ShardTask, run: Run, dataset: DatasetPlan, total: int, graph: ExportedGraph | None
    ) -> None:
        """`total` is the number of images of all tasks."""
        self.run, self.output, self.total, self.graph = run, run.request.output, total, graph
        old, self.decided = task.old, dataset.reading.decided
        numbered = {kind.name: getattr(dataset, kind.names_key) if kind.names_key else () for kind in KINDS}
        self.ids = {kind: {name: number for number, name in enumerate(names)} for kind, names in numbered.items()}
        samples = old.edited(table.read_part(self.output, old.entry.shard.table)) if old else task.samples
        self.samples = sorted(samples, key=record_order)
        self.since, self.restores = (old.entry.shard.since, old.is_damaged) if old else (run.version, False)
        has_same_records = old and not old.is_damaged and len(samples) == old.entry.shard.count
        self.kept = old.entry.shard if old and has_same_records and not any(it.change for it in samples) else None
        split, bucket, _ = samples[0].placement
        assert split is not None and bucket is not None
        self.split, self.shape = split, dataset.buckets[bucket]

    def complete(self) -> completions.Completion:
        if self.kept:
            return self._with_new_rows(self.kept)
        digest = self._digest()
        # When restoring, ignore the work record: it may point to the damaged shard.
        if not self.restores and (done := completions.load(self.output, digest, self.samples)):
            self.run.count("write", reused_shards=len(done.shards))
            self.run.advance("Writing shards", len(self.samples), self.total)
        else:
            done = self._write()
            completions.save(self.output, digest, done)
        return done

    def _with_new_rows(self, shard: Shard) -> completions.Completion:
        """Only stamps or look-alikes have changed, which no record holds."""
        rows = sorted(self.samples, key=lambda sample: sample.stored.offset if sample.stored else 0)
        part = table.write_part(self.output, rows)
        self.run.advance("Writing shards", len(rows), self.total)
        entry = ShardEntry(dataclasses.replace(shard, table=part.path), part.sha256)
        return completions.Completion([WrittenShard(entry, rows)], [])

    def _digest(self) -> str:
        """Of everything that decides the shard's bytes."""
        settings = {name: it for name, it in self.run.settings.to_json().items() if not OPTIONS[name].is_adjustable}
        settings |= {"shard_mb": self.run.settings.shard_mb, "is_annotated": self.run.settings.is_annotated}
        settings |= {"segment": self.run.settings.segment, "decided": self.decided.to_json()}
        libraries = [release.identity(), tf.__version__, *map(importlib.metadata.version, ("pillow", "pillow-heif"))]
        images: list[Any] = [
            [(*it.source, it.geometry.size, it.targets.group, it.targets.unlisted) for it in self.samples],
            [(it.look is None, it.look_group) for it in self.samples],
        ]
        ids = []
        for kind in KINDS:
            values = [getattr(sample.targets, kind.name) for sample in self.samples]
            images.append(list(map(kind.plain, values)) if any(values) else [])
            used = {name for value in values if value for name in kind.names_in(value)}
            ids.append([(name, self.ids[kind.name][name]) for name in sorted(used)])
        inputs = (self.run.request.input.root, self.split, self.shape, self.since, self.graph and self.graph.constants)
        # Faster than repr. Its version 2 does not depend on which equal values are one object.
        everything = repr((inputs, settings, libraries, ids)).encode() + marshal.dumps(images, 2)
        return hashlib.sha256(everything).hexdigest()[: names.DIGEST_LENGTH]

    def _write(self) -> completions.Completion:
        left_out: list[Sample] = []

        def good_records() -> Iterator[Record]:
            for record in self._records():
                if record.sample.left_out:
                    left_out.append(record.sample)
                else:
                    yield record

        limit = self.run.settings.shard_mb * 1e6
        shards = list(write_shards(self.output, good_records(), self.split, self.shape, self.since, limit))
        return completions.Completion(shards, left_out)

    def _records(self) -> Iterator[Record]:
        """In the order of the samples: copied from an old shard where possible, else from the source."""
        run, old = self.run, OldRecords(self.output, self.samples)
        to_decode = [sample for sample in self.samples if not sample.stored]
        run.count("write", decoded=len(to_decode), source_bytes=sum(sample.source.bytes for sample in to_decode))
        new = itertools.chain.from_iterable(threads.in_order(self._encode, to_decode, run.request))
        for done, sample in enumerate(self.samples):
            if done % 32 == 0:
                run.advance("Writing shards", min(32, len(self.samples) - done), self.total)
            if not sample.stored:
                yield next(new)
            elif framed := old.get(sample.stored):  # at most its labels have changed, so reuse the pixels
                yield (
                    self._with_targets(sample, {}, run.request.files, framed)
                    if sample.change
                    else Record(sample, framed)
                )
            else:
                yield from self._encode([sample])

    def _encode(self, samples: list[Sample]) -> list[Record]:
        settings = self.run.settings
        render = encoder.renderer(settings, self.graph.constants if self.graph else None)
        masks = [mask for sample in samples if (mask := sample.targets.segmentation) and not mask.is_drawn]
        sources = [*(sample.source for sample in samples), *(Source(os.fsdecode(it.path), *it.stamp) for it in masks)]
        input = self.run.request.files.fetching(sources)
        return [self._record(image, input) for image in encoder.encode(input, samples, settings, self.decided, render)]

    def _record(self, image: encoder.Encoded, input: Unpacked) -> Record:
        sample, data, format_name = image
        if sample.left_out:
            return Record(sample, b"")
        features = examples.image_features(sample, data, format_name, self.run.settings.channels)
        return self._with_targets(sample, features, input)

    def _with_targets(
        self, sample: Sample, features: Features, input: Unpacked, old_record: bytes | None = None
    ) -> Record:
        """Reads or draws the sample's masks, and leaves the sample out if those cannot be used."""
        targets, image = sample.targets, stored_image(sample, with_view=self.run.settings.is_annotated)
        assert sample.header and sample.stored
        has_window = image.view or not upgrade.omits_windows(self.run.previous)
        features[SOURCE_WINDOW] = list(view_of(sample).window) if has_window else []
        for kind in KINDS if image.view or old_record else TABLE_KINDS:  # the others would have nothing to add or clear
            features |= kind.features(getattr(targets, kind.name), self.ids[kind.name], image)
        try:
            masks, values = self._masks(sample, image.view, input) if image.view else ({}, ())
        except BadMask as bad:
            if (mask := targets.segmentation) and not mask.is_drawn:
                return Record(sample.leave_out(REJECTED, "bad_mask", bad.about(self.run.request.locate(mask).url)), b"")
            return Record(sample.leave_out(REJECTED, "bad_annotation", str(bad)), b"")
        except Missing as cause:
            return Record(sample.unread(cause), b"")
        if values != sample.stored.mask_values or sample.facts.mask_classes:
            facts = sample.facts._replace(mask_classes=())
            sample = sample._replace(facts=facts, stored=sample.stored._replace(mask_values=values))
        return Record(sample, examples.to_record(features | masks, old_record))

    def _masks(self, sample: Sample, view: View, input: Unpacked) -> tuple[Features, tuple[int, ...]]:
        """Also gives the values of its mask of classes. Raises BadMask or Missing."""
        mask, boxes, settings = sample.targets.segmentation, sample.targets.boxes or Boxes(), self.run.settings
        assert sample.header
        if settings.segment == "instances":
            return {Objects.MASKS: fitting.draw_instances(boxes, sample.size, view)}, ()
        if not mask:
            return {}, ()
        if mask.is_drawn:
            fitted = fitting.draw_classes(boxes, self.ids[Objects.name], sample.size, view)
        else:
            decoded = files.read_mask(self.run.request.locate(mask, input).read(mask.stamp), sample.header, settings)
            fitted = fitting.fit_mask(decoded, view, self.decided.masks or MaskRule())
        return {Segmentation.ENCODED: fitted.png}, fitted.values
