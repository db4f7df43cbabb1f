"""The state of one execution, which every stage receives as a side input, and the values that stages exchange."""

import contextlib
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from apache_beam.metrics import Metrics

from beam_pipeline import progress
from beam_pipeline.errors import REFUSALS, BuildError, StorageError
from beam_pipeline.format import versions
from beam_pipeline.format.locks import Lease
from beam_pipeline.format.manifest import Manifest
from beam_pipeline.planning.statistics import Moments
from beam_pipeline.request import Request
from beam_pipeline.settings import Settings

_RENEWAL_SECONDS = 300
_renewed: dict[str, float] = {}


@dataclass(frozen=True)
class Transform:
    """An exported TF Transform graph in the output folder."""

    path: str
    constants: Moments
    digests: dict[str, str]


@dataclass(frozen=True)
class Run:
    request: Request
    name: str
    latest: Manifest | None
    damaged: frozenset[str]

    @property
    def settings(self) -> Settings:
        return self.request.settings

    @property
    def version(self) -> int:
        return self.latest.version + 1 if self.latest else 1

    @property
    def previous(self) -> Manifest | None:
        """The version that this one builds on."""
        return None if self.request.rebuild else self.latest

    @property
    def lease(self) -> Lease | None:
        return None if self.request.locked else Lease(self.request.output, self.name)

    def stored_transform(self) -> Transform:
        assert self.previous
        path = self.previous.transform
        digests = {name: digest for name, digest in self.previous.digests.items() if name.startswith(path + "/")}
        return Transform(path, Moments(self.previous.mean, self.previous.std), digests)

    def committed(self) -> Manifest | None:
        """This run's version, if it has published it already and is only being repeated."""
        current = versions.newest(self.request.output)
        return current if current and (current.run, current.version) == (self.name, self.version) else None

    def advance(self, stage: str, done: int = 0, total: int | None = None) -> None:
        """Reports progress, which also keeps the lease alive."""
        progress.advance(self.request.launch, stage, done, total)
        if self.lease and time.monotonic() - _renewed.setdefault(self.name, -_RENEWAL_SECONDS) >= _RENEWAL_SECONDS:
            try:
                self.lease.renew()
            except BuildError:
                if not self.committed():
                    raise
            _renewed[self.name] = time.monotonic()

    def refusing(self, check: Callable[[], Any]) -> Any:
        """Runs a step whose refusal no retry can change, and frees the output at once if it refuses."""
        try:
            return check()
        except REFUSALS:
            if self.lease:
                # Not released: a runner retries anyway, and would then report the lost lease in place of the refusal.
                with contextlib.suppress(StorageError):
                    self.lease.expire()
            raise


def count(stage: str, **amounts: int) -> None:
    """Adds to Beam counters such as `write_images`."""
    for name, amount in amounts.items():
        Metrics.counter("beam_pipeline", f"{stage}_{name}").inc(amount)
