"""Joining what two sources know of the same machine."""

from typing import Any, TypeVar

from msgspec import Struct, structs

from cudamend.model.job import Job
from cudamend.model.stack import Fact, Origin, Stack, most_trusted

R = TypeVar("R", bound=Struct)
EXAMINED_MACHINE = "the examined machine"  # the source of the sign that a log was written on another one


def merge(first: R, second: R) -> R:
    """Join two records. Lists are concatenated, and of two single facts the more trusted stays."""
    return type(first)(*map(_merge_field, structs.astuple(first), structs.astuple(second)))


def _merge_field(first: Any, second: Any) -> Any:
    if first is None or second is None:
        return second if first is None else first
    if isinstance(first, Fact):
        return most_trusted((first, second))
    if isinstance(first, Job):  # its parts are joined where they are read
        return first
    if isinstance(first, tuple):
        return first + second
    return merge(first, second) if isinstance(first, Struct) else first


def contradiction(first: Stack, second: Stack) -> Origin | None:
    """Return the fact of `second` that shows it to be another machine, if there is one."""
    if first.os and second.platform.os and first.os != second.os and not (first.trait("wsl") or second.trait("wsl")):
        return second.platform.os.origin
    for mine, theirs in (
        (first.driver.version, second.driver.version),
        (first.platform.python, second.platform.python),
    ):
        if mine and theirs and not mine.value.series.matches(theirs.value):
            return theirs.origin
    capabilities = {gpu.capability for gpu in first.gpus if gpu.capability}
    others = [gpu for gpu in second.gpus if gpu.capability]
    if capabilities and others and not any(gpu.capability in capabilities for gpu in others):
        return others[0].origin
    return None


def join(log: Stack, machine: Stack) -> Stack:
    """Join a log with the machine that it ran on. The machine's facts stand; the log says which framework matters."""
    installed = {fact.value for fact in machine.running}
    at_work = {fact.value for fact in log.running} | {symptom.raised_by for symptom in log.symptoms}
    bystanders = installed - at_work if installed & at_work else set()
    failing = {library.file for library in machine.libraries if library.state == "failed"}
    machine = structs.replace(
        machine,
        running=tuple(fact for fact in machine.running if fact.value not in bystanders),
        builds=tuple(build for build in machine.builds if build.framework not in bystanders),
        libraries=tuple(library for library in machine.libraries if library.wanted_by not in bystanders),
    )
    still_news = Stack(
        platform=log.platform,
        loaded_cudnn=log.loaded_cudnn,
        packages=tuple(package for package in log.packages if package.version is None),
        builds=tuple(build for build in log.builds if build.cudnn),
        running=log.running,
        libraries=tuple(
            library for library in log.libraries if library.state == "failed" and library.file not in failing
        ),
        settings=log.settings,
        symptoms=log.symptoms,
        failures=log.failures,
        appended_runs=log.appended_runs,
        job=log.job,
    )
    return merge(machine, still_news)
