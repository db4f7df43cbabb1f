"""The engine that runs each operation at once, on lists. `plan` and most tests use it, and no user's build does."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, TypeVar

from beam_pipeline.pipeline.flow.engine import All, Engine, Many, One
from beam_pipeline.pipeline.flow.steps import Step

T = TypeVar("T")


class InMemory(Engine):
    def just(self, name: str, value: T) -> One[T]:
        return One(self, [value])

    def process(self, name: str, source: Many[Any], step: Step, sides: Sequence[Any]) -> tuple[Many[Any], ...]:
        outputs = tuple(Many[Any](self, []) for _ in step.gives)
        if source.data:  # as on Flink, which starts no bundle without an element
            for result in step.run(source.data, list(map(_side_value, sides))):
                outputs[step.output_of(result)].data.append(result)
        return outputs

    def flatten(self, sources: Sequence[Many[T]]) -> Many[T]:
        return Many(self, [element for source in sources for element in source.data])

    def group(self, pairs: Many[tuple[int, T]]) -> Many[tuple[int, list[T]]]:
        groups = defaultdict(list)
        for key, value in pairs.data:
            groups[key].append(value)
        return Many(self, list(groups.items()))


def _side_value(side: Any) -> Any:
    if isinstance(side, Many):
        (value,) = side.data
        return value
    return side.collection.data if isinstance(side, All) else side
