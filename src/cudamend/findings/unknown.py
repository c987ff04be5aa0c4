"""What can still be said of a failure whose cause is not known."""

import re
from collections.abc import Iterator

from cudamend import frameworks
from cudamend.catalog import addons
from cudamend.catalog.failures import SLURM_CANCELLED
from cudamend.findings.conditions import cuda_started, gpu_found
from cudamend.findings.cure import Cure
from cudamend.findings.vendors.advice import look_at
from cudamend.model.actions import ListPackages, Run, RunCudamend, SetVariable
from cudamend.model.stack import Failure, Stack


def versions_that_matter(stack: Stack, failure: Failure) -> Iterator[str]:
    """Yield the known versions of the packages in the last frames and of the frameworks, then the GPU and driver."""
    names = [addons.distribution_of(name) for name in (failure.raised_in, failure.called_by) if name]
    packages = [*map(stack.package, names), *(framework.package(stack) for framework in frameworks.in_question(stack))]
    for package in dict.fromkeys(packages):
        if package and package.version:
            yield f"{package.name} {package.version}" + (f"+{package.variant}" if package.variant else "")
    yield from (gpu.name for gpu in stack.gpus[:1] if gpu.name)
    if stack.other_gpu and stack.other_gpu.name:
        yield stack.other_gpu.name
    if driver := stack.driver.version:
        yield f"driver {driver.value}"


def ruled_out(stack: Stack, failure: Failure) -> Iterator[str]:
    if cuda_started(stack) and not stack.other_gpu:
        yield "The driver works, and CUDA started"
    elif gpu_found(stack):
        yield "The framework found the GPU"
    if failure.kind == "exception" and not failure.about_gpu:
        yield "The error does not mention the GPU or its libraries"


def was_told_to_stop(failure: Failure) -> bool:
    pattern = rf"\bsig(?:term|hup)\b|signal: (?:terminated|hangup)|caught signal 15\b|{SLURM_CANCELLED}"
    return bool(re.search(pattern, failure.origin.text.lower()))


def next_step(stack: Stack, failure: Failure) -> Cure:
    """Return the one command that would tell more."""
    again = "Run the job again with this set, and explain the whole log"
    if failure.kind == "crash" and failure.own_frame and not failure.raised_in:
        return Cure(f"Look at the compiled code that is called at {failure.own_frame.text}")
    if failure.kind == "crash" and not failure.raised_in:
        return Cure(f"{again}. Python then shows where it crashed", SetVariable("PYTHONFAULTHANDLER", "1"))
    if job := re.search(SLURM_CANCELLED, failure.origin.text.lower()):
        advice = "The job was ended from outside, as by scancel or a failed node. This shows why"
        return Cure(advice, Run(f"sacct -X -j {job[1]} -o State%40,Elapsed,NodeList"))
    if was_told_to_stop(failure):
        return Cure(
            "Such a signal comes from `kill`, a scheduler, a terminal that closed, or a launcher after another of "
            "its processes failed. Explain the logs of those too, if there are any"
        )
    if re.search(r"KeyboardInterrupt|\bSIGINT\b", failure.origin.text):
        return Cure("The job was interrupted. If it had hung, start it as `cudamend run --stall 300 -- COMMAND`")
    if failure.role == "relay" or (failure.kind == "exception" and not failure.name):
        return Cure("The error that says why is not in this text. Explain the whole log, with that of each worker")
    if failure.name in ("ImportError", "OSError"):
        return Cure("This lists the requirements that are not met", ListPackages(only_conflicts=True))
    if stack.other_gpu:
        return look_at(stack.other_gpu, stack)
    if stack.inspection:
        return Cure("This tests the GPU without your program", RunCudamend("verify"))
    if stack.os == "macos":
        return Cure("This lists what is installed. Add its output to the paste", ListPackages())
    if not stack.gpus and not frameworks.in_question(stack):
        return Cure("Add this output to the whole log, and explain that", Run("nvidia-smi"))
    return Cure("This examines the driver, the libraries and the packages on that machine", RunCudamend("check"))
