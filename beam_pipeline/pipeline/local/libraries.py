"""Optional libraries that our own processes need not load, though Beam and TensorFlow would.

They are two thirds of the time that Beam takes to load. A caller's own process is left alone, since it may want them.
"""

from beam_pipeline.pipeline.request import Request

_FOR_OBJECT_STORES = ("boto3", "google.auth", "google.cloud")


def unused_libraries(request: Request, runs_transform: bool = False) -> list[str]:
    unused: list[str] = []
    if not request.object_stores:
        unused += _FOR_OBJECT_STORES
    if not (runs_transform or request.settings.table):  # pyarrow reads a Parquet table's times with it
        unused.append("pandas")
    return unused
