"""The sentences and the choice of findings that the terminal and HTML share."""

from collections.abc import Iterable, Iterator
from itertools import groupby, takewhile

from cudamend.findings.driver.examined import is_cured_by_other_copy
from cudamend.findings.driver.too_old import IMAGE_NEEDS_NEWER_DRIVER
from cudamend.findings.libraries.other_libraries import OTHER_LIBRARY_MISSING
from cudamend.findings.memory.gpu import MEMORY_TAKEN_AT_START
from cudamend.findings.packages.arm_builds import no_wheel_has_cuda
from cudamend.findings.packages.cpu_builds import CPU_ONLY_PACKAGE
from cudamend.findings.packages.resolvers import RELEASE_NOT_OFFERED, REQUIREMENTS_CONFLICT
from cudamend.findings.program.job_script import ENVIRONMENT_NOT_ACTIVE, PROGRAM_NOT_FOUND, PYTHON_IS_THE_SYSTEMS
from cudamend.findings.unknown import was_told_to_stop
from cudamend.frameworks import FRAMEWORKS
from cudamend.model.job import in_words
from cudamend.model.merge import EXAMINED_MACHINE
from cudamend.model.report import Evidence, Finding, Remedy, Report, UnknownFailure
from cudamend.model.stack import Origin, Stack
from cudamend.model.words import lowered
from cudamend.render import machine
from cudamend.render.ranks import clock_notes

WHERE = {
    "notebook": ", in a notebook cell",
    "powershell": ", in PowerShell",
    "cmd": ", in the Command Prompt",
    "posix": "",
    "recipe": "",
}
_NOT_REPAIRABLE = [
    fault.code
    for fault in (
        OTHER_LIBRARY_MISSING, IMAGE_NEEDS_NEWER_DRIVER, ENVIRONMENT_NOT_ACTIVE, PROGRAM_NOT_FOUND, RELEASE_NOT_OFFERED,
        REQUIREMENTS_CONFLICT, PYTHON_IS_THE_SYSTEMS,
    )
]  # fmt: skip
_REPAIRABLE = (
    "driver-too-old", "gpu-unsupported", "cpu-only-build", "mixed-install", "companion-mismatch", "dependency-mismatch",
    "library-missing", "library-wrong-version", "library-not-on-path", "library-shadowed", "cudnn-mismatch",
)  # fmt: skip
_WHOLE_OUTPUT = (
    "Paste the whole output of the failing run, from its first line through the traceback, together with the output of "
)
WHAT_TO_PASTE = _WHOLE_OUTPUT + "`nvidia-smi` and `python -m pip list`."


def errors_and_warnings(findings: Iterable[Finding]) -> list[Finding]:
    return [finding for finding in findings if finding.severity != "info"]


def main_errors(findings: Iterable[Finding]) -> list[Finding]:
    """Return the errors, without the alternative explanations that follow them."""
    return [finding for finding in findings if finding.severity == "error" and not finding.alternative]


def headline(report: Report, stack: Stack) -> tuple[str, bool] | None:
    """Return the opening sentence and whether it is good news, or None if the findings open the report."""
    severities = {finding.severity for finding in report.findings}
    if stack.inspection and not stack.running and severities <= {"info"}:
        if report.gaps:
            return "No framework could be examined; the reason is below.", False
        return "This Python has no framework that cudamend knows. Name another with --python.", False
    if report.unknown_failure and not report.recognised:
        if stack.ending and stack.ending.may_be_caught:
            return "This text shows an error, but not whether it ended the job.", False
        if stack.ending and stack.ending.kind == "complaint":
            return "This text speaks of a failure, but shows no error that says why.", False
        if stack.ending and was_told_to_stop(stack.ending):
            return "The job was told to stop, and this text does not say why.", False
        return "Something failed, and cudamend cannot tell why.", False
    if not report.recognised:
        return "Nothing in this text is a GPU fault that cudamend knows.", False
    if stack.inspection and "error" not in severities:
        scope = " in what could be examined" if report.gaps else ": the driver answers, and the libraries will load"
        return f"No error found{scope}.", True
    return None if report.findings else ("No fault shows in this text.", True)


def is_repairable(findings: Iterable[Finding], stack: Stack) -> bool:
    return any(
        error.code == MEMORY_TAKEN_AT_START.code
        or error.cause in _REPAIRABLE
        or is_cured_by_other_copy(stack, error.code)
        for error in main_errors(findings)
        if error.code not in _NOT_REPAIRABLE and not (_has_no_gpu_wheel(error, stack) or _is_beyond_fix(error, stack))
    )


def _is_beyond_fix(error: Finding, stack: Stack) -> bool:
    """Whether it is a mismatch in a log for which no remedy has a command, or that stopped an install."""
    in_install = stack.ending is not None and stack.ending.kind == "build"
    only_advice = not any(remedy.commands for remedy in error.remedies)
    return error.cause == "dependency-mismatch" and not stack.inspection and (in_install or only_advice)


def _has_no_gpu_wheel(error: Finding, stack: Stack) -> bool:
    framework = FRAMEWORKS.get(error.framework or "")
    return error.code == CPU_ONLY_PACKAGE.code and framework is not None and no_wheel_has_cuda(stack, framework)


def hedged(finding: Finding, rivals: list[Finding]) -> str:
    hedge = {"possible": "Possibly: ", "likely": "Most likely: " if rivals else ""}.get(finding.confidence, "")
    return hedge + finding.summary


def tags(finding: Finding) -> list[str]:
    """Return what follows a finding's code: how sure it is, and the ranks and hosts at fault."""
    hosts = ", ".join(finding.hosts[:5]) + (f" and {len(finding.hosts) - 5} more" if finding.hosts[5:] else "")
    ranks = in_words(finding.ranks) if finding.ranks else ""
    return [finding.confidence, *filter(None, (ranks, hosts and f"on {hosts}"))]


def rivals_of(findings: tuple[Finding, ...], index: int) -> list[Finding]:
    return list(takewhile(lambda finding: finding.alternative, findings[index + 1 :]))


def summary_of(remedy: Remedy) -> str:
    """Return the remedy's summary, ending in a colon if commands follow."""
    return remedy.summary + (":" if remedy.commands else ".")


def by_place(remedy: Remedy) -> list[tuple[str, list[str]]]:
    """Return the commands in runs that share a place, each with its heading, which is empty where none is needed."""
    if not remedy.where:
        return [("", list(remedy.commands))] if remedy.commands else []
    runs = groupby(zip(remedy.where, remedy.commands, strict=True), lambda pair: pair[0])
    return [
        (f"({place or 'then'})" if place or index else "", [command for _, command in run])
        for index, (place, run) in enumerate(runs)
    ]


def place_of(item: Evidence | Origin, name_sources: bool = True) -> str:
    if item.line is None:
        return item.source
    return f"{item.source}, line {item.line}" if name_sources else f"line {item.line}"


def unknown_heading(stack: Stack) -> str:
    if stack.ending and stack.ending.fell_back:
        return "The program says that it went on another way after this error"
    if stack.ending and stack.ending.may_be_caught:
        return "Training follows this error, so either the program caught it or its output is out of order"
    if stack.ending and was_told_to_stop(stack.ending):
        return "This line shows it"
    is_complaint = stack.ending and stack.ending.kind == "complaint"
    return "This is not explained" if is_complaint else "This error is not one that cudamend knows"


def about_unknown(failure: UnknownFailure) -> Iterator[str]:
    """Yield what is known of a failure whose cause is not."""
    if failure.raised_in:
        yield f"It happened in {failure.raised_in}" + (
            f", called by {failure.called_by}." if failure.called_by else "."
        )
    if failure.versions:
        yield f"The versions that matter: {', '.join(failure.versions)}."
    yield from (f"{sentence}." for sentence in failure.ruled_out)


def notes(report: Report, stack: Stack, name_sources: bool = True) -> Iterator[str]:
    if errors_and_warnings(report.findings):
        yield from (f"{finding.summary}." for finding in report.findings if finding.severity == "info")
    if stack.inspection:
        yield f"{machine.examined(stack)}."
        if stack.inspection.commit:
            yield f"{stack.inspection.commit.in_words()}."
        yield from machine.repairs(stack)
        yield from (f"Not checked: {gap}." for gap in report.gaps)
    yield from clock_notes(stack)
    for run in stack.appended_runs[:3]:
        start = place_of(run.start, name_sources)
        yield f"The file seems to hold several runs. Only the one from {start} is explained."
        if error := run.error_before:
            place = place_of(error, name_sources)
            yield f"If the one before it is a step of the same job, start at {place}: {error.text}"
        if run.next_start:
            yield f"A later one, from {place_of(run.next_start, name_sources)}, shows no known fault."
    if any(item.source == EXAMINED_MACHINE for item in report.other_machines):
        yield "The log is not from the examined machine, so it was explained alone."
    if others := [place_of(item, name_sources) for item in report.other_machines if item.source != EXAMINED_MACHINE]:
        yield f"The text also describes other machines ({', '.join(others[:5])}). Only the first is diagnosed."
    if gpu := stack.other_gpu:
        device = f"the {gpu.name}" if gpu.name else "DirectML" if gpu.vendor == "DirectML" else f"an {gpu.vendor} GPU"
        yield f"This job is for {device}. cudamend explains its logs, but examines and repairs only NVIDIA's GPUs."
    if not report.findings and not stack.inspection and not report.unknown_failure:
        paste = _WHOLE_OUTPUT + "`python -m pip list`." if stack.other_gpu else WHAT_TO_PASTE
        yield f"If a job fails all the same: {lowered(paste)}" if report.recognised else paste
