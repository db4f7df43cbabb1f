"""The tags, values and texts of the finished images, in counts and examples."""

import heapq
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from beam_pipeline.format.samples import Sample, stable_hash
from beam_pipeline.settings import Settings
from beam_pipeline.tally import Smallest, Tally
from beam_pipeline.text import stored_name

_TEXTS_SHOWN, _TEXT_LENGTH = 5, 300


@dataclass
class TargetCounts(Tally):
    having: Counter[tuple[str | None, str]] = field(default_factory=Counter)  # images, by split and kind of target
    tags: Counter[tuple[str | None, str]] = field(default_factory=Counter)  # by split and tag
    values: Counter[int] = field(default_factory=Counter)  # by position, those that are not empty
    ends: Smallest[float] = field(default_factory=lambda: Smallest(1))  # by position and sign
    texts: Smallest[tuple[int, str, str]] = field(default_factory=lambda: Smallest(_TEXTS_SHOWN))

    def add(self, images: list[Sample]) -> None:
        tagged = [(image.placement.split, tags) for image in images if (tags := image.targets.tags)]
        self.having.update((split, "tags") for split, _ in tagged)
        self.tags.update([(split, tag) for split, tags in tagged for tag in tags])

        valued = [image for image in images if (values := image.targets.values).count(None) < len(values)]
        self.having.update((image.placement.split, "values") for image in valued)
        for at, column in enumerate(zip(*(image.targets.values for image in valued), strict=True)):
            if present := [value for value in column if value is not None]:
                self.values[at] += len(present)
                self.ends.add((at, 1), min(present))
                self.ends.add((at, -1), -max(present))

        captioned = [image for image in images if image.targets.text]
        self.having.update((image.placement.split, "text") for image in captioned)
        for image in heapq.nsmallest(_TEXTS_SHOWN, captioned, key=lambda image: stable_hash(image.path)):
            self.texts.add(None, (stable_hash(image.path), image.path, (image.targets.text or "")[: _TEXT_LENGTH + 1]))

    def describe(self, splits: list[str], tags: list[str], has_text: bool, settings: Settings) -> dict[str, Any]:
        """Keys of the manifest."""
        values = list(settings.roles.get("values", ()))
        kinds = [kind for kind in ("tags", "values") if kind in settings.roles] + ["text"] * has_text
        return {
            "target_counts": {kind: {split: self.having[split, kind] for split in splits} for kind in kinds},
            "tags": tags,
            "tag_counts": {split: [self.tags[split, tag] for tag in tags] for split in splits if tags},
            "values": values,
            "value_ranges": list(map(self._range, range(len(values)))),
            "sample_texts": [{"path": stored_name(path), "text": _cut(text)} for _, path, text in self.texts[None]],
        }

    def _range(self, at: int) -> dict[str, Any]:
        least, greatest = (sign * self.ends[at, sign][0] + 0.0 if self.values[at] else None for sign in (1, -1))
        return {"images": self.values[at], "least": least, "greatest": greatest}


def _cut(text: str) -> str:
    return text if len(text) <= _TEXT_LENGTH else f"{text[:_TEXT_LENGTH]}..."
