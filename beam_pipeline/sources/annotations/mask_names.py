"""How the names of masks follow from those of their images: 1_mask.png for 1.jpg, 1_gtFine.png for 1_leftImg8bit.png.

One way is chosen for each value of --masks and each split, by trying a sample of its masks against all images.
"""

import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

from beam_pipeline.errors import BuildError
from beam_pipeline.sources.names import bare_stem, splits_in
from beam_pipeline.tally import Smallest
from beam_pipeline.text import some

SAMPLED = 256
_LAST_WORD = re.compile(r"(?:[-_. ]+[0-9]*[^\W\d_][^\W_]*|(?<=[0-9])[^\W\d_]+)$")  # a number alone is part of an id
_FIRST_WORD = re.compile(r"(?:masks?|seg|gt|labels?|img|image)[-_ ]*(?=[^\W_])", re.IGNORECASE)
_MOST_WORDS = 3
_NAMES_A_PHOTO = re.compile(r"(?<![a-z])(im(a?g|age)|sat|rgb|input|left|train|val|test)", re.IGNORECASE)


class Affix(NamedTuple):
    length: int = 0  # first, so that the shortest sorts first
    before: str = ""
    after: str = ""

    def __str__(self) -> str:
        return f"{self.before}*{self.after}"


class Naming(NamedTuple):
    of_masks: Affix = Affix()
    of_images: Affix = Affix()

    def image_of(self, mask: str) -> str:
        """From a mask's path without its extension, to its image's. A mask without the affix has its image's name."""
        folder, slash, name = mask.rpartition("/")
        _, before, after = self.of_masks
        if not (name.startswith(before) and name.endswith(after)):
            return mask
        core = name.removeprefix(before).removesuffix(after)
        return f"{folder}{slash}{self.of_images.before}{core}{self.of_images.after}"


def readings(stem: str) -> Iterator[tuple[str, Affix]]:
    """Each way to take a name for an id with an affix, beginning with none."""
    yield stem, Affix()
    if found := _FIRST_WORD.match(stem):
        yield stem[found.end() :], Affix(found.end(), before=found[0])
    core = stem
    for _ in range(_MOST_WORDS):
        if not (found := _LAST_WORD.search(core)) or not (core := core[: found.start()]):
            return
        yield core, Affix(len(stem) - len(core), after=stem[len(core) :])


def ids_of(sampled: Iterable[str]) -> set[str]:
    """All that masks with these paths could have."""
    return {core for path in sampled for core, _ in readings(bare_stem(posixpath.basename(path)))}


def note_image(affixes: Smallest[Affix], stem: str, ids: Collection[str]) -> None:
    """Keeps, for each of the `ids` that the sampled masks could have, the affixes that images have with it."""
    for core, affix in readings(stem):
        if core in ids:
            affixes.add(core, affix)


def namings_by_split(sampled: Sequence[str], affixes: Smallest[Affix]) -> Callable[[str], str]:
    """`sampled` has paths. Gives `image_of` for any mask. DRIVE has 21_training.tif in one split, and 01_test.tif."""
    stems = defaultdict(list)
    for path in sampled:
        stems[_splits_of(path)].append(bare_stem(posixpath.basename(path)))
    usual = _choose_naming([stem for own in stems.values() for stem in own], affixes, Naming())
    namings = {splits: _choose_naming(own, affixes, usual) for splits, own in stems.items()}
    return lambda mask: namings.get(_splits_of(mask), usual).image_of(mask)


def _splits_of(path: str) -> frozenset[str]:
    return frozenset(splits_in(posixpath.dirname(path)))


def _choose_naming(sampled: Sequence[str], affixes: Smallest[Affix], usual: Naming) -> Naming:
    """The one that finds most of their images, unless the `usual` one finds half as many."""
    counts = Counter(
        Naming(own, other) for stem in sampled for core, own in readings(stem) for other in set(affixes[core])
    )
    if not counts or counts[usual] >= max(counts.values()) / 2:
        return usual

    def merit(naming: Naming) -> tuple[int, bool, bool]:
        return counts[naming], not naming.of_images.length, bool(_NAMES_A_PHOTO.search(str(naming.of_images)))

    best = max(sorted(counts), key=merit)
    rivals = [it.of_masks for it in sorted(counts) if it.of_images == best.of_images and counts[it] >= counts[best] / 2]
    if len(rivals) > 1:
        likeliest = next((it for it in rivals if "label" in str(it).lower()), best.of_masks)
        raise BuildError(
            f"Each image has several masks: {some(list(map(str, rivals)))}. "
            f"Give --masks a glob that takes one of them, such as 'FOLDER/**/{likeliest}.png'."
        )
    rivals = [it.of_images for it in sorted(counts) if it.of_masks == best.of_masks and merit(it) == merit(best)]
    if len(rivals) > 1:
        raise BuildError(
            f"The masks {some([str(best.of_masks)])} fit several images each: {some(list(map(str, rivals)))}. "
            "Leave all but one of those out with --exclude."
        )
    return best
