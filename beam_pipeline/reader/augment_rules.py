"""How both readers call a user's `augment`, and what it must return."""

import inspect
from collections.abc import Callable
from typing import Any

from beam_pipeline.errors import UsageError
from beam_pipeline.settings import Shape

Augment = Callable[..., Any]


def shape_rule(channels: int, output_size: Shape | None, ragged: bool) -> str:
    if ragged:
        return f"augment must return one image that is not empty, with {channels} channels."
    if output_size:
        return f"augment must return an image of output_size, {output_size}, or of the shape that it was given."
    return (
        "augment must return an image of the shape that it was given, or the image would not fit its bucket. "
        "To change the size, give output_size= or ragged=True."
    )


def call_augment(augment: Augment, parameter: inspect.Parameter | None, image: Any, seed: Any) -> Any:
    """`parameter` is its `seed_parameter`."""
    if parameter is None:
        return augment(image)
    if parameter.kind is parameter.KEYWORD_ONLY:
        return augment(image, **{parameter.name: seed})
    return augment(image, seed)


def seed_parameter(augment: Augment) -> inspect.Parameter | None:
    """Only a second argument without a default gets the seed: `tf.image.random_*` have a `seed=None` for an integer."""
    kinds = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)
    try:
        parameters = list(inspect.signature(augment, follow_wrapped=False).parameters.values())
    except ValueError:  # compiled functions, such as np.fliplr, have none
        return None
    if any(each.kind in kinds for each in parameters):  # a decorator that only hands its arguments on
        parameters = list(inspect.signature(augment).parameters.values())
    needed = [each for each in parameters[1:] if each.default is each.empty and each.kind not in kinds]
    if len(needed) > 1:
        raise UsageError(
            f"augment is given an image and a seed, but this one needs {len(needed) + 1} arguments. "
            "Fix the others in a lambda."
        )
    return needed[0] if needed else None
