import contextlib
import io
import subprocess
import sys
import time

import kit
import pytest
import servers

from beam_pipeline.cli import arguments
from beam_pipeline.cli.meters import meter


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        ("", 2, "Give a command"),
        ("build in", 2, "OUTPUT"),
        ("build in out --resolutoin 256", 2, "Did you mean --resolution?"),
        ("build in out --runer=FlinkRunner", 2, "Did you mean --runner?"),
        ("build in out --res=256", 2, "no option '--res'"),
        ("build in out extra", 2, "Unexpected argument 'extra'"),
        ("build --runner DirectRunner in out", 2, "after INPUT and OUTPUT"),
        ("build in out --runner=Nonsense", 2, "Beam refuses"),
        ("build in out --direct_running_mode=multi_processing", 2, "use --workers"),
        ("build in out --direct_num_workers=2", 2, "Use --workers"),
        ("build in out --fit=squash", 2, "found 'squash'"),
        ("build in out --resolution=8", 2, "--multiple 16 exceeds"),
        ("build in out --workers=0", 2, "--workers"),
        ("build in in", 2, "is the output"),
        ("build in ftp://host/out", 2, "A folder is a path"),
        ("build nowhere out", 1, "does not exist"),
        ("build in/a/000.png out", 1, "is a file"),
        ("build empty out", 1, "is empty"),
        ("build text new/out", 1, "no images in"),
        ("build in text", 1, "not empty and is not a dataset: it holds 'manifest.json'"),
        ("build in text/manifest.json", 1, "is a file"),
        ("plan in --jsno", 2, "did you mean --json"),
        ("info in", 1, "no dataset"),
        ("verify nowhere", 1, "no dataset"),
        ("prune in --keep=1", 1, "no dataset"),
    ],
)
def test_a_mistake_gets_one_message_and_changes_nothing(tmp_path, monkeypatch, capsys, words, status, message):
    kit.make_classes(tmp_path / "in", {"a": 1})
    kit.put(tmp_path, "text/manifest.json", b"{}")
    (tmp_path / "empty").mkdir()
    monkeypatch.chdir(tmp_path)
    before = kit.snapshot(tmp_path)
    found, printed, errors = kit.cli(capsys, *words.split())
    assert (found, printed, kit.snapshot(tmp_path)) == (status, "", before)
    assert errors.count("beam-pipeline: ") == 1 and message in errors.splitlines()[-1]


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_a_local_run_is_quiet_and_uses_no_network(tmp_path):
    kit.make_classes(tmp_path / "in", {"a": 3})
    kit.put(tmp_path, "in/a/noisy.jpg", kit.encoded(kit.picture(), "JPEG")[:-80] + b"\xff\xd9")  # libjpeg complains
    words = (sys.executable, "-m", "beam_pipeline", "build", "in", "out", "--runner=DirectRunner")
    with servers.no_outside_requests() as env:
        del env["TF_CPP_MIN_LOG_LEVEL"]
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        with servers.running(*words, cwd=tmp_path, env=env, **pipes) as process:
            listening = set()
            while process.poll() is None:
                listening |= {name for name, state in servers.sockets(process.pid).items() if state == "0A"}
                time.sleep(0.1)
            printed, errors = process.communicate()
    assert (process.returncode, listening) == (0, set()), errors
    assert errors.splitlines() == [
        "Starting",
        "Listing files",
        "Reading headers (4)",
        "Planning",
        "Writing shards (4)",
        "Exporting the TF Transform graph",
        "Publishing",
    ]
    assert "4 in 1 class" in printed and (tmp_path / printed.split("Report")[1].split()[0]).exists()
    with contextlib.chdir(tmp_path):
        exec(printed.split("\n\n")[1], names := {})
    assert sum(len(batch["label"]) for batch in names["batches"]) == 4
    assert printed.endswith("# batches = open_dataset('out').loader('train', batch_size=32, framework='torch')\n")


@pytest.mark.parametrize("words", [["--help"], ["build", "--help"]])
def test_help_has_examples_that_parse(words, capsys):
    with pytest.raises(SystemExit):
        arguments.parse(words)
    lines = [line.split()[1:] for line in capsys.readouterr().out.splitlines() if line.startswith("  beam-pipeline ")]
    assert [arguments.parse(line).command for line in lines] == ["plan", "build", "build"]


def test_a_terminal_gets_a_live_bar(monkeypatch):
    class Terminal(io.StringIO):
        def isatty(self):
            return True

    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("COLUMNS", "100")
    with meter(terminal := Terminal()) as progress:
        progress.advance("Writing shards", 0, 4000)
        time.sleep(0.6)
        progress.advance("Writing shards", 1000)
    assert all(words in terminal.getvalue() for words in ("Writing shards", "1,000 of 4,000", "a second", "left"))


def test_info_describes_the_dataset(demo, capsys):
    _, printed, _ = kit.cli(capsys, "info", demo.output)
    assert all(
        words in printed for words in ("Version 1", "360 in 3 classes: 288 train, 72 val", "triangle", "96 x 128")
    )
    assert kit.cli(capsys, "info", demo.output, "--json")[1] == (demo.output / "manifest.json").read_text()
