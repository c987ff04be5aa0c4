"""Holds `setup FOLDER` against following a project's own instructions, and `lint FOLDER` against what those give.

    ./dev bench projects [--lint-only] SCRATCH FOLDER...

Run it on the machine in question, or over the simulated driver. It runs the projects' code. Each environment is
built in SCRATCH and deleted again. The plain install is uv's of the project's own files, on the Python that lint takes.
Most conda recipes name channels that are not open to all, so there the index's packages stand in for conda's.
"""

import json
import shutil
import subprocess
import sys
import time
from pathlib import Path

from uv import find_uv_bin

from cudamend import api  # noqa: F401  # it loads the findings
from cudamend.commands.setup.project import proof
from cudamend.commands.setup.project.requirements import is_gpu_layer
from cudamend.sources.machine.reader import Machine
from cudamend.sources.project.code import KNOWN
from cudamend.sources.project.reader import Project, read_project


def cudamend(*arguments: object) -> dict:
    done = subprocess.run([sys.executable, "-m", "cudamend", *map(str, arguments), "--json"], capture_output=True)
    return json.loads(done.stdout) if done.stdout else {"findings": [], "problems": [done.stderr.decode()[-300:]]}


def errors(report: dict, severity: str = "error") -> list[str]:
    return [one["summary"][:200] for one in report["findings"] if one["severity"] == severity]


def plainly(project: Project, python: str, scratch: Path) -> str:
    """Return what goes wrong first."""
    declared, prefix, uv = project.declared, scratch / "plain", find_uv_bin()
    # The copy keeps the folder's name, since a clone may itself be the package.
    copy = shutil.copytree(declared.folder, scratch / "copy" / declared.folder.name, symlinks=True)
    # conda's own releases may not be on the index, and that is no fault of the recipe's.
    wanted = [
        f"{one.requirement}{'+' + one.label if one.label else ''}"
        for one in declared.requirements
        if one.name not in declared.of_conda or one.name in KNOWN.values() or is_gpu_layer(one.name)
    ]
    wanted += [one.address for one in declared.repositories]
    wanted += [f"--editable={copy / one.relative_to(declared.folder)}" for one in declared.packages]
    series = ".".join(python.split(".")[:2])
    subprocess.run([uv, "venv", "-q", "--no-project", "--no-python-downloads", "-p", series, prefix], check=True)
    subprocess.run([prefix / "bin/python", "-m", "ensurepip"], check=True, capture_output=True)  # as venv does
    command = [uv, "pip", "install", "-q", "--no-sources", "--python", prefix, *wanted, "pip"]
    done = subprocess.run(["timeout", "300", *command], capture_output=True, text=True)
    if done.returncode == 124:
        return "not known: the install takes over five minutes"
    if done.returncode:
        said = " ".join(done.stderr.split())
        return f"the install fails: {said[:250]} ... {said[250:][-450:]}"
    if output := proof.failure_of(copy, project.code.entries[0], Machine(str(prefix))):
        frames = [line.strip() for line in output.splitlines() if line.lstrip().startswith("File ")]
        return f"the import fails: {output.strip().splitlines()[-1][:200]} {frames[-1:]}"
    return "; ".join(errors(cudamend("check", "--python", prefix))) or "it works"


def set_up(folder: Path, scratch: Path) -> None:
    options = (folder.absolute(), "--change-versions", "--no-torch-index", "--dir", scratch / "env")
    built = cudamend("setup", *options, "--yes")
    shutil.rmtree(scratch / "env", ignore_errors=True)
    started = time.monotonic()
    cudamend("setup", *options, "--dry-run")
    print(f"  setup: {built.get('result')}, {built.get('chosen')}; planned in {time.monotonic() - started:.0f} s")
    for line in (*built.get("entries", ()), *errors(built), *built["problems"], *built.get("reasons", ())[-1:]):
        print(f"    {line}", flush=True)


def main(place: str, *folders: str) -> None:
    for folder in map(Path, folders):
        scratch = Path(place).absolute() / folder.name
        scratch.mkdir(parents=True)
        print(folder.name)
        try:
            if "--lint-only" not in sys.argv:
                set_up(folder, scratch)
            linted = cudamend("lint", folder)
            print(f"  lint: {errors(linted)}, warnings {errors(linted, 'warning')} {linted.get('problems', '')}")
            python = next((build["python"] for build in linted.get("builds", ())), None) or "3.11"
            project = read_project(folder, ())
            how = "with the index's packages for conda's" if project.declared.of_conda else "plain"
            print(f"  {how}, on Python {python}: {plainly(project, python, scratch)}", flush=True)
        finally:
            shutil.rmtree(scratch)


if __name__ == "__main__":
    main(*(word for word in sys.argv[1:] if word != "--lint-only")) if sys.argv[2:] else sys.exit(__doc__)
