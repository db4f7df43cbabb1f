"""Reading a record's `tf.train.Example` with protobuf alone."""

from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

from beam_pipeline.format.records import LISTS
from beam_pipeline.targets.features import Feature


def _example_class() -> Any:
    """Has the field numbers of TensorFlow's message, in a pool of its own, so that both can be loaded."""
    field, file = descriptor_pb2.FieldDescriptorProto, descriptor_pb2.FileDescriptorProto(name="example.proto")
    one, many = field.LABEL_OPTIONAL, field.LABEL_REPEATED
    feature = file.message_type.add(name="Feature")
    types = {"string": field.TYPE_BYTES, "float32": field.TYPE_FLOAT, "int64": field.TYPE_INT64}
    for number, (kind, item) in enumerate(types.items(), 1):
        file.message_type.add(name=LISTS[kind]).field.add(name="value", number=1, label=many, type=item)
        feature.field.add(name=LISTS[kind], number=number, label=one, type_name=f".{LISTS[kind]}")
    features = file.message_type.add(name="Features")
    entry = features.nested_type.add(name="FeatureEntry", options={"map_entry": True})
    entry.field.add(name="key", number=1, label=one, type=field.TYPE_STRING)
    entry.field.add(name="value", number=2, label=one, type_name=".Feature")
    features.field.add(name="feature", number=1, label=many, type_name=".Features.FeatureEntry")
    file.message_type.add(name="Example").field.add(name="features", number=1, label=one, type_name=".Features")
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("Example"))


_Example = _example_class()


class Example:
    def __init__(self, payload: bytes) -> None:
        """Raises protobuf's DecodeError."""
        self._features = _Example.FromString(payload).features.feature

    def values(self, feature: Feature) -> Any:
        """A sequence, which is empty if the record lacks the feature."""
        return getattr(self._features[feature.name], LISTS[feature.kind]).value

    def value(self, feature: Feature) -> Any:
        return self.values(feature)[0]
