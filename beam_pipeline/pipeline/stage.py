"""The base of the graph's composite transforms."""

import apache_beam as beam
from apache_beam.typehints.decorators import IOTypeHints


class Stage(beam.PTransform):
    def default_type_hints(self) -> IOTypeHints:
        """`expand` is annotated for people. Beam would take it for element types, and warn that it finds none."""
        return IOTypeHints.empty()
