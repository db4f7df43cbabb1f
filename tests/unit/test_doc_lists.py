"""The manual's lists are complete, and its links lead somewhere."""

import inspect
import re

import kit

from beam_pipeline.cli import arguments
from beam_pipeline.format.reasons import REASONS, REPAIRS
from beam_pipeline.options.declaration import flag
from beam_pipeline.options.settings import OPTIONS
from beam_pipeline.reader import ImageDataset, open_dataset


def prose(name):
    return re.sub(r"```.*?```", "", kit.page(name), flags=re.DOTALL)


def test_every_public_name_is_documented(small):
    flags = {name for parser in arguments._parsers()[1].values() for name in parser.flags()}
    flags -= {"-h", "--help", "--no-drop-duplicates", "--no-convert-icc", "--no-captions"}
    members = ImageDataset.export, ImageDataset.preprocess
    choosing = ImageDataset.table, ImageDataset.select, ImageDataset.folds
    of_batches = inspect.signature(ImageDataset.batches).parameters
    expected = {
        "docs/building.md": flags,
        "docs/inputs.md": {*REASONS, *REPAIRS},
        "docs/training.md": {*of_batches, *inspect.signature(open_dataset).parameters} - {"self"},
        "docs/loader.md": {*inspect.signature(ImageDataset.loader).parameters} - {*of_batches},
        "docs/selecting.md": {name for it in choosing for name in inspect.signature(it).parameters} - {"self"},
        "docs/serving.md": {name for member in members for name in inspect.signature(member).parameters} - {"self"},
        "docs/format.md": {*small.manifest, *small.rows["cat/001.jpg"], *small.records["cat/001.jpg"]},
    }
    for name, words in expected.items():
        assert not words - names_as_code(name), name


def names_as_code(name):
    """A word such as `label` or `size` is on any page by chance, so only those in backticks count, outside examples."""
    return {word for span in re.findall(r"`([^`]+)`", prose(name)) for word in re.findall(r"[-\w/]+", span)}


def test_every_option_has_a_row_with_its_real_default():
    rows = [line.split(" | ") for line in kit.page("docs/building.md").splitlines() if line.startswith("| `--")]
    for option in OPTIONS.values():
        stated = next(row[1].strip("`") for row in rows if re.search(rf"`{flag(option.name)}[ `]", row[0]))
        assert option.default is None or stated == option.spell(option.default), option.name


def test_every_link_between_pages_leads_to_a_heading():
    def anchors(path):
        headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
        return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}

    for path in (kit.ROOT / "README.md", *kit.ROOT.glob("docs/*.md")):
        for file, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", prose(path)):
            target = path.parent / file if file else path
            assert target.exists() and (not anchor or anchor in anchors(target)), (path.name, file, anchor)
