"""Which target a supervised batch pairs with the image."""

from beam_pipeline.errors import UsageError
from beam_pipeline.format.manifest import Manifest
from beam_pipeline.text import some


def supervised_key(manifest: Manifest, split: str, as_supervised: bool, target: str | None) -> str | None:
    if not as_supervised:
        if target is not None:
            raise UsageError("target= chooses what as_supervised=True pairs with the image. Give both, or neither.")
        return None
    counts = {"label": sum(manifest.class_counts[split])} if manifest.classes or not manifest.target_counts else {}
    counts |= {kind: by_split[split] for kind, by_split in manifest.target_counts.items()}
    if target is None and len(counts) > 1:
        raise UsageError(f"The dataset has several targets: {some(list(counts), 4)}. Choose one with target=.")
    if (key := next(iter(counts)) if target is None else target) not in list(counts):
        raise UsageError(f"The dataset has no target {target!r}. It has {some(list(counts), 4)}.")
    if not counts[key]:
        raise UsageError(
            f"The split {split!r} has no {'labels' if key == 'label' else key}, so with as_supervised=True a model "
            "would learn nothing from it. To predict, leave that out and add .map(lambda batch: batch['image'])."
        )
    return key
