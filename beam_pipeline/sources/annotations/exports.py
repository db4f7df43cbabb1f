"""Which annotations a folder holds, as a labelling tool or Roboflow exports it."""

import posixpath
import re
from typing import Literal

from beam_pipeline.errors import BuildError
from beam_pipeline.format.samples import Source, suffix
from beam_pipeline.sources.annotations.source import files_in
from beam_pipeline.sources.inputs.locations import Address
from beam_pipeline.text import quoted

_GLANCE = 16 << 10  # bytes at each end of a file
_LABELME_GLANCES, _MOST_FILES = 20, 200
_OF_LABELME = re.compile(rb'"(shapes|imagePath)"\s*:')
_OF_VOC = re.compile(rb"<annotation[\s>]", re.IGNORECASE)
_OF_CVAT = re.compile(rb"<annotations>\s*<(version|meta|image|track)\b")
_OF_COCO = re.compile(rb'"(images|annotations|categories|image_id|file_name)"\s*:')


def annotations_in(folder: Address) -> Literal["voc", "labelme"] | list[str]:
    """A format with a file for each image, or the paths of the files that each hold many images' annotations."""
    json_files, cvat_files, tables, configs = list[Source](), [], [], []
    for file in files_in(folder):
        name, ending = posixpath.basename(file.path).lower(), suffix(file.path)
        text = _ends(folder, file) if ending == ".xml" else b""
        if _OF_VOC.search(text):
            return "voc"
        if _OF_CVAT.search(text):
            cvat_files.append(file.path)
        elif ending == ".json":
            json_files.append(file)
        elif ending == ".csv" and "annotation" in name:
            tables.append(file.path)
        elif file.path.lower() in ("data.yaml", "data.yml", "dataset.yaml"):
            configs.append(file.path)
    json_files.sort()
    if any(_OF_LABELME.search(_ends(folder, file)) for file in json_files[:_LABELME_GLANCES]):
        return "labelme"
    found = sorted(configs)[:1] or _coco_files(folder, json_files) or cvat_files or tables
    if len(found) > _MOST_FILES:
        raise BuildError(f"{quoted(folder.url)} holds over {_MOST_FILES} files of annotations, which is the limit.")
    return sorted(found) or "voc"  # which may be its lists alone, and else says what is missing


def _coco_files(folder: Address, files: list[Source]) -> list[str]:
    """COCO's own folder has keypoints and stuff too, whose boxes are other ones."""
    official = [it for it in files if posixpath.basename(it.path).startswith(("instances_", "captions_"))]
    chosen = official or [it for it in files if it.path.endswith(".coco.json")] or files
    return [file.path for file in chosen[: _MOST_FILES + 1] if _OF_COCO.search(_ends(folder, file))]


def _ends(folder: Address, file: Source) -> bytes:
    starts = sorted({0, max(0, file.bytes - _GLANCE)}) if file.bytes else []
    return b"".join(folder.folder.read(file.path, start, min(_GLANCE, file.bytes)) for start in starts)
