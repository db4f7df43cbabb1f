"""Optional libraries that our own processes need not load, though Beam and TensorFlow would.

They are two thirds of the time that Beam takes to load. A caller's own process is left alone, since it may want them.
"""

from beam_pipeline.pipeline.request import Request

_FOR_STORES = {"s3": ("boto3",), "gs": ("google.auth", "google.cloud")}


def unused_libraries(request: Request, runs_transform: bool = False) -> list[str]:
    schemes = {store.root.partition(":")[0] for store in request.object_stores}
    if schemes and request.beam_args:  # they may name a secret in either cloud
        schemes = set(_FOR_STORES)
    unused = [library for scheme in _FOR_STORES if scheme not in schemes for library in _FOR_STORES[scheme]]
    if not (
        runs_transform or request.settings.table or request.settings.column
    ):  # pyarrow reads a Parquet table's times with it
        unused.append("pandas")
    return unused
