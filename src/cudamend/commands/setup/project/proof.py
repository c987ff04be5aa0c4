"""Imports the project's entry points in the new environment, and has `fix` mend what their failures show."""

import os
import re
import tempfile
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from pathlib import Path

from msgspec import Struct, structs

from cudamend import in_target
from cudamend.commands.fix import command as fix
from cudamend.commands.setup.project.requirements import Requirements, comes_with_framework
from cudamend.frameworks import MEMORY_GROWTH
from cudamend.installers.home import RepairError
from cudamend.installers.import_checks import SECONDS
from cudamend.installers.staging import Progress
from cudamend.planner.repair.plan import Plan
from cudamend.planner.repair.versions import allows
from cudamend.reporting import report_on
from cudamend.sources.log import files, reader
from cudamend.sources.machine.child import NoAnswer, follow
from cudamend.sources.machine.reader import Machine
from cudamend.sources.project.reader import Project

MOST_MENDS = 4
_SECONDS_TO_COMPILE = 1200
_FAILED_DOWNLOAD = re.compile(r"(?m)^(?:[\w.]+\.)?(?:HTTP|URL|Connection|Proxy)Error: |^\s*Resource \S+ not found\.")
_DOWNLOADS = "It needs a download as it is imported, which did not arrive. Once that is there, try the script itself"


class EntryResult(Struct, frozen=True, kw_only=True):
    """One script or package of the project. `error` is empty if its imports ran."""

    entry: str
    error: str = ""
    place: str = ""  # the last line of the project's own code on the way to the error
    advice: str = ""


class _Mender:
    """Agrees to a repair in the user's place, as far as the accepted plan reaches."""

    def __init__(self, progress: Progress, wanted: Requirements, change_versions: bool) -> None:
        self._progress, self._wanted, self._change_versions = progress, wanted, change_versions
        self._plan = Plan()
        self.withheld = ""

    def say(self, text: str) -> None:
        self._progress.say(text)

    def bar(self, label: str, size: int) -> AbstractContextManager[Callable[[int], None]]:
        return self._progress.bar(label, size)

    def show_plan(self, plan: Plan) -> None:
        self._plan = plan

    def agrees(self, question: str) -> bool:
        versions, wanted = self._plan.packages.versions, self._wanted
        departs = any(
            wanted.is_pinned(name) and not allows(wanted.wanted[name], version) for name, version in versions.items()
        )
        if departs and not self._change_versions:
            self.withheld = f"With --change-versions, this would be tried: {self._plan.steps[0].summary}"
            return False
        return not self._plan.packages.add_ons and not any(map(comes_with_framework, versions))


def prove(
    project: Project, machine: Machine, wanted: Requirements, change_versions: bool, progress: Progress
) -> tuple[list[EntryResult], list[str]]:
    """Return the result of each entry point, and the repairs that were made on the way."""
    results: dict[str, EntryResult] = {}
    mends: list[str] = []
    tried: set[str] = set()
    seconds = _SECONDS_TO_COMPILE if project.code.compiling else SECONDS
    while entry := next((one for one in project.code.entries if one not in results), None):
        progress.say(f"Importing what {entry} imports")
        if (output := failure_of(project.declared.folder, entry, machine, seconds)) is None:
            results[entry] = EntryResult(entry=entry)
            continue
        results[entry] = result = _explained(project.declared.folder, entry, output)
        if result.error not in tried and len(tried) < MOST_MENDS:
            tried.add(result.error)
            mender = _Mender(progress, wanted, change_versions)
            report = fix.fix(
                machine.again(), fix.FixOptions([files.from_string(entry, output)], torch_index=False), mender
            )[0]
            if report.result == "repaired":
                mends += (f"{step.summary}: {step.reason}" for step in report.steps)
                results.clear()  # the others have to import with the new packages too
            elif mender.withheld:
                results[entry] = structs.replace(result, advice=mender.withheld)
    return list(results.values()), mends


def failure_of(folder: Path, entry: str, machine: Machine, seconds: int = SECONDS) -> str | None:
    """Return the output if the imports fail. They run in a folder of links, which takes any file that they make."""
    assert machine.python
    script, project = str(Path(in_target.__file__).with_name("import_entry.py")), folder.resolve()
    environ = {
        **machine.environ,
        "PATH": os.pathsep.join((os.path.dirname(machine.python), machine.environ.get("PATH", os.defpath))),
        **dict(MEMORY_GROWTH.values()),
        "PYTHONDONTWRITEBYTECODE": "1",
        "PYTHONFAULTHANDLER": "1",
    }
    with tempfile.TemporaryDirectory(prefix="cudamend-", ignore_cleanup_errors=True) as scratch:
        with suppress(OSError):  # Windows may not allow links
            for one in project.iterdir():
                os.symlink(one, Path(scratch, one.name))
        try:
            end = follow(
                [machine.python, script, scratch, str(project), entry], seconds, environ, dict, lambda message: None
            )
        except NoAnswer as failure:
            raise RepairError(f"Python {failure}") from None
    ending = (
        f"TimeoutError: the imports took over {seconds} seconds"
        if end.code is None
        else f"Python ended with code {end.code}"
    )
    return None if end.code == 0 else end.output if end.code == 1 and end.output.strip() else f"{end.output}\n{ending}"


def _explained(folder: Path, entry: str, output: str) -> EntryResult:
    # A warning from before the traceback did not stop the imports, so it is not their reason.
    output = output[max(0, output.find("Traceback (most recent call last)")) :]
    stack = reader.read([files.from_string(entry, output)]).stack
    error = stack.ending.origin.text if stack.ending else output.strip().rpartition("\n")[2]
    if error.endswith(":"):  # the message starts on a later line
        error = " ".join((error, *output.rpartition(f"\n{error}")[2].split()))
    own_file = rf'File "{re.escape(str(folder.resolve()))}[/\\]'
    frames = re.findall(rf'{own_file}([^"]+)", line (\d+)', output)
    # The project's own error, or a plain Exception, was worded for this case and says more than a guess does.
    is_worded = error.startswith("Exception:") or re.match(
        rf"{own_file}.*\n\s+raise ", output[output.rfind('File "') :]
    )
    errors = (one for one in report_on(stack).findings if one.severity == "error" and one.cause != "code-or-data")
    first = next((one for one in errors if not (is_worded and one.confidence == "possible")), None)
    advice = (
        ". ".join((first.summary, *(remedy.summary for remedy in first.remedies[:1] if not remedy.commands)))
        if first
        else _DOWNLOADS * bool(_FAILED_DOWNLOAD.search(output))
    )
    return EntryResult(
        entry=entry, error=error[:300], place=", line ".join(frames[-1]) if frames else "", advice=advice
    )
