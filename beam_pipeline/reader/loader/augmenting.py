"""Calling a user's `augment` on one image, so that its result depends on no process, step or worker."""

import contextlib
import random
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from beam_pipeline.errors import UsageError
from beam_pipeline.options.limits import Shape
from beam_pipeline.reader.augment_rules import AugmentCall, shape_rule
from beam_pipeline.reader.loader import spatial
from beam_pipeline.reader.moving import SpatialTargets
from beam_pipeline.text import quoted


def seed_pair(seed: int) -> NDArray[np.int32]:
    """From 62 bits to the form in which a user's function gets them."""
    return np.array(divmod(seed, 2**31), np.int32)


@contextlib.contextmanager
def naming_the_image(function: str, path: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        cause = str(error) if isinstance(error, UsageError) else f"{type(error).__name__}: {error}"
        raise UsageError(f"{function} failed on the image {quoted(path)}. {cause}") from error


class Augmenter:
    """Takes and returns [h, w, C]. `augment` gets float32 from 0 to 255, as in `batches`."""

    def __init__(self, augment: AugmentCall, channels: int, output_size: Shape | None, ragged: bool) -> None:
        self._augment, self._channels, self._output_size, self._ragged = augment, channels, output_size, ragged

    def __call__(self, image: Any, targets: SpatialTargets, path: str, seed: int) -> tuple[Any, SpatialTargets]:
        """Seeds the global generators, so call it inside `random_states_kept`. `seed` has 62 bits."""
        self.seed_generators(seed)
        given = self._given(image)
        with naming_the_image("augment", path):
            keys = self._augment.keys
            own = self._given_targets(targets, given) if keys.spatial else {}
            returned, moved = self._augment(given, seed_pair(seed), own)
            self._augment.check(moved)
            result = self._taken(returned, image)
            targets = spatial.augmented(keys, self._taken_targets(moved), tuple(result.shape[:2]))
        if not self._fits(tuple(image.shape[:2]), tuple(result.shape)):
            rule = shape_rule(self._channels, self._output_size, self._ragged)
            shapes = f"{tuple(given.shape)} into {tuple(np.shape(returned))}"
            raise UsageError(f"{rule} It turned {shapes}, for the image {quoted(path)}.")
        return result, targets

    def seed_generators(self, seed: int) -> None:
        random.seed(seed)
        np.random.seed(seed % 2**32)

    @contextlib.contextmanager
    def random_states_kept(self) -> Iterator[None]:
        python, numpy = random.getstate(), np.random.get_state(legacy=False)
        try:
            yield
        finally:
            random.setstate(python)
            np.random.set_state(numpy)

    def _fits(self, own: tuple[int, ...], shape: tuple[int, ...]) -> bool:
        if len(shape) != 3 or shape[2] != self._channels or 0 in shape:
            return False
        return self._ragged or shape[:2] in (own, self._output_size)

    def _given(self, image: Any) -> Any:
        return image.astype(np.float32)

    def _taken(self, returned: Any, image: Any) -> Any:
        return np.asarray(returned, np.float32)

    def _given_targets(self, targets: SpatialTargets, given: Any) -> SpatialTargets:
        return targets

    def _taken_targets(self, returned: SpatialTargets) -> SpatialTargets:
        return returned
