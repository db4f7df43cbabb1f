"""How both readers call a user's `augment`, and what it must return."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any

from beam_pipeline.errors import UsageError
from beam_pipeline.options.limits import Shape
from beam_pipeline.reader.keys import BatchKeys

Augment = Callable[..., Any]

TARGETS = "targets"  # the name of the parameter that is given an image's boxes and mask
TARGETS_RULE = (
    "The returned targets must have boxes as [n, 4], box_labels as [n], "
    "and segmentation as [h, w] and box_masks as [n, h, w], with the height and width of the returned image."
)


def shape_rule(channels: int, output_size: Shape | None, ragged: bool) -> str:
    if ragged:
        return f"augment must return one image that is not empty, with {channels} channels."
    if output_size:
        return f"augment must return an image of output_size, {output_size}, or of the shape that it was given."
    return (
        "augment must return an image of the shape that it was given, or the image would not fit its bucket. "
        "To change the size, give output_size= or ragged=True."
    )


class AugmentCall:
    """Only an argument without a default gets the seed: `tf.image.random_*` have a `seed=None` for an integer."""

    def __init__(self, augment: Augment, keys: BatchKeys, name: str = "augment") -> None:
        """`name` is the keyword that the function was given as."""
        if not callable(augment):
            raise UsageError(f"{name} must be one function of an image; found {type(augment).__name__}.")
        self._augment, self.keys, self._name, others = augment, keys, name, _parameters(augment)[1:]
        self._targets = targets = keys.spatial_names
        if targets and not any(each.name == TARGETS for each in others):
            raise UsageError(
                f"The dataset has {', '.join(targets)}, which a flip or a crop would leave behind. So {name} needs a "
                "parameter named targets, and must return (image, targets) with both moved alike. "
                "For one that only changes colours:\n\n"
                f"    def {name}(image, targets):\n        return change_colours(image), targets"
            )
        variadic = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)
        needed = [each for each in others if each.default is each.empty and each.kind not in variadic]
        seeds = [each for each in needed if not (targets and each.name == TARGETS)]
        if len(seeds) > 1:
            given = "an image, targets and a seed" if targets else "an image and a seed"
            raise UsageError(
                f"{name} is given {given}, but this one needs {len(needed) + 1} arguments. Fix the others in a lambda."
            )
        self._seed = seeds[0] if seeds else None

    @property
    def takes_seed(self) -> bool:
        return self._seed is not None

    def __call__(self, image: Any, seed: Any, targets: Mapping[str, Any]) -> tuple[Any, dict[str, Any]]:
        """The image, and the targets that it has returned: none, if it takes none or has broken the rule of `check`."""
        named = {self._seed.name: seed} if self._seed else {}
        if not self._targets:
            is_positional = self._seed and self._seed.kind is not self._seed.KEYWORD_ONLY
            return self._augment(image, seed) if is_positional else self._augment(image, **named), {}
        returned = self._augment(image, **named, **{TARGETS: {key: targets[key] for key in self._targets}})
        is_pair = isinstance(returned, tuple | list) and len(returned) == 2 and isinstance(returned[1], Mapping)
        if not is_pair or not returned[1].keys() >= set(self._targets):
            return image, {}
        return returned[0], {key: returned[1][key] for key in self._targets}

    def check(self, targets: Mapping[str, Any]) -> None:
        """Apart from the call, since TensorFlow would change the error's class while it traces that."""
        if self._targets and not targets:
            raise UsageError(
                f"{self._name} takes targets, so it must return (image, targets) with {', '.join(self._targets)}."
            )


def _parameters(augment: Augment) -> list[inspect.Parameter]:
    try:
        parameters = list(inspect.signature(augment, follow_wrapped=False).parameters.values())
    except ValueError:  # compiled functions, such as np.fliplr, have none
        return []
    if any(each.kind in (each.VAR_POSITIONAL, each.VAR_KEYWORD) for each in parameters):
        return list(inspect.signature(augment).parameters.values())  # a decorator that only hands its arguments on
    return parameters
