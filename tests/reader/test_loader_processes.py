"""The loader's processes, as new interpreters. frameworks/test_torch.py has them as forks."""

import os
import signal
import subprocess
import sys
import threading

import numpy as np
import pytest
import servers

from beam_pipeline import BeamPipelineError, UsageError

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the processes need Linux")


def running(pid=None):
    return servers.children(pid or os.getpid(), "loader.process_main")


def held():
    return len(os.listdir("/proc/self/fd")), threading.active_count(), running()


@pytest.mark.parametrize(
    "options",
    [
        {"processes": 1},
        {"processes": 3},
        {"processes": 2, "ragged": True},
        {"processes": 2, "ragged": True, "augment": lambda image: image.repeat(3, 0)},  # too large for a slot
    ],
)
def test_batches_are_the_same_and_stay_so_however_many_are_kept(demo, options):
    data = demo.open()
    expected = list(data.loader("train", 8, epoch=0, **options | {"processes": 0}))
    np.testing.assert_equal(list(data.loader("train", 8, epoch=0, **options)), expected)
    views = [batch["image"][0][2:] for batch in data.loader("train", 8, epoch=0, **options)]
    np.testing.assert_equal(views, [batch["image"][0][2:] for batch in expected])


def test_a_usual_loop_gets_no_copies_and_the_processes_work_only_a_little_ahead(demo, tmp_path):
    def noting(image):
        with (tmp_path / "decoded").open("ab") as log:
            log.write(b".")
        return image

    addresses = set()
    for number, batch in enumerate(demo.open().loader("train", 4, processes=2, augment=noting), 1):
        assert not batch["image"].base.flags.owndata
        assert (tmp_path / "decoded").stat().st_size <= (number + 4) * 4
        addresses.add(batch["image"].ctypes.data)
    assert len(addresses) <= 8 < number


def test_a_held_batch_stays_the_same_in_a_forked_child_and_the_child_cannot_change_it(demo):
    program = f"""
import multiprocessing
from beam_pipeline.reader import open_dataset

def child(image, expected, go):
    go.wait()
    is_same = (image == expected).all()
    image[...] = 0
    raise SystemExit(0 if is_same else 1)

data, context = open_dataset({str(demo.output)!r}), multiprocessing.get_context("fork")
plain = [batch["image"] for batch in data.loader("train", 8, epoch=0, processes=0)]
go, children = context.Event(), []
for number, batch in zip(range(25), data.loader("train", 8, epoch=0, processes=1)):
    assert (batch["image"] == plain[number]).all() and not batch["image"].base.flags.owndata
    if number % 6 == 0:
        children.append(context.Process(target=child, args=(batch["image"], plain[number], go), daemon=True))
        children[-1].start()
go.set()
print({{process.join() or process.exitcode for process in children}}, (batch["image"] == plain[24]).all())
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, timeout=120)
    assert (done.stdout, done.stderr) == ("{0} True\n", "")


def test_nothing_is_left_after_the_end_a_break_or_an_error(demo):
    loader, before = demo.open().loader("val", 4, processes=2), held()
    assert sum(1 for _ in loader) and held() == before
    for _ in map(len, loader):
        assert len(running()) == 2
        break
    assert held() == before
    with pytest.raises(ZeroDivisionError):
        for rows in map(len, loader):
            rows / 0
    assert held() == before


def test_by_default_processes_are_started_for_work_that_repays_them(demo, monkeypatch):
    def count(**options):
        return next(len(running()) for _ in demo.open().loader(**options))

    monkeypatch.setattr("beam_pipeline.machine.cores", lambda: 4)
    assert (count(), count(epochs=100)) == (0, 4)
    monkeypatch.setenv("LOCAL_WORLD_SIZE", "2")
    assert count(epochs=100) == 2
    monkeypatch.setattr("beam_pipeline.machine.memory", lambda: 200_000_000)
    assert count(epochs=100) == 1


@pytest.mark.parametrize(
    ("fault", "kind", "words"),
    [
        (lambda: {}["colour"], UsageError, "augment failed on the image '{}'. KeyError: 'colour'"),
        (lambda: os.kill(os.getpid(), signal.SIGKILL), BeamPipelineError, "signal 9 .* at the image '{}'"),
    ],
)
def test_a_failure_reaches_the_caller_with_the_images_path(demo, fault, kind, words):
    data = demo.open()
    last = list(data.loader("val", normalize=False, ragged=True))[-1]
    path, pixels = last["path"][1], last["image"][1]
    with pytest.raises(kind, match=words.format(path)):
        list(data.loader("val", augment=lambda image: fault() if np.array_equal(image, pixels) else image, processes=2))
    assert not running()


def test_processes_encode_file_names_as_their_caller_does(small):
    folder = small.output.rename(small.output.with_name("données"))
    code = """
import sys
from beam_pipeline.reader import open_dataset

print(len(list(open_dataset(sys.argv[1]).loader("val", 1, processes=1))))
"""
    variables = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0"}
    done = subprocess.run([sys.executable, "-Xutf8", "-c", code, folder], env=variables, capture_output=True, text=True)
    assert done.stdout == "6\n", done.stderr


def test_an_augment_that_cannot_be_sent_says_what_to_do(demo):
    lock = threading.Lock()
    with pytest.raises(UsageError, match="Give processes=0"):
        list(demo.open().loader(augment=lambda image: lock and image, processes=1))


@pytest.mark.parametrize("ending", ["kill", "interrupt", "exit"])
def test_a_plain_script_is_run_once_and_its_processes_end_with_it(demo, tmp_path, ending):
    (tmp_path / "train.py").write_text(f"""
import sys
from beam_pipeline.reader import open_dataset

def mirror(image):
    return image[:, ::-1]

print("started")
batches = iter(open_dataset({str(demo.output)!r}).loader(augment=mirror, processes=2))
print(len(next(batches)["path"]), flush=True)
sys.stdin.read()
""")
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with servers.running(sys.executable, tmp_path / "train.py", **pipes) as script:
        assert [script.stdout.readline() for _ in range(2)] == ["started\n", "32\n"] and len(running(script.pid)) == 2
        if ending != "exit":
            os.killpg(script.pid, signal.SIGKILL if ending == "kill" else signal.SIGINT)
        output, errors = script.communicate(timeout=60)
        assert not output and errors.count("Traceback") == (ending == "interrupt") == bool(errors)
        servers.wait_for(lambda: not servers.processes_of_session(script.pid), 10)
