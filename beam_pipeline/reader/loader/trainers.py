"""What Accelerate and Lightning are doing with a loader or a sampler. Hugging Face's Trainer runs on Accelerate.

Neither library tells a dataset that it has wrapped it, or where a run was resumed. So these functions look at the
calls that are in progress. They import nothing: a library that the program has not loaded is not in use.
"""

import gc
import inspect
import re
import sys
from collections.abc import Iterator
from types import FrameType
from typing import Any

from beam_pipeline.reader.loader.passes import Position

_LIGHTNING_MODULE = re.compile(r"(?:lightning\.pytorch|pytorch_lightning)\.(.*)")


def is_called_by_accelerate() -> bool:
    """Whether a DataLoader that Accelerate has prepared is the caller. Such a one deals batches out to the ranks."""
    return any(module == "accelerate.data_loader" for module, _ in _callers())


def accelerate_processes() -> int | None:
    """How many there are, in a program that has made an Accelerator."""
    state = sys.modules.get("accelerate.state")
    if state and (state.is_initialized() or is_called_by_accelerate()):
        return int(state.PartialState().num_processes)
    return None


def has_scheduler_for_all_ranks() -> bool:
    """Whether Accelerate has prepared a scheduler, which then takes a step for every rank at each step of this one."""
    module = sys.modules.get("accelerate.scheduler")

    def is_found(kind: type[Any]) -> bool:
        schedulers = (each for each in gc.get_referrers(kind) if type(each) is kind)
        return any(each.step_with_optimizer and not each.split_batches for each in schedulers)

    if not module or not is_found(module.AcceleratedScheduler):
        return False
    gc.collect()  # it may be the garbage of an earlier run
    return is_found(module.AcceleratedScheduler)


def lightning_position(steps: int, epochs: int) -> Position | None:
    """Where Lightning's training stands, if it is the caller. A pass has that many steps and epochs."""
    for module, frame in _callers():
        if (match := _LIGHTNING_MODULE.fullmatch(module)) and not match[1].startswith(("utilities.", "loops.fetchers")):
            if match[1] not in ("loops.fit_loop", "loops.training_epoch_loop"):
                return None  # validation, or a hook of the user's
            return _position_of(frame.f_locals["self"].trainer, steps, epochs)
    return None


def _position_of(trainer: Any, steps: int, epochs: int) -> Position:
    loop = trainer.fit_loop
    epoch, batch = loop.epoch_progress.state_dict(), loop.epoch_loop.batch_progress.state_dict()
    if saved := trainer._checkpoint_connector._loaded_checkpoint.get("loops"):
        # For `estimated_stepping_batches`, Lightning starts a pass before it has restored its progress.
        epoch, batch = saved["fit_loop"]["epoch_progress"], saved["fit_loop"]["epoch_loop.batch_progress"]
    started, finished, done = epoch["current"]["started"], epoch["current"]["processed"], batch["current"]["processed"]
    if not batch["is_last_batch"]:
        laps, step = divmod(done, steps)  # beside a longer loader, this one is gone through several times an epoch
        return Position(finished * epochs, step, laps)
    if finished < started and batch["current"]["completed"] == done:
        # Resumed from the validation that ends an epoch, Lightning opens a pass for that epoch, and takes no batch.
        return Position(finished * epochs, steps, 0)
    return Position(started * epochs, 0, 0)


def _callers() -> Iterator[tuple[str, FrameType]]:
    """Each call in progress with the name of its module, innermost first. A fork has those of its parent too."""
    frame = inspect.currentframe()
    while frame := frame and frame.f_back:
        yield frame.f_globals.get("__name__", ""), frame
