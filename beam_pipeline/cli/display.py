"""Results as plain text. Every name of a user's passes through `printable`."""

import posixpath
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from beam_pipeline.build import Outcome
from beam_pipeline.format.decisions import Decisions, named_value
from beam_pipeline.format.manifest import Manifest
from beam_pipeline.format.reasons import IGNORED, NO_FILE, OMISSIONS, REJECTED, REJECTIONS, WRITTEN
from beam_pipeline.options.settings import LOSS_KINDS, WASTE_KINDS, naming_noun
from beam_pipeline.targets import KINDS
from beam_pipeline.targets.boxes import OUTLINED
from beam_pipeline.text import byte_size, counted, number, printable, quoted, some

_CLASSES_SHOWN, _TABLES_SHOWN, _LOSSES_SHOWN = 30, 5, 3
_COUNTED_NAMES = ("classes", "class_counts"), ("tags", "tag_counts"), ("object_classes", "object_counts")


def outcome(result: Outcome, output: str, seconds: float) -> str:
    manifest = result.manifest
    if manifest is None:
        return f"Submitted. Once the job has ended, `beam-pipeline info {printable(output)}` shows the result."
    restored = f"Restored {counted(result.restored, 'shard')} from the source. " if result.restored else ""
    if not result.published:
        return f"{restored}Nothing has changed in the input; version {manifest.version} is up to date."
    lines = [f"{restored}Published version {manifest.version} in {seconds:.1f} s.", *_overview(manifest, output)]
    if manifest.splits:
        split = manifest.splits[0]
        plain, cached = f"open_dataset({output!r})", f"open_dataset({output!r}, cache='cache')"
        lines += [
            "",
            "from beam_pipeline.reader import open_dataset",
            f"batches = {cached if output.startswith('s3://') else plain}.batches({split!r}, batch_size=32)",
            "# or, for PyTorch:",  # a comment, since the two frameworks may abort a process that loads both
            f"# batches = {cached if '://' in output else plain}.loader({split!r}, batch_size=32, framework='torch')",
        ]
    return "\n".join(lines)


def info(manifest: Manifest, output: str) -> str:
    counts = Counter[tuple[int, int]]()
    for shard in manifest.shards:
        counts[shard.shape] += shard.count
    buckets = [(str(n), f"{h} x {w}", f"{counts[h, w]:,}") for n, (h, w) in enumerate(manifest.buckets)]
    settings = manifest.settings
    sizing = "fixed shapes" if settings.shapes else f"resolution {settings.resolution}"
    return "\n".join(
        [
            f"Version {manifest.version}, published {printable(manifest.created)}.",
            f"  Options   fit {settings.fit}, {sizing}, {settings.color}, encoding {settings.encoding}, "
            f"normalize {settings.normalize}",
            f"  Pixels    mean {_levels(manifest.mean)}; deviation {_levels(manifest.std)}",
            *_overview(manifest, output),
            *_targets(vars(manifest)),
            *_table(("Bucket", "Height x width", "Images"), buckets),
        ]
    )


def plan(found: Mapping[str, Any]) -> str:
    settings, others = found["settings"], found["alternatives"]
    columns = zip(found["buckets"], found["bucket_counts"], found["bucket_waste"], strict=True)
    buckets = [(str(n), f"{h} x {w}", f"{count:,}", f"{waste:.1%}") for n, ((h, w), count, waste) in enumerate(columns)]
    choices = [(f"{it['waste']:.1%}", f"--buckets {it['most']}{_kept(it)}{_shrunk(it)}") for it in others["buckets"]]
    choices += [
        (f"{others['padded_batch']:.1%}", "padded_batch of 32, as padding"),
        (f"{others['square_crop']:.1%}", "square crop, as cut away"),
    ]
    has_decoded = settings["masks"] or any(found["decided"].values())
    read = "headers, and the pixels of masks and scans" if has_decoded else "headers alone"
    if found["look_alikes"]:
        read = "headers, and from decoding every image coarsely to find look-alikes"
    return "\n".join(
        [
            f"Plan, from {read}; a build may still reject files that fail to decode.",
            *_contents(found, found["split_counts"]),
            *_buckets(found),
            f"  Size      about {byte_size(found['estimated_bytes'])}",
            *_warnings(found["warnings"]),
            *_targets(found),
            *_table(("Bucket", "Height x width", "Images", "Waste"), buckets),
            *_table(("Waste", "With"), choices, ragged_end=True),
            *_fits(others["fits"], settings["fit"], others["better_fit"]),
        ]
    )


def _fits(trials: Sequence[Mapping[str, Any]], chosen: str, better: str | None) -> list[str]:
    rows, advice = [], []
    for trial in trials:
        fit, enlarged = trial["fit"], f"{trial['enlarged']:.0%}"
        words = f"--fit {fit}, as {WASTE_KINDS[fit]}{_shrunk(trial)}" + " (this plan)" * (fit == chosen)
        rows.append((f"{trial['waste']:.1%}", str(trial["buckets"]), f"{trial['pixels']:,}", enlarged, words))
        if fit == better:
            but = f" It would enlarge {enlarged} of the images, and fewer at a lower --resolution."
            advice = [f"  --fit {fit} would waste much less than {chosen}." + but * (enlarged != "0%")]
    return _table(("Waste", "Buckets", "Pixels an image", "Enlarged", "With"), rows, ragged_end=True) + advice


def _overview(manifest: Manifest, output: str) -> list[str]:
    splits = {name: sum(shard.count for shard in manifest.shards if shard.split == name) for name in manifest.splits}
    lines = _contents(keys := manifest.to_json(), splits)
    if manifest.fitted["version"] != manifest.version:
        lines.append("  Changes   " + ", ".join(f"{count:,} {kind}" for kind, count in manifest.changes.items()))
    if manifest.repairs:
        lines.append(f"  Repairs   {_listed(manifest.repairs)}")
    if manifest.non_srgb:
        treatment = "converted" if manifest.settings.convert_icc else "left as they are"
        lines.append(f"  Profiles  {counted(manifest.non_srgb, 'image')} not in sRGB, {treatment}")
    if manifest.duplicates["groups"]:
        lines.append(f"  Copies    {counted(manifest.duplicates['extra_copies'], 'duplicate file')}")
    size = byte_size(sum(shard.bytes for shard in manifest.shards))
    return [
        *lines,
        *_buckets(keys),
        f"  Size      {size} in {counted(len(manifest.shards), 'shard')}",
        f"  Report    {printable(posixpath.join(output, manifest.report))}",
        *_warnings(manifest.warnings),
    ]


def _warnings(warnings: Sequence[str]) -> list[str]:
    return [f"  Warning   {printable(warning)}" for warning in warnings]


def _contents(found: Mapping[str, Any], splits: Mapping[str, int]) -> list[str]:
    """`found` has the keys of a manifest."""
    counts, reasons = found["counts"], found["reasons"]
    labels = [f"in {counted(len(found['classes']), 'class')}"] if found["classes"] else []
    if others := [kind.summary(found) for kind in KINDS if kind.name in found["target_counts"]]:
        *first, last = others
        labels.append(f"with {', '.join(first)} and {last}" if first else f"with {last}")
    lines = [f"  Images    {counts[WRITTEN]:,} {', '.join(labels) or 'without labels'}: {_listed(splits)}"]
    for table in found["tables"][:_TABLES_SHOWN]:
        lines.append(f"  Table     {printable(table['path'])}, matched by its column {quoted(table['path_column'])}")
    if len(found["tables"]) > _TABLES_SHOWN:
        lines.append(f"            and {len(found['tables']) - _TABLES_SHOWN:,} more")
    lines += _annotations(found)
    lines += [f"  {heading:<9} {words}" for heading, words in Decisions.from_json(found["decided"]).in_words()]
    lines += _look_alikes(found["look_alikes"], splits, "look_alike" in reasons)
    if NO_FILE in reasons:
        lines.append(f"  Unmatched {counted(reasons[NO_FILE], naming_noun(found['settings']))} without a file")
    for status, known in ((REJECTED, REJECTIONS), (IGNORED, OMISSIONS)):
        if counts[status]:
            lines.append(f"  {status.title():<9} {_listed({key: n for key, n in reasons.items() if key in known})}")
    return lines


def _look_alikes(found: Mapping[str, Any] | None, splits: Mapping[str, int], were_dropped: bool) -> list[str]:
    if not found:
        return []
    if not found["groups"]:
        return [f"  Twins     no look-alikes{' are left' * were_dropped}"]
    leaks = [f"{count / splits[split]:.1%} of {split} ({count:,})" for split, count in found["twin_in_train"].items()]
    return [
        f"  Twins     {counted(found['images'], 'look-alike')} in {counted(found['groups'], 'group')}: "
        f"{found['across_splits']:,} across splits, {found['across_labels']:,} with different labels",
        *[f"            with a twin in train: {', '.join(leaks)}"] * bool(leaks),
    ]


def _annotations(found: Mapping[str, Any]) -> list[str]:
    counts, lines = dict(found["box_counts"]), []
    outlined = counts.pop(OUTLINED, 0)
    if boxes := {key.replace("_", " "): count for key, count in counts.items() if count}:
        lines.append(f"  Boxes     {_listed(boxes)}")
    if in_shares := [source["path"] for source in found["annotations"] if source.get("unit") == "shares"]:
        lines.append(f"  Units     boxes count from 0 to 1, and were scaled to pixels: {some(in_shares)}")
    if outlined and not found["settings"]["segment"]:
        lines.append(
            f"  Polygons  for {counted(outlined, 'object')}, unused. --segment classes or instances draws them"
        )
    return lines


def _buckets(found: Mapping[str, Any]) -> list[str]:
    """`found` has the keys of a manifest."""
    fit = found["settings"]["fit"]
    waste = f"{found['waste']:.1%} waste ({WASTE_KINDS[fit]})"
    lines = [f"  Buckets   {len(found['buckets'])}, with {waste}{_kept(found)}{_shrunk(found)}"]
    if most := [f"{printable(it['path'])} ({it['share']:.0%})" for it in found["worst_losses"][:_LOSSES_SHOWN]]:
        lines.append(f"  Worst     {LOSS_KINDS[fit]}: {', '.join(most)}")
    return lines


def _kept(found: Mapping[str, Any]) -> str:
    return "" if (share := found["pixels_kept"]) is None else f"; keeps {share:.1%} of the budget's pixels"


def _shrunk(found: Mapping[str, Any]) -> str:
    return f"; {counted(count, 'image')} shrunk to fit" if (count := found["shrunk_to_fit"]) else ""


def _targets(found: Mapping[str, Any]) -> list[str]:
    """`found` has the keys of a manifest."""
    classes, tags, objects = (_counted(found[names], found[counts]) for names, counts in _COUNTED_NAMES)
    for rows in (tags, objects):
        if len(rows) > _CLASSES_SHOWN:
            rows.sort(key=lambda row: -sum(row[1]))
    in_masks = zip(found["mask_values"], *found["mask_counts"].values(), strict=True)
    masks = [
        (*map("{:,}".format, counts), printable(named_value(value, found["mask_classes"])))
        for value, *counts in in_masks
    ]
    values = [
        (f"{each['images']:,}", *(number(each[end]) for end in ("least", "greatest")), printable(name))
        for name, each in zip(found["values"], found["value_ranges"], strict=True)
    ]
    texts = [f"  {printable(each['path'])}: {printable(each['text'])}" for each in found["sample_texts"]]
    return [
        *_first_rows(("Id", *found["class_counts"], "Class"), _as_text(classes)),
        *_first_rows(("Id", *found["tag_counts"], "Tag"), _as_text(tags)),
        *_first_rows(("Id", *found["object_counts"], "Object class"), _as_text(objects)),
        *_first_rows((*found["mask_counts"], "Masks with the value"), masks),
        *_first_rows(("Images", "Least", "Greatest", "Value"), values),
        *(["", "  Sample captions", *texts] if texts else []),
    ]


def _counted(names: Sequence[str], by_split: Mapping[str, Sequence[int]]) -> list[tuple[int, list[int], str]]:
    return [(at, [counts[at] for counts in by_split.values()], name) for at, name in enumerate(names)]


def _as_text(rows: Sequence[tuple[int, list[int], str]]) -> list[tuple[str, ...]]:
    return [(str(at), *map("{:,}".format, counts), printable(name)) for at, counts, name in rows]


def _first_rows(heads: Sequence[str], rows: Sequence[Sequence[str]]) -> list[str]:
    rest = [f"  and {len(rows) - _CLASSES_SHOWN:,} more; --json has all"] if len(rows) > _CLASSES_SHOWN else []
    return _table(heads, rows[:_CLASSES_SHOWN], ragged_end=True) + rest if rows else []


def _table(heads: Sequence[str], rows: Sequence[Sequence[str]], ragged_end: bool = False) -> list[str]:
    """With `ragged_end` the last column is free text, which then needs no measuring in any script."""
    widths = [max(map(len, column)) for column in zip(heads, *rows, strict=True)]
    if ragged_end:
        widths[-1] = 0
    return ["", *("  " + "  ".join(map(str.rjust, row, widths)) for row in (heads, *rows))]


def _listed(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{count:,} {printable(name)}" for name, count in counts.items())


def _levels(values: Sequence[float]) -> str:
    return ", ".join(f"{value:.2f}" for value in values)
