"""Finds cudamend's dependencies on a machine without a network, and downloads them beforehand on one that has it.

Run as a script, with folders to search first, it exits with 0 if this Python has them all.
"""

import os
import re
import shutil
import subprocess
import sys
from importlib import import_module, metadata
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from packaging.requirements import Requirement

ROOT = Path(__file__).resolve().parents[2]
CARRIED = ROOT / ".gpu-deps"
_VENV = ROOT / ".venv"
_THIS_PYTHON = "{}.{}".format(*sys.version_info)
_PYTHONS = ("3.10", "3.11", "3.12", "3.13", "3.14")


def requirements() -> list[str]:
    """The dependencies in pyproject.toml, except uv: the commands that are tested never download."""
    text = (ROOT / "pyproject.toml").read_text(encoding="utf-8")  # Python 3.10 has no tomllib
    block = text.partition("\ndependencies = [")[2].partition("\n]")[0]
    return [line for line in re.findall(r'^\s*"(.+?)"', block, re.MULTILINE) if not re.match(r"uv[<>=]", line)]


def needed_by(python: str) -> list["Requirement"]:
    """The requirements whose markers hold for this version of Python."""
    from packaging.requirements import Requirement

    needs = map(Requirement, requirements())
    return [need for need in needs if not need.marker or need.marker.evaluate({"python_version": python})]


def prepare() -> int:
    """Fill the carried folder for each Python version, since the other machine's may differ from this one's."""
    for python in dict.fromkeys((*_PYTHONS, _THIS_PYTHON)):
        wanted = [f"{need.name}{need.specifier}" for need in needed_by(python)]  # pip judges markers by this Python
        print(f"Downloading for Python {python} ...", flush=True)
        shutil.rmtree(CARRIED / python, ignore_errors=True)
        options = ["--target", str(CARRIED / python), "--python-version", python, "--only-binary=:all:", "--no-compile"]
        if subprocess.call([sys.executable, "-m", "pip", "install", "-qq", *options, *wanted]):
            sys.exit("pip could not download cudamend's dependencies; its messages are above")
    print(f"Copy this checkout with its {CARRIED.name} folder to the machine with the GPU, and run ./dev gpu there.")
    return 0


def make_importable() -> None:
    """Use .venv if it works, else this Python's own packages, else the carried folder. Exits if none will do."""
    source = str(ROOT / "src")
    venv_python = str(_VENV / ("Scripts/python.exe" if os.name == "nt" else "bin/python"))
    if Path(sys.prefix).resolve() != _VENV.resolve() and _works(venv_python, [source]):
        if os.name == "nt":  # there, exec would return to the shell at once
            sys.exit(subprocess.call([venv_python, *sys.argv]))
        os.execv(venv_python, [venv_python, *sys.argv])
    for folders in ([source], [source, str(CARRIED / _THIS_PYTHON)]):
        if _works(sys.executable, folders):
            sys.path[:0] = folders
            return
    sys.exit(
        f"cudamend's dependencies are not in .venv, in this Python or in {CARRIED.name}/{_THIS_PYTHON}.\n"
        "Run `./dev gpu --prepare` where there is a network: here, or on a machine with the same system and processor\n"
        f"type, from which you then copy the checkout with its {CARRIED.name} folder."
    )


def _works(python: str, folders: list[str]) -> bool:
    try:
        return subprocess.run([python, __file__, *folders], capture_output=True, timeout=120).returncode == 0
    except (OSError, subprocess.TimeoutExpired):  # a copied .venv links to a Python that is not here
        return False


def _all_installed() -> bool:
    for module in ("msgspec", "ahocorasick_rs"):  # compiled, and perhaps for another machine
        import_module(module)
    needs = needed_by(_THIS_PYTHON)
    return all(need.specifier.contains(metadata.version(need.name), prereleases=True) for need in needs)


if __name__ == "__main__":
    sys.path[:1] = sys.argv[1:]
    sys.exit(not _all_installed())
