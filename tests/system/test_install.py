"""The package as pip installs it, away from the checkout. Its dependencies are borrowed from this environment."""

import shutil
import subprocess
import sys
import sysconfig
import venv

import kit
import pytest

from beam_pipeline import release

PIP = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check"]
OFFLINE = ["--no-deps", "--no-build-isolation", "--no-index"]


@pytest.mark.parametrize("route", ["wheel", "git"])
def test_an_install_has_every_file_and_runs_the_demo(tmp_path, route):
    source, home = tmp_path / "source", tmp_path / "my env"
    shutil.copytree(kit.ROOT / "beam_pipeline", source / "beam_pipeline", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("setup.py", "pyproject.toml", "README.md", ".gitignore"):
        shutil.copy(kit.ROOT / name, source)
    if route == "wheel":
        subprocess.run([*PIP, "wheel", *OFFLINE, "--wheel-dir", tmp_path, source], check=True)
        (package,) = tmp_path.glob("*.whl")
    else:
        git = [kit.tool("git"), "-C", source, "-c", "user.name=test", "-c", "user.email=test@example.test"]
        for words in (["init", "-q"], ["add", "."], ["commit", "-qm", "test"]):
            subprocess.run([*git, *words], check=True)
        package = f"git+{source.as_uri()}"

    venv.create(home)
    (packages,) = home.glob("lib/*/site-packages")
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    subprocess.run(
        [home / "bin/python", *PIP[1:], "install", *OFFLINE, "--ignore-installed", package], check=True, cwd=home
    )
    where = [home / "bin/python", "-c", "import beam_pipeline; print(beam_pipeline.__file__)"]
    assert subprocess.check_output(where, cwd=home, text=True).startswith(str(packages))
    command = home / "bin/beam-pipeline"
    assert release.identity() in subprocess.check_output([command, "--version"], cwd=home, text=True)
    if route == "wheel":  # the other has the same files, by that digest
        result = subprocess.run([command, "demo"], cwd=home, capture_output=True, text=True, timeout=240)
        assert result.returncode == 0 and "image [32, 96, 128, 3]" in result.stdout, result.stderr
