"""What a DataLoader, Accelerate or Lightning is doing with a loader or a sampler. Trainer runs on Accelerate.

None of them tells a dataset that it has wrapped it, or where a run was resumed. So these functions look at the
calls that are in progress. They import nothing: a library that the program has not loaded is not in use.
"""

import gc
import inspect
import re
import sys
from collections.abc import Iterator
from types import FrameType
from typing import Any

from beam_pipeline.reader.epochs.planner import Position

_LIGHTNING_MODULE = re.compile(r"(?:lightning\.pytorch|pytorch_lightning)\.(.*)")


def is_called_by_accelerate(function: str | None = None) -> bool:
    """Whether a DataLoader that Accelerate has prepared is the caller. Such a one deals batches out to the ranks."""
    names = (frame.f_code.co_name for module, frame in _callers() if module == "accelerate.data_loader")
    return any(function in (None, name) for name in names)


def is_reading_ahead() -> bool:
    """Whether the caller is a DataLoader that gives its workers their first tasks, before any batch is asked for."""
    return any("dataloader" in module and frame.f_code.co_name == "_reset" for module, frame in _callers())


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


def calling_lightning() -> Any:
    """Its Trainer, if that is asking for batches to train on. None in validation, and in a hook of the user's."""
    for module, frame in _callers():
        if (match := _LIGHTNING_MODULE.fullmatch(module)) and not match[1].startswith(("utilities.", "loops.fetchers")):
            is_training = match[1] in ("loops.fit_loop", "loops.training_epoch_loop")
            return frame.f_locals["self"].trainer if is_training else None
    return None


def counts_batches_of(trainer: Any, source: object) -> bool:
    """Whether Lightning's steps are those of this loader or sampler. They are not if it is chained with others."""
    given = trainer.train_dataloader
    loaders = given.values() if isinstance(given, dict) else given if isinstance(given, list | tuple) else [given]
    parts = ((each, getattr(each, "dataset", None), getattr(each, "batch_sampler", None)) for each in loaders)
    return any(part is source for own in parts for part in own)


def lightning_position(trainer: Any, source: object, steps: int, epochs: int) -> Position:
    """Where the trainer stands in that loader or sampler, whose passes have that many steps and epochs."""
    loop = trainer.fit_loop
    epoch, batch = loop.epoch_progress.state_dict(), loop.epoch_loop.batch_progress.state_dict()
    if saved := trainer._checkpoint_connector._loaded_checkpoint.get("loops"):
        # For `estimated_stepping_batches`, Lightning starts a pass before it has restored its progress.
        epoch, batch = saved["fit_loop"]["epoch_progress"], saved["fit_loop"]["epoch_loop.batch_progress"]
    started, finished, done = epoch["current"]["started"], epoch["current"]["processed"], batch["current"]["processed"]
    if finished == started or not counts_batches_of(trainer, source):
        return Position(finished * epochs, 0, 0)
    if not batch["is_last_batch"]:
        laps, step = divmod(done, steps)  # beside a longer loader, this one is gone through several times an epoch
        return Position(finished * epochs, step, laps)
    if batch["current"]["completed"] == done:
        # Resumed from the validation that ends an epoch, Lightning opens a pass for that epoch, and takes no batch.
        return Position(finished * epochs, steps, 0)
    return Position(started * epochs, 0, 0)


def lightning_states(trainer: Any) -> list[Any]:
    """The `state_dict` of each loader in the checkpoint that is being restored."""
    loops = trainer._checkpoint_connector._loaded_checkpoint.get("loops")
    return list(loops["fit_loop"]["state_dict"].get("combined_loader", ())) if loops else []


def _callers() -> Iterator[tuple[str, FrameType]]:
    """Each call in progress with the name of its module, innermost first. A fork has those of its parent too."""
    frame = inspect.currentframe()
    while frame := frame and frame.f_back:
        yield frame.f_globals.get("__name__", ""), frame
