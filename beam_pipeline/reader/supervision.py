"""Which target a supervised batch pairs with the image."""

from collections.abc import Sequence

from beam_pipeline.errors import UsageError
from beam_pipeline.format.manifest import Manifest
from beam_pipeline.targets import KINDS
from beam_pipeline.text import some

Target = str | Sequence[str]  # a key of a batch; several give a dict


def supervised_keys(manifest: Manifest, split: str, as_supervised: bool, target: Target | None) -> Target | None:
    if not as_supervised:
        if target is not None:
            raise UsageError("target= chooses what as_supervised=True pairs with the image. Give both, or neither.")
        return None
    counts = {"label": sum(manifest.class_counts[split])} if manifest.classes or not manifest.target_counts else {}
    counts |= {it.name: manifest.target_counts[it.name][split] for it in KINDS if it.name in manifest.target_counts}
    if target is None and len(counts) > 1:
        raise UsageError(f"The dataset has several targets: {some(list(counts), 7)}. Choose one with target=.")
    target = next(iter(counts)) if target is None else target
    counts |= {
        key.name: counts[kind.name] for kind in KINDS if kind.name in counts for key in kind.batch_keys(manifest)
    }
    for key in target if target and isinstance(target, list | tuple) else [target]:
        if key not in list(counts):
            raise UsageError(f"The dataset has no target {key!r}. It has {some(list(counts), 7)}.")
        if not counts[key]:
            raise UsageError(
                f"The split {split!r} has no {'labels' if key == 'label' else key}, so with as_supervised=True a model "
                "would learn nothing from it. To predict, leave that out and add .map(lambda batch: batch['image'])."
            )
    return target
