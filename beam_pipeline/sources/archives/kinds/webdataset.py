"""WebDataset: a tar in which 0001.jpg, 0001.cls and 0001.json are one sample, whose key is 0001."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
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

    def __init__(self, options: IndexOptions, is_numbered: bool) -> None:
        self._options, self._is_numbered = options, is_numbered
        self._wanted = [name for names in options.roles.values() for name in names]
        self._rows: dict[str, dict[str, Any]] = {}
        self._faults: dict[tuple[str, str], str] = {}  # by key and field
        self._fields: set[str] = set()  # of the sidecars, such as cls and meta.json
        self._schema = Schema(options.roles)

    def add(self, member: Member, read: Callable[[], bytes]) -> None:
        if member.kind != "file" or (kind := suffix(member.name)) not in _LARGEST or is_clutter(member.name):
            return
        key, name = _divided(member.name)
        row = self._rows.setdefault(key, {})
        if len(self._fields) < 100:
            self._fields.add(name)
        if kind == ".json" and not self._wanted:
            return
        try:
            if member.size > _LARGEST[kind]:
                raise BadText(f"has over {_LARGEST[kind]:,} bytes, which is the limit", may_be_another_encoding=False)
            text = text_in(read(), self._options.text_encoding)
            found = self._from_json(text) if kind == ".json" else {name: text}
        except BadText as bad:
            self._faults[key, "json" if kind == ".json" else name] = f"{quoted(member.name)} {bad.with_advice}"
        else:
            row.update(found)

    def grouped(self, members: Callable[[], Iterable[Member]]) -> tuple[Iterable[Member], Schema | None]:
        """Each key's image gets its fields, unless this is a tar like any other."""
        images = defaultdict(list)
        for member in filter(_is_image, members() if self._rows else ()):
            key, name = _divided(member.name)
            images[key].append(name)
        if not self._is_a_shard(images):
            return members(), None
        schema = self._schema
        schema.note_names(dict.fromkeys(sorted(self._fields)))
        for role, kind in _DEFAULTS.items():
            fitting = sorted(name for name in self._fields if name.rpartition(".")[2] == kind)
            if role in schema.roles or (role == "text" and not self._options.takes_text):
                continue
            if kind in fitting or len(fitting) == 1:
                schema.roles[role] = (kind if kind in fitting else fitting[0],)
            elif role == "label":
                schema.rival_labels = fitting
        chosen = {key: self._image_of(key, names) for key, names in images.items()}
        return self._with_fields(members(), chosen), schema

    def _from_json(self, text: str) -> dict[str, Any]:
        try:
            fields = json.loads(text, parse_int=str, parse_float=str, parse_constant=str)  # as they are written
        except (ValueError, RecursionError):
            raise BadText("is not JSON", may_be_another_encoding=False) from None
        self._schema.note_names(fields if isinstance(fields, dict) else {})
        return {name: value for name in self._wanted if (value := value_in(fields, name)) is not ABSENT}

    def _is_a_shard(self, images: dict[str, list[str]]) -> bool:
        """Folders of images with a .txt or .json each are as often a dataset that someone has packed."""
        if not images or max(map(len, images.values())) > _MOST_IMAGES_OF_A_KEY:
            return False
        has_sidecars = 2 * sum(key in self._rows for key in images) > len(images)
        kinds = {name.rpartition(".")[2] for name in self._fields}
        is_flat = len({key.rpartition("/")[0] for key in images}) == 1
        return has_sidecars and bool("cls" in kinds or self._wanted or is_flat or self._is_numbered)

    def _image_of(self, key: str, names: list[str]) -> str:
        """Of jpg and seg.png, the first."""
        names = sorted(set(names))
        plain = [name for name in names if "." not in name]
        if self._options.image_column in names:
            return self._options.image_column or ""
        if len(names) > 1 and len(plain) != 1 and not self._schema.question:
            self._schema.question = (
                f"has several images for the key {quoted(key)}: {some(names)}. Choose one, as in --column "
                f"path={names[0]}"
            )
        return (plain or names)[0]

    def _with_fields(self, members: Iterable[Member], chosen: dict[str, str]) -> Iterator[Member]:
        used = ["json", *(name for names in self._schema.roles.values() for name in names)]
        for member in members:
            key, name = _divided(member.name)
            is_left_to_captions = suffix(member.name) == ".txt" and not self._options.takes_text
            if member.kind != "file" or key not in chosen or is_left_to_captions:
                yield member
            elif name != chosen[key]:
                yield member._replace(kind="field")
            else:
                fault = next(filter(None, (self._faults.get((key, field)) for field in used)), "")
                yield member._replace(fields=self._schema.cells(self._rows.get(key, {})), note=fault)


def _divided(name: str) -> tuple[str, str]:
    """a/1 and seg.png, for a/1.seg.png."""
    folder, slash, file = name.rpartition("/")
    stem, _, rest = file.partition(".")
    return folder + slash + stem, rest.lower()


def _is_image(member: Member) -> bool:
    return member.kind == "file" and suffix(member.name) in IMAGE_SUFFIXES and not is_clutter(member.name)
