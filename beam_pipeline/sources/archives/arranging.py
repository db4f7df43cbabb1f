"""From the indexes of all archives to one tree of files, and to a row for each archive that says what became of it."""

import posixpath
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from beam_pipeline.errors import BuildError
from beam_pipeline.format.manifest import Overview
from beam_pipeline.format.reasons import IGNORED, REJECTED
from beam_pipeline.format.samples import LeftOut, ListingHashes, Sample, Source
from beam_pipeline.format.upgrade import ignores_archives
from beam_pipeline.options.settings import Settings
from beam_pipeline.sources.archives import label_names, records
from beam_pipeline.sources.archives.contents import ArchiveContents
from beam_pipeline.sources.archives.findings import ArchiveFindings
from beam_pipeline.sources.archives.member_listing import MemberShare
from beam_pipeline.sources.archives.mounts import Mount
from beam_pipeline.sources.archives.notes import ArchiveNotes, missing_parts
from beam_pipeline.sources.archives.opening import OpenedArchive
from beam_pipeline.sources.archives.placing import Candidate, Choice, Surroundings, choose, lone_wrapper
from beam_pipeline.sources.archives.unpacked import Unpacked
from beam_pipeline.sources.inputs.file_names import THE_INPUT, archive_around, archive_stem, is_outside, is_parquet
from beam_pipeline.sources.inputs.mask_places import MaskPlaces
from beam_pipeline.sources.inputs.selection import Selection, matches
from beam_pipeline.sources.tables.tags import MARKS
from beam_pipeline.text import counted, printable, quoted, some


class Arrangement(NamedTuple):
    rows: list[Sample]  # of the archives themselves
    shares: list[MemberShare]
    members: int
    mounts: tuple[Mount, ...]
    settings: Settings  # with the paths that tables, annotations and masks have in the tree
    findings: ArchiveFindings


class _Archive(NamedTuple):
    """Stored, or inside another."""

    source: Source  # its path is the one that it has in the tree
    opened: OpenedArchive
    position: int = 0
    is_included: bool = False  # --include names it or one around it, and so takes all that it holds

    @property
    def contents(self) -> ArchiveContents:
        return self.opened.contents[self.position]

    @property
    def folder(self) -> str:
        return posixpath.join(posixpath.dirname(self.source.path), "")


def arrange(
    opened: Iterable[OpenedArchive],
    files: Unpacked,
    settings: Settings,
    previous: Overview | None,
    loose_image: str | None,
    has_label_option: bool,
) -> Arrangement:
    """`loose_image` is the path of one that is in no archive, if there is any."""
    arranger = _Arranger(files, settings, previous, loose_image, has_label_option)
    level = [_Archive(it.source, it) for it in sorted(opened, key=lambda it: it.source.path)]
    stored = [archive.opened for archive in level]
    while level:
        level = arranger.add(level)
    return arranger.result(stored)


class _Arranger:
    def __init__(
        self, files: Unpacked, settings: Settings, previous: Overview | None, loose_image: str | None, has_label: bool
    ) -> None:
        self._files, self._settings, self._previous = files, settings, previous
        self._has_other_images, self._has_label_option = bool(loose_image), has_label or settings.label != "top"
        self._loose_image = loose_image
        self._shards: set[tuple[str, str, int]] = set()  # the folder, stem and images of each WebDataset shard
        self._before = previous.archives if previous else {}
        self._choices = {key: Choice(*stored) for key, stored in self._before.get("places", {}).items()}
        self._selection, self._names = Selection.of(settings), label_names.label_names(settings)
        self._rows: list[Sample] = []
        self._mounted: list[tuple[_Archive, Mount]] = []
        self._notes = ArchiveNotes()

    def add(self, level: list[_Archive]) -> list[_Archive]:
        """Returns the archives that are inside these."""
        unread = [archive for archive in level if not self._is_left_out(archive)]
        self._check_readable(unread)
        whole = defaultdict(list)
        for archive in (it for it in unread if not it.contents.fault):
            whole[archive.folder, self._candidate(archive).series].append(archive.contents.images)
        for archive in (it for it in unread if not is_outside(it.source.path)):
            series = self._candidate(archive).series
            self._add_row(archive, whole[archive.folder, series] if series is not None else [])
        mounted = list(self._mounts([archive for archive in unread if archive.contents.parts]))
        self._mounted += mounted
        self._has_other_images |= any(it.contents.images and not it.contents.schema for it, _ in mounted)
        return [inner for archive, mount in mounted for inner in self._inside(archive, mount)]

    def result(self, stored: Sequence[OpenedArchive]) -> Arrangement:
        settings, store = self._settings, self._files.store
        renamed = label_names.as_unpacked(settings, [(it, on.contents) for on, it in self._mounted], self._files.input)
        inside = [(archive, mount) for archive, mount in self._mounted if not is_outside(mount.name)]
        files = [(mount, self._candidate(archive)) for archive, mount in inside if archive.contents.schema]
        with_fields = records.record_files(files, self._has_other_images)
        records.check_columns(with_fields, settings)
        takes_files = bool(with_fields and self._loose_image)
        if takes_files and not (self._has_label_option or self._names or self._before.get("takes_files")):
            raise BuildError(
                f"There are images beside {quoted(with_fields[0].mount.shown)}, such as "
                f"{quoted(self._loose_image or '')}. If they only illustrate it, or were unpacked from it, leave them "
                "out with --exclude. If they belong to the dataset, add --label top."
            )
        with_fields = records.with_tag_divider(with_fields, store, settings, self._before.get("tag_divider"))
        by_name, masks = {file.mount.name: file for file in with_fields}, MaskPlaces.of(self._files, renamed)
        shares = [
            MemberShare(
                mount._replace(parts=(part,)),
                archive.opened.is_new or not self._previous,
                self._selection._replace(include=()) if self._is_included(archive) else self._selection,
                masks,
                by_name.get(mount.name),
            )
            for archive, mount in inside
            for part in mount.parts
        ]
        missing = () if self._selection.patterns else missing_parts(it.source.path for it in stored)
        divider = with_fields[0].tag_divider if with_fields else None
        findings = ArchiveFindings(
            {key: list(choice) for key, choice in sorted(self._choices.items())},
            tuple(sorted({role for file in with_fields for role in file.schema.roles})),
            tuple(dict.fromkeys(name for file in with_fields for name in file.schema.classes)),
            divider,
            settings.roles["tags"] if divider == MARKS else (),
            (*self._notes.warnings(), *missing, *records.warnings(with_fields, settings)),
            ListingHashes.of(it.source for it in stored if is_outside(it.source.path)),
            frozenset(it.index_name for it in stored),
            takes_files,
        )
        members = sum(archive.contents.members for archive, _ in inside)
        return Arrangement(self._rows, shares, members, tuple(it for _, it in self._mounted), renamed, findings)

    def _is_left_out(self, archive: _Archive) -> bool:
        """Then it also gets its row."""
        if is_outside(archive.source.path) or not (why := self._reason_to_leave_out(archive)):
            return False
        self._rows.append(Sample(archive.source, left_out=LeftOut(IGNORED, *why)))
        return True

    def _reason_to_leave_out(self, archive: _Archive) -> tuple[str, str | None] | None:
        path, contents, copy = archive.source.path, archive.contents, None if archive.position else archive.opened.copy
        if archive.position and not self._selection_in(archive).takes(path):
            return "excluded", None
        if self._is_a_table(archive):
            return "sidecar", None
        if copy and copy.is_whole:
            self._notes.nearly_unpacked += [path] * (copy.share < 1)
            return "sidecar", "An archive that was unpacked beside it"
        if contents.schema and not is_parquet(path):
            if (shard := (archive.folder, archive_stem(path), contents.images)) in self._shards:
                return "sidecar", "A shard beside the same one in another compression"
            self._shards.add(shard)
        if contents.fault and not archive.position and path != THE_INPUT:
            has_a_folder = next(self._files.input.entries(f"{archive.folder}{archive_stem(path)}/"), None)
            if has_a_folder and not contents.images:
                self._notes.taken_as_unpacked.append(path)
                return "sidecar", "An archive beside a folder of its name"
        if contents.may_have_images and ignores_archives(self._previous) and path != THE_INPUT:
            return "archive", contents.cause or "holds images that are not beside it as files"
        may_hold_labels = contents.parts and (self._names or self._settings.captions)
        return None if contents.may_have_images or may_hold_labels else ("sidecar", "An archive without images")

    def _is_a_table(self, archive: _Archive) -> bool:
        """Parquet inside an archive, whose own path an option can give in several ways."""
        name = posixpath.basename(archive.source.path)
        return bool(
            archive.position and archive.contents.schema and any(posixpath.basename(it) == name for it in self._names)
        )

    def _check_readable(self, archives: list[_Archive]) -> None:
        def is_refused(archive: _Archive) -> bool:
            has_labels = is_outside(path := archive.source.path) or (path in self._names and path != THE_INPUT)
            return archive.contents.fault == "not_read" or bool(archive.contents.fault and has_labels)

        if refused := list(filter(is_refused, archives)):
            names = [self._shown(archive) for archive in refused]
            first = (
                f"{len(names):,} archives cannot be read: {some(names)}. The first" if names[1:] else quoted(names[0])
            )
            raise BuildError(
                f"{first} {printable(refused[0].contents.cause)}. Unpack it where it lies, or leave it out with "
                "--exclude."
            )

    def _add_row(self, archive: _Archive, images_of_its_like: list[int]) -> None:
        contents, name = archive.contents, self._shown(archive)
        if contents.dos_name:
            self._notes.dos_names.append(contents.dos_name)
        if not contents.fault:
            self._rows.append(Sample(archive.source, left_out=LeftOut(IGNORED, "opened_archive")))
            return
        hidden = contents.hidden
        if hidden is None and images_of_its_like:
            hidden = max(images_of_its_like) - contents.images
        if hidden is None and self._settings.max_rejected < 1:
            after = f" after {counted(contents.images, 'image')}" * bool(contents.images)
            raise BuildError(
                f"{quoted(name)} {printable(contents.cause)}{after}, and how many it hides is not known, so nothing "
                "was published. Copy or download it again, or leave it out with --exclude. --max-rejected 1 takes "
                "what can be read of it."
            )
        hides = "an unknown number of images" if hidden is None else f"about {counted(max(1, hidden), 'image')}"
        self._notes.damaged.append(f"{quoted(name)} {printable(contents.cause)}, which hides {hides}")
        left_out = LeftOut(REJECTED, "bad_archive", f"It {contents.cause}, which hides {hides}")
        self._rows.append(Sample(archive.source._replace(hides=max(1, hidden or 1)), left_out=left_out))

    def _mounts(self, archives: list[_Archive]) -> Iterator[tuple[_Archive, Mount]]:
        by_folder = defaultdict(list)
        for archive in archives:
            path, copy = archive.source.path, None if archive.position else archive.opened.copy
            if path == THE_INPUT or is_outside(path):
                wrapper = "" if archive.contents.schema else lone_wrapper(self._candidate(archive))
                _, inner = archive_around(self._files.input.root if path == THE_INPUT else path)
                if inner:  # with or without the wrapper
                    wrapper = (
                        f"{inner}/" if f"{inner}/".startswith(wrapper.partition("/")[0] + "/") else f"{wrapper}{inner}/"
                    )
                _, mount = self._mount(archive, "" if path == THE_INPUT else f"{path}/", wrapper)
                yield archive, mount._replace(is_narrowed=bool(inner))
            elif copy:  # where its other images are, so that those meet their copies
                self._notes.partly_unpacked.append(path)
                yield self._mount(archive, copy.at, copy.wrapper)
            elif archive.contents.schema:  # shards may repeat each other's keys
                yield self._mount(archive, f"{path}/", "")
            else:
                by_folder[archive.folder].append(archive)
        for folder, own in by_folder.items():
            candidates = list(map(self._candidate, own))
            choices, stored = choose(candidates, self._surroundings(folder), self._choices)
            self._choices |= stored
            for archive, candidate, choice in zip(own, candidates, choices, strict=True):
                yield self._mount(archive, folder + candidate.folder(choice), candidate.wrapper(choice))

    def _mount(self, archive: _Archive, at: str, wrapper: str) -> tuple[_Archive, Mount]:
        parts = tuple((start, length) for start, length in archive.contents.parts)
        return archive, Mount(
            archive.source.path,
            self._shown(archive),
            at,
            wrapper,
            archive.opened.source,
            archive.opened.index_name,
            parts,
        )

    def _surroundings(self, folder: str) -> Surroundings:
        settings = self._settings
        known = {entry.name for entry in self._files.input.entries(folder) if entry.kind == "folder"}
        by_folders = settings.label != "none" and not settings.label_pattern and "label" not in settings.roles
        known.update(self._previous.classes if self._previous else ())
        return Surroundings(folder, known, self._has_other_images, by_folders, self._has_label_option)

    def _candidate(self, archive: _Archive) -> Candidate:
        path, contents = archive.source.path, archive.contents
        name = posixpath.basename(self._shown(archive))
        own = f"{archive.folder}{archive_stem(name)}/"
        holds_that_name = not contents.wrappers and archive_stem(name) in (*contents.folders, contents.only_file)
        is_named = any(f"{it}/".startswith(own) for it in self._names) and not holds_that_name
        return Candidate(name, contents, is_named or path in (self._settings.masks or ()))

    def _inside(self, archive: _Archive, mount: Mount) -> Iterator[_Archive]:
        """Of two with one name, the later counts."""
        inner = {
            mount.path_of(contents.member.name): (position, contents.member)
            for position, contents in enumerate(archive.opened.contents)
            if contents.parent == archive.position and contents.member and not is_outside(mount.name)
            if mount.takes(contents.member)
        }
        for path, (position, member) in sorted(inner.items()):
            source = member.source(path, archive.opened.source)
            yield _Archive(source, archive.opened, position, self._is_included(archive))

    def _is_included(self, archive: _Archive) -> bool:
        include = self._selection.include
        return archive.is_included or bool(include and matches(include, archive.source.path))

    def _selection_in(self, archive: _Archive) -> Selection:
        return self._selection._replace(include=()) if archive.is_included else self._selection

    def _shown(self, archive: _Archive) -> str:
        return self._files.url_of(THE_INPUT) if archive.source.path == THE_INPUT else archive.source.path
