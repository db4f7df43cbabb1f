"""WebDataset: a tar in which 0001.jpg, 0001.cls and 0001.json are one sample, whose key is 0001."""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sized
from typing import Any

from beam_pipeline.format.samples import IMAGE_SUFFIXES, suffix
from beam_pipeline.sources.archives.kinds.fields import ABSENT, IndexOptions, Schema, value_in
from beam_pipeline.sources.archives.members import Member
from beam_pipeline.sources.decoding import BadText, text_in
from beam_pipeline.sources.inputs.file_names import is_clutter
from beam_pipeline.sources.labels.captions import MOST_BYTES
from beam_pipeline.text import quoted, some

_LARGEST = {".cls": 1000, ".txt": MOST_BYTES, ".json": 16 << 20}  # bytes, for each kind of sidecar
_DEFAULTS = {"label": "cls", "text": "txt"}
_MOST_IMAGES_OF_A_KEY = 16  # cat.1.jpg, cat.2.jpg, ... are no parts of a key `cat`


class Sidecars:
    """Takes in a tar's members as they pass. They need not come key by key, as `tar` writes them in no order."""

    def __init__(self, options: IndexOptions, stem: str) -> None:
        """`stem` is that of the tar's own name."""
        self._options, self._stem = options, stem
        self._wanted = [name for names in options.roles.values() for name in names]
        # By the sidecar's name: its text, the fields of its JSON that are wanted, or what is wrong with it.
        self._contents: dict[str, str | dict[str, Any] | BadText] = {}
        self._schema = Schema(options.roles)
        self._has_dots_in_keys = False

    def add(self, member: Member, read: Callable[[], bytes]) -> None:
        if member.kind != "file" or (kind := suffix(member.name)) not in _LARGEST or is_clutter(member.name):
            return
        if kind == ".json" and not self._wanted:
            self._contents[member.name] = {}
            return
        try:
            if member.size > _LARGEST[kind]:
                raise BadText(f"has over {_LARGEST[kind]:,} bytes, which is the limit", may_be_another_encoding=False)
            text = text_in(read(), self._options.text_encoding)
            self._contents[member.name] = self._from_json(text) if kind == ".json" else text
        except BadText as bad:
            self._contents[member.name] = bad.with_traceback(None)

    def grouped(self, members: Callable[[], Iterable[Member]]) -> tuple[Iterable[Member], Schema | None]:
        """Each key's image gets its fields, unless this is a tar like any other."""
        names = [member.name for member in members() if _is_image(member)] if self._contents else []
        stems = {name.rpartition(".")[0] for name in self._contents}
        dotted = [stem in stems for name in names if "." in (stem := name.rpartition(".")[0]).rpartition("/")[2]]
        self._has_dots_in_keys = 2 * sum(dotted) > len(dotted)  # as in v1.2.jpg beside v1.2.txt
        images, sidecars = self._by_key(names), self._by_key(self._contents)
        fields = sorted({field for own in sidecars.values() for field in own})
        if not self._is_a_shard(images, sidecars, fields):
            return members(), None
        schema = self._schema
        schema.note_names(dict.fromkeys(fields))
        for role, kind in _DEFAULTS.items():
            fitting = [name for name in fields if name.rpartition(".")[2] == kind]
            if role in schema.roles or (role == "text" and not self._options.takes_text):
                continue
            if kind in fitting or len(fitting) == 1:
                schema.roles[role] = (kind if kind in fitting else fitting[0],)
            elif role == "label":
                schema.rival_labels = fitting
        chosen = {key: own[self._image_of(key, sorted(own))] for key, own in images.items()}
        return self._with_fields(members(), chosen, sidecars), schema

    def _divided(self, name: str) -> tuple[str, str]:
        """The key a/1 and the field seg.png, for a/1.seg.png."""
        folder, slash, file = name.rpartition("/")
        stem, _, rest = file.rpartition(".") if self._has_dots_in_keys else file.partition(".")
        return folder + slash + stem, rest.lower()

    def _by_key(self, names: Iterable[str]) -> dict[str, dict[str, str]]:
        found: dict[str, dict[str, str]] = defaultdict(dict)
        for name in names:
            key, field = self._divided(name)
            found[key][field] = name
        return found

    def _from_json(self, text: str) -> dict[str, Any]:
        try:
            fields = json.loads(text, parse_int=str, parse_float=str, parse_constant=str)  # as they are written
        except (ValueError, RecursionError):
            raise BadText("is not JSON", may_be_another_encoding=False) from None
        self._schema.note_names(fields if isinstance(fields, dict) else {})
        return {name: value for name in self._wanted if (value := value_in(fields, name)) is not ABSENT}

    def _is_a_shard(self, images: Mapping[str, Sized], sidecars: Container[str], fields: list[str]) -> bool:
        """Folders of images with a .txt or .json each are as often a dataset that someone has packed."""
        if not images or max(map(len, images.values())) > _MOST_IMAGES_OF_A_KEY:
            return False
        has_sidecars = 2 * sum(key in sidecars for key in images) > len(images)
        has_classes = any(name.rpartition(".")[2] == "cls" for name in fields)
        is_flat = {key.rpartition("/")[0] for key in images} <= {"", self._stem}
        return has_sidecars and bool(has_classes or self._wanted or is_flat or re.search(r"\d\d$", self._stem))

    def _image_of(self, key: str, names: list[str]) -> str:
        """Of jpg and seg.png, the first."""
        plain = [name for name in names if "." not in name]
        if self._options.image_column in names:
            return self._options.image_column or ""
        if len(names) > 1 and len(plain) != 1 and not self._schema.question:
            self._schema.question = (
                f"has several images for the key {quoted(key)}: {some(names)}. Choose one, as in --column "
                f"path={names[0]}"
            )
        return (plain or names)[0]

    def _with_fields(
        self, members: Iterable[Member], chosen: dict[str, str], sidecars: dict[str, dict[str, str]]
    ) -> Iterator[Member]:
        for member in members:
            key, _ = self._divided(member.name)
            is_left_to_captions = suffix(member.name) == ".txt" and not self._options.takes_text
            if member.kind != "file" or key not in chosen or is_left_to_captions:
                yield member
            elif member.name == chosen[key]:
                row, fault = self._row(sidecars.get(key, {}))
                if fault:  # the fields may be in that sidecar, and its fault is what the user must hear of
                    row = dict.fromkeys(self._wanted)
                yield member._replace(fields=self._schema.cells(row), note=fault)
            else:
                if _is_image(member):
                    self._schema.other_image = self._schema.other_image or member.name
                yield member._replace(kind="field")

    def _row(self, sidecars: dict[str, str]) -> tuple[dict[str, Any], str]:
        """With what is wrong with a sidecar that is in use."""
        row: dict[str, Any] = {}
        for field, name in sidecars.items():
            if not isinstance(content := self._contents[name], BadText):
                row |= content if isinstance(content, dict) else {field: content}
            elif suffix(name) == ".json" or any(field in names for names in self._schema.roles.values()):
                return row, f"{quoted(name)} {content.with_advice}"
        return row, ""


def _is_image(member: Member) -> bool:
    return member.kind == "file" and suffix(member.name) in IMAGE_SUFFIXES and not is_clutter(member.name)
