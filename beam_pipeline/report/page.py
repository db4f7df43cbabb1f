"""The HTML report: one file that makes no request."""

from typing import NamedTuple

import jinja2

from beam_pipeline import text
from beam_pipeline.format import reasons
from beam_pipeline.format.decisions import named_value
from beam_pipeline.format.manifest import Manifest, Overview
from beam_pipeline.options.settings import LOSS_KINDS, WASTE_KINDS
from beam_pipeline.planning.placement import Histogram, measure
from beam_pipeline.planning.summary import Summary
from beam_pipeline.report import colours, figures
from beam_pipeline.report.thumbnails import Thumbnails
from beam_pipeline.targets.boxes import BOX_COUNTS, BoxCounts

_CLASSES_SHOWN = 60


class ClassRow(NamedTuple):
    id: int
    name: str
    counts: tuple[int, ...]
    total: int


def render_report(manifest: Manifest, summary: Summary, thumbnails: Thumbnails, previous: Overview | None) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("beam_pipeline.report", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "n": "{:,}".format,
        "percent": "{:.1%}".format,
        "name": text.printable,
        "bytes": text.byte_size,
        "counted": text.counted,
        "number": text.number,
        "colour": colours.colour,
        "mask_colour": colours.mask_colour,
    }
    histogram = Histogram.of(summary.sizes)
    mask_names = [named_value(value, manifest.mask_classes) for value in manifest.mask_values]
    return environment.get_template("report.html").render(
        m=manifest,
        previous=previous,
        summary=summary,
        thumbnails=thumbnails,
        usage=measure(histogram, manifest.buckets, manifest.settings),
        plot=figures.size_plot(histogram, manifest.buckets, manifest.settings),
        side=figures.SIDE,
        classes=_rows_to_show(manifest.classes, manifest.class_counts),
        tags=_rows_to_show(manifest.tags, manifest.tag_counts),
        objects=_rows_to_show(manifest.object_classes, manifest.object_counts),
        mask_values=_rows_to_show(mask_names, manifest.mask_counts),
        split_counts=summary.split_counts(),
        box_words=BOX_COUNTS,
        box_examples=summary.targets.of(BoxCounts).examples,
        words=reasons,
        loss_kind=LOSS_KINDS[manifest.settings.fit],
        waste_kind=WASTE_KINDS[manifest.settings.fit],
    )


def _rows_to_show(names: list[str], by_split: dict[str, list[int]]) -> list[ClassRow]:
    """Of classes or tags: all in the order of their ids or, if they are too many, the largest and the smallest."""
    columns = zip(names, zip(*by_split.values(), strict=True), strict=True)
    table = [ClassRow(number, name, counts, sum(counts)) for number, (name, counts) in enumerate(columns)]
    if len(table) <= _CLASSES_SHOWN:
        return table
    table.sort(key=lambda row: -row.total)
    return table[: _CLASSES_SHOWN // 3] + table[-(_CLASSES_SHOWN // 3) :]
