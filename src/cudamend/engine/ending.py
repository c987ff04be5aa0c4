"""Weighs the diagnoses against what ended the job."""

from msgspec import structs

from cudamend.catalog.failures import PLAIN_EXCEPTIONS
from cudamend.catalog.messages import JOB_FINISHED, LOAD_FAILED, NO_GPU_SEEN
from cudamend.findings.conditions import driver_answers
from cudamend.findings.fault import DEGRADED, FATAL, PREDICTED, Diagnosis
from cudamend.findings.messages.noise import NOISE
from cudamend.findings.program.command_line import ARGUMENTS_REFUSED
from cudamend.model.causes import DRIVER_CAUSES, LIBRARY_CAUSES
from cudamend.model.message import MESSAGES
from cudamend.model.report import Cause
from cudamend.model.stack import Failure, Stack

# Frameworks log these as they start, and go on with the CPU.
_AT_START = (*DRIVER_CAUSES, "cpu-only-build")
NO_GPU = ("no-driver", "gpu-hidden", "cpu-only-build")


def against_ending(stack: Stack, found: list[Diagnosis]) -> list[Diagnosis]:
    """Lower the faults that the job outlived: it stopped on an unrelated error, or finished on the CPU by choice."""
    if stack.inspection:
        found = [structs.replace(one, impact=PREDICTED) if _ranks_did_without(stack, one) else one for one in found]
    ending = stack.ending
    found = [
        structs.replace(_as_warning(one), impact=DEGRADED) if _did_not_end_it(stack, one) else one for one in found
    ]
    flaws = {flaw.code for flaw in stack.job_flaws}
    on_a_flaw = any(one.fault.code in flaws and one.impact == FATAL for one in found)
    about_gpu = any(one.about_gpu for one in stack.failures if one.role == "own")
    if on_a_flaw or (ending and ending.kind == "exception" and not about_gpu):
        return [
            structs.replace(one, impact=DEGRADED)
            if one.impact == FATAL
            and (one.cause in _AT_START or _trained_after(ending, one))
            and not _is_raised(stack, one)
            else one
            for one in found
        ]
    if not ending and not stack.inspection and stack.seen(JOB_FINISHED) and _wants_no_gpu(stack):
        fell_back = (*NO_GPU, *LIBRARY_CAUSES) if any(one.cause in NO_GPU for one in found) else ()
        return [_as_warning(one) if one.cause in fell_back else one for one in found]
    return found


def _as_warning(diagnosis: Diagnosis) -> Diagnosis:
    return structs.replace(diagnosis, severity="warning", alternatives=(), next_check=None)


def ranks_outlived(stack: Stack, cause: Cause) -> bool:
    """Whether the cause is a missing GPU in a job whose ranks started anyway, so that it did not stop them."""
    return bool(stack.job) and cause in NO_GPU


def _ranks_did_without(stack: Stack, diagnosis: Diagnosis) -> bool:
    # A symptom without a line comes from the machine's files, as a library that asks for the driver does.
    return ranks_outlived(stack, diagnosis.cause) and not any(one.origin.line for one in diagnosis.explains)


def _did_not_end_it(stack: Stack, diagnosis: Diagnosis) -> bool:
    handled = _recovered(stack.ending, diagnosis) or _avoided(stack, diagnosis) or _did_without(stack, diagnosis)
    return handled or _came_too_late(stack.ending, diagnosis) or _of_an_earlier_command(stack, diagnosis)


def _of_an_earlier_command(stack: Stack, diagnosis: Diagnosis) -> bool:
    """Whether a program refused its arguments and so never ran, and a later one failed for a reason of its own."""
    if diagnosis.fault is not ARGUMENTS_REFUSED or _is_raised(stack, diagnosis):
        return False
    ending, refusal = stack.ending, diagnosis.evidence[0]
    if not (ending and ending.kind == "exception" and ending.role == "own"):
        return False
    # The later one may lack a file that the first should have made, and IPython trips over the SystemExit.
    follows = any(one.name in ("FileNotFoundError", "SystemExit") for one in stack.failures)
    return not follows and ending.origin.source == refusal.source and (ending.origin.line or 0) > (refusal.line or 0)


def _did_without(stack: Stack, diagnosis: Diagnosis) -> bool:
    """Whether a package only warns of a failed load, and the job finishes or stops on something unrelated."""
    if {"warned" in one.details for one in diagnosis.explains if one.message.fatal} != {True}:
        return False
    ending = stack.ending
    unrelated = ending and ending.name in PLAIN_EXCEPTIONS and not (ending.missing or ending.about_gpu)
    return bool(unrelated or (stack.seen(JOB_FINISHED) and (not ending or ending.may_be_caught)))


def _came_too_late(ending: Failure | None, diagnosis: Diagnosis) -> bool:
    """Whether it is a time limit that only cleared away a job whose last output was its own exception."""
    crashed = ending and ending.kind == "exception" and ending.role == "own" and not ending.may_be_caught
    return bool(crashed) and any("after_error" in one.details for one in diagnosis.explains)


def _recovered(ending: Failure | None, diagnosis: Diagnosis) -> bool:
    """Whether it is a shortage or the like that a program can retry after, and training follows it."""
    if not (ending and diagnosis.explains and all(one.message.survivable for one in diagnosis.explains)):
        return False
    return ending.may_be_caught or (_trained_after(ending, diagnosis) and not ending.about_gpu)


def _avoided(stack: Stack, diagnosis: Diagnosis) -> bool:
    """Whether its error is only in exceptions for which the program had a fallback."""
    kinds = {symptom.kind for symptom in diagnosis.explains}
    holders = [failure for failure in stack.failures if kinds.intersection(failure.messages)]
    return bool(holders) and all(failure.fell_back for failure in holders) and diagnosis.cause not in NO_GPU


def _trained_after(ending: Failure | None, diagnosis: Diagnosis) -> bool:
    kinds = {symptom.kind for symptom in diagnosis.explains}
    return bool(ending and kinds and kinds.issubset(ending.outlived))


def _is_raised(stack: Stack, diagnosis: Diagnosis) -> bool:
    """Whether an exception holds one of the messages that the diagnosis rests on."""
    kinds = {symptom.kind for symptom in diagnosis.explains} | {LOAD_FAILED.kind}
    return any(kind in kinds for failure in stack.failures if failure.role != "survived" for kind in failure.messages)


def _wants_no_gpu(stack: Stack) -> bool:
    """Whether the GPUs were hidden on purpose, or nothing shows that the machine has one."""
    mask = stack.setting("CUDA_VISIBLE_DEVICES")
    expected = stack.gpus or driver_answers(stack) or stack.trait("colab", "kaggle", "slurm")
    return bool(mask and mask.value in ("", "-1")) or not expected


def unexplained(stack: Stack, found: list[Diagnosis]) -> Failure | None:
    """Return what ended the job, unless a diagnosis accounts for that."""
    ending = stack.ending
    if ending is None:
        return None
    if ending.missing and any(one.cause == "mixed-install" and one.severity == "error" for one in found):
        return None
    # A fault that only slowed or degraded the job does not account for an exception that has nothing to do with it.
    known = (MESSAGES[kind] for kind in ending.messages if kind in MESSAGES and kind != NOISE.kind)
    least = DEGRADED if ending.about_gpu or any(not message.circumstantial for message in known) else FATAL
    least = PREDICTED if ending.kind == "complaint" else least
    if ending.missing:  # no driver gives a package a name, though the name may have "device" or "cuda" in it
        found = [one for one in found if one.cause not in DRIVER_CAUSES or _is_raised(stack, one)]
    if ending.kind == "build":  # compiling needs no GPU, so the warning that there is none explains nothing
        found = [one for one in found if {said.message for said in one.explains} != {NO_GPU_SEEN}]
    return None if any(one.impact >= least and one.severity == "error" for one in found) else ending
