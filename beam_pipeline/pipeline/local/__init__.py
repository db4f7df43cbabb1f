"""Running the job on this machine: Beam's direct runner in the caller's process, and worker processes for its steps.

`run_graph` is all that the rest of the package uses.
"""

from beam_pipeline.pipeline.local.running import run_graph

__all__ = ["run_graph"]
