"""Compiles an add-on's wheel against the installed framework, in a temporary folder, and keeps it in the cache."""

import os
import queue
import shutil
import subprocess
import tempfile
import threading
from collections.abc import Mapping, Sequence
from pathlib import Path

from uv import find_uv_bin

from cudamend.index.source_trees import copy_source
from cudamend.installers import pip
from cudamend.installers.compiled import workshop
from cudamend.installers.compiled.failures import explained, without_code_for
from cudamend.installers.compiled.pace import Pace
from cudamend.installers.home import RepairError
from cudamend.installers.staging import Progress, install_pins
from cudamend.model.addresses import hidden
from cudamend.planner.compiled.records import Source, SourceBuild
from cudamend.planner.compiled.source import cached_wheel, files_to_compile
from cudamend.planner.repair.inventory import Inventory
from cudamend.sources.machine.reader import Machine
from cudamend.system import native


def compile_wheel(name: str, build: SourceBuild, machine: Machine, progress: Progress) -> Path:
    """Return the wheel. Raises RepairError, which explains the failure and names the log."""
    assert machine.interpreter
    if wheel := cached_wheel(build):
        return wheel
    if build.toolchain is None:
        raise RepairError(f"the wheel of {name} has gone from the cache meanwhile; run this again")
    compilers = workshop.fetch_compilers(build.toolchain, machine.environ, progress)
    build.kept_in.mkdir(parents=True, exist_ok=True)
    log = build.kept_in / "build.log"
    # The folder for temporary files is often small, or forbids running programs.
    with tempfile.TemporaryDirectory(prefix="work-", dir=build.kept_in, ignore_cleanup_errors=True) as folder:
        work = Path(folder)
        # The environment's ninja comes first on PATH. Beside a newer ninja's module, an old one starts itself for ever.
        has_ninja = Inventory(machine.interpreter.path).version("ninja")
        tools = [pin for pin in build.tools if not (has_ninja and pin.name == "ninja")]
        install_pins(tools, ["--target", str(work / "tools")], None, machine, progress)
        environ = workshop.without_other_toolkits(machine.environ)
        environ |= workshop.lay_out(name, build, compilers, machine.interpreter, work / "cuda")
        for variable, first in (("PATH", (work / "cuda/bin", work / "tools/bin")), ("PYTHONPATH", (work / "tools",))):
            environ[variable] = os.pathsep.join(filter(None, (*map(str, first), environ.get(variable))))
        (work / "tmp").mkdir()
        environ |= {"PYTHONDONTWRITEBYTECODE": "1", "PYTHONUNBUFFERED": "1", "TMPDIR": str(work / "tmp")}
        source = _source(build.source, work / "source", machine.environ, progress)
        command = [find_uv_bin(), *pip.building(str(source), machine.interpreter.executable, str(work / "wheel"))]
        progress.say(f"Compiling {name}; the log is {log}")
        if _follow(command, environ, work, log, Pace(name, sum(files_to_compile(name, build)), progress.say)):
            raise RepairError(explained(name, build, log))
        wheel = next((work / "wheel").glob("*.whl"))
        if problem := without_code_for(build, wheel, work / "binaries"):
            raise RepairError(f"{name} was compiled, but {problem}. The log is {log}")
        return Path(shutil.move(wheel, build.kept_in / wheel.name))


def _source(source: Source, target: Path, environ: Mapping[str, str], progress: Progress) -> Path:
    """Return the archive, or a copy of the source in which the build may write."""
    if source.place and source.is_archive:
        return source.place
    if source.place:
        copy_source(source.place, target)
        return target
    progress.say(f"Cloning {hidden(source.repository or '')}")
    for arguments in (
        ["clone", "--quiet", "--no-checkout", "--", source.repository or "", str(target)],
        ["-C", str(target), "checkout", "--quiet", "--detach", source.commit or ""],
        ["-C", str(target), "submodule", "--quiet", "update", "--init", "--recursive"],
    ):
        done = subprocess.run(["git", *arguments], env=environ, capture_output=True, text=True, errors="replace")
        if done.returncode:
            raise RepairError(f"its source could not be cloned: {hidden(' '.join(done.stderr.split()))}")
    return target / source.subfolder


def _follow(command: Sequence[str], environ: Mapping[str, str], folder: Path, log: Path, pace: Pace) -> int:
    """Run the build, and write its output to the log. No compiler outlives this call."""
    child = subprocess.Popen(
        command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, env=environ, cwd=folder,
        start_new_session=True,
    )  # fmt: skip
    family = native.Family(child)
    lines: queue.SimpleQueue[bytes] = queue.SimpleQueue()

    def read() -> None:
        assert child.stdout
        with child.stdout:
            for line in child.stdout:
                lines.put(line)
        lines.put(b"")

    try:
        threading.Thread(target=read, daemon=True).start()
        with log.open("wb", buffering=0) as file:
            while True:
                try:
                    if not (line := lines.get(timeout=5)):
                        return child.wait()
                    file.write(line)
                    pace.note(line)
                except queue.Empty:
                    pace.note(b"")
    finally:
        family.kill()
        child.wait()
