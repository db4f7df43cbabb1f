"""From the values of --annotations and --masks to their sources."""

from beam_pipeline.errors import BuildError, UsageError
from beam_pipeline.filesystems.folder import Folder
from beam_pipeline.filesystems.objects import Clients
from beam_pipeline.format.samples import suffix
from beam_pipeline.options.settings import Settings
from beam_pipeline.sources.annotations.mask_folder import MaskFolder
from beam_pipeline.sources.annotations.objects import BadAnnotation
from beam_pipeline.sources.annotations.source import AnnotationSource
from beam_pipeline.sources.annotations.texts import small_file, text_of
from beam_pipeline.sources.inputs.locations import Address
from beam_pipeline.text import quoted


def find_sources(settings: Settings, input: Folder, clients: Clients | None) -> list[AnnotationSource]:
    """Reads no more than a data.yaml."""
    sources: list[AnnotationSource] = []
    root = Address(input, input.root)
    for option, names in (("--annotations", settings.annotations), ("--masks", settings.masks)):
        for name in names or ():
            location = Address.of(name, input, clients)
            if not (location.is_folder() or location.is_file()):
                meant = root / location.name
                hint = f"There is {quoted(meant.url)}. " if meant.is_folder() or meant.is_file() else ""
                raise BuildError(
                    f"{quoted(location.url)} does not exist, so nothing was published. {hint}"
                    f"Put it back, or give its path in {option}."
                )
            if option == "--masks":
                sources.append(_masks(name, len(sources), location, root, settings))
            else:
                sources.append(_annotations(name, len(sources), location, root, settings))
    return sources


def _masks(name: str, number: int, location: Address, input: Address, settings: Settings) -> MaskFolder:
    if not location.is_folder():
        raise UsageError(f"--masks takes a folder, and {quoted(location.url)} is a file.")
    if location.holds(input):
        raise UsageError(
            f"--masks {quoted(location.url)} holds the images too, so masks could not be told from them. "
            "Give a folder that has only masks."
        )
    return MaskFolder(name, number, location, not settings.annotations)


def _annotations(name: str, number: int, location: Address, input: Address, settings: Settings) -> AnnotationSource:
    """A format's library is loaded only here: the package must load quickly, and without those for the reader."""
    if location.is_folder():
        from beam_pipeline.sources.annotations.voc import Voc

        return Voc(name, number, location, bool(settings.masks))
    stamp = location.stamp()
    if suffix(name) == ".json":
        from beam_pipeline.sources.annotations.coco import Coco

        return Coco(name, number, location, stamp)
    if suffix(name) not in (".yaml", ".yml"):
        raise UsageError(
            "--annotations takes a COCO .json file, a Pascal VOC folder or a YOLO .yaml file; "
            f"found {quoted(location.url)}."
        )
    from beam_pipeline.sources.annotations.yolo import Yolo
    from beam_pipeline.sources.annotations.yolo_config import parse_config

    try:
        config = parse_config(text_of(small_file(location, stamp)))
    except BadAnnotation as bad:
        raise BuildError(f"The {Yolo.title} {quoted(location.url)} {bad}.") from None
    return Yolo(name, number, location, stamp, config, input, settings.captions)
