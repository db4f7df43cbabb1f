"""The engine that makes Beam transforms of the operations."""

import copy
import pickle
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

import apache_beam as beam
from apache_beam.pvalue import AsList, AsSingleton, TaggedOutput
from apache_beam.transforms.window import GlobalWindows
from apache_beam.typehints import TypeCheckError

from beam_pipeline.pipeline.flow.blocks import Packable, PackedBlock, is_packable
from beam_pipeline.pipeline.flow.engine import All, Engine, Many, One
from beam_pipeline.pipeline.flow.steps import Step

T = TypeVar("T")
_PLAIN, _PACKED = b"o", b"s"


class OnBeam(Engine):
    def __init__(self, pipeline: beam.Pipeline) -> None:
        self._pipeline = pipeline
        runner = type(pipeline.runner).__name__
        self._may_run_directly = any(word in runner for word in ("FnApi", "Direct", "Interactive"))
        self._side_copies: dict[Any, Any] = {}

    def just(self, name: str, value: T) -> One[T]:
        give = beam.Map(lambda _: value).with_output_types(type(value))
        return One(self, self._pipeline | f"Before{name}" >> beam.Impulse() | name >> give)

    def process(self, name: str, source: Many[Any], step: Step, sides: Sequence[Any]) -> tuple[Many[Any], ...]:
        for kind in filter(is_packable, step.gives):
            beam.coders.registry.register_coder(kind, _PackingCoder)
        main, *others = step.gives
        tags = {kind.__name__: kind for kind in others}
        transform = _ParDo(step, map(self._side_input, sides)).with_output_types(main, **tags)
        if not tags:
            return (Many(self, source.data | name >> transform),)
        outputs = source.data | name >> transform.with_outputs(*tags, main="main")
        return tuple(Many(self, outputs[tag]) for tag in ("main", *tags))

    def flatten(self, sources: Sequence[Many[T]]) -> Many[T]:
        return Many(self, [source.data for source in sources] | beam.Flatten())

    def group(self, pairs: Many[tuple[int, T]]) -> Many[tuple[int, list[T]]]:
        return Many(self, pairs.data | beam.GroupByKey())

    def spread(self, name: str, source: Many[T]) -> Many[T]:
        return Many(self, source.data | name >> beam.Reshuffle())

    def composite(self, name: str, inputs: Any, expand: Callable[[], Any]) -> Any:
        outputs = _unwrapped(inputs) | _Composite(name, expand)
        return tuple(Many(self, each) for each in outputs) if isinstance(outputs, tuple) else Many(self, outputs)

    def _side_input(self, side: Any) -> Any:
        if isinstance(side, Many):
            return AsSingleton(self._side_copy(side.data))
        return AsList(self._side_copy(side.collection.data)) if isinstance(side, All) else side

    def _side_copy(self, collection: Any) -> Any:
        """One that is no step's main input.

        The direct runner takes any stage that reads a collection for one that makes it. Depending on the order of a
        set, it then fills the side input from the wrong stage, and a step finds it empty.
        """
        if self._may_run_directly and collection not in self._side_copies:
            same = beam.Map(_same).with_output_types(collection.element_type)
            self._side_copies[collection] = collection | f"Side{len(self._side_copies)}" >> same
        return self._side_copies.get(collection, collection)


def _same(element: Any) -> Any:
    return element


class _Composite(beam.PTransform):
    def __init__(self, name: str, expand: Callable[[], Any]) -> None:
        super().__init__(name)
        self._expand = expand

    def expand(self, inputs: Any) -> Any:
        return _unwrapped(self._expand())


def _unwrapped(collections: Any) -> Any:
    return tuple(each.data for each in collections) if isinstance(collections, tuple) else collections.data


class _ParDo(beam.ParDo):
    def __init__(self, step: Step, sides: Iterator[Any]) -> None:
        super().__init__(_RunStep(step), *sides)
        self._takes = step.takes

    def type_check_inputs(self, pvalueish: Any) -> None:
        """Of the main input only. Beam would try to merge the side inputs' types as schemas, and fail on some."""
        given = pvalueish.element_type
        if is_packable(self._takes) and isinstance(given, type) and not issubclass(given, self._takes):
            raise TypeCheckError(f"{self.label} takes {self._takes}, and is given {given}")


class _RunStep(beam.DoFn):
    def __init__(self, step: Step) -> None:
        super().__init__()
        self._step = step

    def __dir__(self) -> list[str]:
        """Beam searches the signature of every method for state and timers, eight times for each step.

        With the inherited ones, that would be 40% of the time that a graph takes to be put together and started.
        """
        return ["start_bundle", "process", "finish_bundle"]

    def start_bundle(self) -> None:
        self._running = copy.copy(self._step)
        self._running.start_bundle()

    def process(self, element: Any, *sides: Any) -> Any:
        for result in self._running.process(element, *sides):
            yield self._tagged(result, result)

    def finish_bundle(self) -> Any:
        for result in self._running.finish_bundle():
            yield self._tagged(result, GlobalWindows.windowed_value(result))
        del self._running  # a runner keeps the DoFn of a stage that has ended

    def _tagged(self, result: Any, output: Any) -> Any:
        position = self._step.output_of(result)
        return TaggedOutput(self._step.gives[position].__name__, output) if position else output


class _PackingCoder(beam.coders.Coder):
    def __init__(self, kind: type[Packable]) -> None:
        self._kind = kind

    def encode(self, element: Packable | PackedBlock) -> bytes:
        return _PACKED + pickle.dumps(element) if isinstance(element, PackedBlock) else _PLAIN + element.pack()

    def decode(self, encoded: bytes) -> Any:
        return pickle.loads(encoded[1:]) if encoded.startswith(_PACKED) else self._kind.unpack(encoded[1:])

    def estimate_size(self, element: Packable | PackedBlock) -> int:
        """Runners ask after every step, and would otherwise encode the element to find out."""
        return 100 * len(element)

    def to_type_hint(self) -> type:
        return self._kind

    @classmethod
    def from_type_hint(cls, kind: type[Packable], registry: Any) -> "_PackingCoder":
        return cls(kind)
