"""A sample for each member of an archive, as the listing gives one for each file."""

import functools
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import NamedTuple

from beam_pipeline.errors import BuildError
from beam_pipeline.filesystems.folder import Folder
from beam_pipeline.format.reasons import IGNORED, REJECTED
from beam_pipeline.format.samples import IMAGE_SUFFIXES, LeftOut, Sample, Source, suffix
from beam_pipeline.options.settings import Settings
from beam_pipeline.sources.archives.members import Locator, Member
from beam_pipeline.sources.archives.mounts import Mount
from beam_pipeline.sources.archives.records import RecordFile
from beam_pipeline.sources.archives.unpacked import Unpacked
from beam_pipeline.sources.inputs.file_names import ignored_name
from beam_pipeline.sources.inputs.mask_places import MaskPlaces
from beam_pipeline.sources.inputs.selection import Selection
from beam_pipeline.sources.labels.captions import is_caption
from beam_pipeline.text import quoted, valid_utf8

_BY_KIND = {"special": "special_file", "link_loop": "link_loop", "field": "field"}


class MemberShare(NamedTuple):
    """Neighbouring members of one archive, for one worker to list."""

    mount: Mount
    is_new: bool  # the previous version is unlikely to know them
    selection: Selection
    masks: MaskPlaces
    records: RecordFile | None


def samples_of(share: MemberShare, files: Unpacked, settings: Settings) -> list[Sample]:
    mount, in_folder = share.mount, functools.cache(functools.partial(_ignored_in, files, share.masks))
    samples, with_fields = [], {}
    for member in mount.members(files.store):
        folder, _, name = (path := mount.path_of(member.name)).rpartition("/")
        ignored, is_mask = in_folder(folder)
        ignored = ignored or ignored_name(name) or ("mask" if is_mask and is_mask(name) else None)
        ignored = ignored or (None if share.selection.takes(path) else "excluded")
        source = member.source(path, mount.archive)
        if member.kind in ("empty_folder", "folder_of_other_files"):
            samples += [Sample(source._replace(kind=member.kind))] if folder and not ignored else []
        elif member.kind != "archive":  # which has its row already
            if member.fields is not None and not ignored:
                with_fields[len(samples)] = member
            left_out = LeftOut(IGNORED, ignored) if ignored else _fault(member, mount, settings)
            samples.append(Sample(source, left_out=left_out))
    if share.records:
        labels = share.records.labels(list(with_fields.values()), files.store, settings)
        for position, raw in zip(with_fields, labels, strict=True):
            samples[position] = samples[position]._replace(raw=raw)
    return samples


def _ignored_in(root: Folder, masks: MaskPlaces, folder: str) -> tuple[str | None, Callable[[str], bool] | None]:
    """The reason if nothing in a folder is input, and what tells the masks among its files."""
    parts = folder.split("/") if folder else []
    for end, part in enumerate(parts, 1):
        if reason := ignored_name(part) or ("mask" if masks.holds_only_masks(root, "/".join(parts[:end])) else None):
            return reason, None
    return None, masks.by_name_in(root, f"{folder}/" if folder else "")


def _fault(member: Member, mount: Mount, settings: Settings) -> LeftOut | None:
    is_image = suffix(member.name) in IMAGE_SUFFIXES
    if member.kind == "broken_link":
        return (
            LeftOut(REJECTED, "broken_link") if is_image else LeftOut(IGNORED, "sidecar", "A link that leads nowhere")
        )
    if member.kind == "unreadable":
        if settings.captions and is_caption(member.name):
            raise BuildError(f"The caption {mount.cause(member)} Pack it again, or leave it out with --exclude.")
        status, reason = (REJECTED, "bad_archive") if is_image or not suffix(member.name) else (IGNORED, "sidecar")
        return LeftOut(status, reason, mount.cause(member))
    return LeftOut(IGNORED, _BY_KIND[member.kind]) if member.kind in _BY_KIND else None


def without_namesakes(
    samples: Iterable[Sample], files: Unpacked, read_whole: Callable[[list[Sample]], list[Sample]]
) -> list[Sample]:
    """Of the files with one path, one stays. The others get rows of their own, under the name of their archive."""
    by_path: dict[str, list[Sample]] = defaultdict(list)
    for sample in samples:
        by_path[sample.path].append(sample)
    return [it for same in by_path.values() for it in (_settled(same, files, read_whole) if same[1:] else same)]


def _settled(same: list[Sample], files: Unpacked, read_whole: Callable[[list[Sample]], list[Sample]]) -> list[Sample]:
    """In one archive the last counts, as it does when that is unpacked. Across archives, images must be the same."""
    if same[0].is_folder:
        return [min(same, key=lambda it: (bool(it.source.locator), it.source.kind == "empty_folder"))]
    same = sorted(same, key=lambda it: _locator(it.source))
    last = {_locator(sample.source)[0]: sample for sample in same}
    kept, *rivals = sorted(last.values(), key=lambda it: bool(it.left_out))
    if images := [it for it in rivals if not it.left_out and (it.header or suffix(it.path) in IMAGE_SUFFIXES)]:
        _check_alike([kept, *images], files, read_whole)
    return [kept] + [
        Sample(
            sample.source._replace(path=f"{_locator(sample.source)[0]}:{sample.path}" + f":{number}" * (number > 1)),
            left_out=LeftOut(IGNORED, "repeated", f"As {valid_utf8(sample.path)!r}"),
        )
        for number, sample in enumerate((sample for sample in same if sample is not kept), 1)
    ]


def _check_alike(images: list[Sample], files: Unpacked, read_whole: Callable[[list[Sample]], list[Sample]]) -> None:
    sizes = {image.source.bytes for image in images}
    if len(sizes) > 1 or len({image.sha256 for image in read_whole(images)} - {None}) > 1:
        archives = (_locator(image.source)[0] for image in images)
        first, second, *_ = (quoted(files.url_of(it)) if it else "the input's own files" for it in archives)
        raise BuildError(
            f"There are different images named {quoted(images[0].path)}, in {first} and in {second}. Put each archive "
            "in a folder of its own, and add --label parent if the folders inside are the classes. Or leave an archive "
            "out with --exclude."
        )


def _locator(source: Source) -> tuple[str, int, int]:
    """The archive, which is empty for a file, and a place in its order."""
    if not source.locator:
        return "", 0, 0
    found = Locator.parse(source.locator)
    return found.archive, int(found.extent.copy.partition(".")[0] or -1), found.extent.offset
