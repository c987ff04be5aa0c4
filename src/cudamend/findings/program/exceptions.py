"""The job stopped on an error that has nothing to do with the GPU."""

import re
from collections.abc import Iterator

from cudamend import frameworks
from cudamend.catalog import addons
from cudamend.catalog.failures import PLAIN_EXCEPTIONS
from cudamend.findings.cure import Case, Cure, cures
from cudamend.findings.facts import ProjectModule
from cudamend.findings.fault import FATAL, Diagnosis, Fault
from cudamend.findings.messages.compilers import NVRTC_COMPILE_ERROR
from cudamend.findings.messages.memory import WORKER_DIED
from cudamend.findings.messages.noise import NOISE
from cudamend.findings.program.job_inputs import ADVICE
from cudamend.model.actions import SetVariable, SystemInstall
from cudamend.model.stack import Failure, Stack

_BY_ERROR = {
    r"Argument\(s\) not recognized: \{'lr'": Cure("Write learning_rate= for lr=, which Keras no longer takes"),
    r"Too many open files\. Communication with the workers": Cure(
        "At the top of the program, call torch.multiprocessing.set_sharing_strategy('file_system')"
    ),
    r"Can't (?:pickle|get) local object|Can't pickle <function <lambda>": Cure(
        "Another process cannot be sent a lambda or an inner function. Define it with def at the top of the file, or "
        "give the DataLoader num_workers=0"
    ),
    r"^FileNotFoundError": Cure(
        "Download or make the file that the failing line opens, or correct its path. A relative path counts from "
        "the folder in which you start the program"
    ),
    r"Unicode(?:En|De)codeError: '(?:charmap|gbk|cp\d+|ascii)' codec|'latin-1' codec can't encode character '": Cure(
        "Have Python read and write text as UTF-8, whatever the system's language is", SetVariable("PYTHONUTF8", "1")
    ),
    r"(?i)address already in use|WinError 10048": Cure(ADVICE["port"]),
    r"OpenGL platform library has not been loaded|gladLoadGL error": Cure(
        "MuJoCo finds no screen. Have it draw on the GPU without one", SetVariable("MUJOCO_GL", "egl")
    ),
    r"'utf-8' codec can't decode": Cure(
        "The file is not in UTF-8. Save it so, or open it with its own encoding, such as encoding='latin-1', or "
        "'utf-16' if the byte is 0xff. If it is no text at all, correct the path"
    ),
}

PROGRAM_ERROR = Fault(
    "program-error", "code-or-data", "The job stopped on an ordinary Python error, which no known GPU fault produces",
    "The CUDA messages above such an error draw the eye, but the last line of the traceback is what ended the job.",
    example="TF-TRT Warning: Could not find TensorRT\nValueError: Shapes (None, 1) and (None, 10) are incompatible",
    suspect_in={NVRTC_COMPILE_ERROR: 2, WORKER_DIED: 1},
)  # fmt: skip


def program_error(stack: Stack, found: list[Diagnosis], ending: Failure | None) -> Iterator[Diagnosis]:
    """Diagnose the exception that ended the job, which no other diagnosis accounts for, if it is an ordinary one."""
    if ending and ending.kind == "exception" and ending.role == "own" and _is_ordinary(stack, found, ending):
        evidence = (ending.origin, *filter(None, [ending.own_frame]))
        in_own_code = ending.own_frame and not ending.raised_in and ending.name in PLAIN_EXCEPTIONS
        sure = in_own_code and not ending.about_gpu
        yield Diagnosis(PROGRAM_ERROR, "likely" if sure else "possible", evidence, impact=FATAL)


def _is_ordinary(stack: Stack, found: list[Diagnosis], ending: Failure) -> bool:
    traced = any(failure.raised_in or failure.own_frame for failure in stack.failures)
    if not (traced or found or stack.running or stack.seen(NOISE) or stack.gpus or stack.packages or stack.os):
        return False  # a bare line: it is not even known to come from a job
    if ending.name in PLAIN_EXCEPTIONS:
        return True
    if "traceback (most" in ending.origin.text.lower():  # it is cut short before its message
        return False
    if ending.about_gpu or ending.name in ("ImportError", "ModuleNotFoundError"):
        return False
    compiled = frameworks.hosting(ending.raised_in) or addons.compiled(ending.raised_in)
    # A framework's own checks of its arguments raise this class too, below a frame of the program.
    checked = ending.name == "RuntimeError" and ending.own_frame and not addons.compiled(ending.raised_in)
    in_python = (ending.raised_in or ending.own_frame) and not compiled
    return any(one.impact for one in found) or bool(checked or in_python)


@cures(PROGRAM_ERROR)
def _from_the_frame(case: Case) -> Iterator[Cure]:
    if folder := case.diagnosis.fact(ProjectModule).folder:
        yield Cure(
            f"Start the job in the folder that holds {folder}, with this set. If that is not enough, give {folder} an "
            "empty __init__.py, so that no installed package of that name comes first",
            SetVariable("PYTHONPATH", "."),
        )
    error = f"{case.stack.ending.name} {case.stack.ending.origin.text}" if case.stack.ending else ""
    if re.search(r"No such file or directory: 'ff(?:mpeg|probe)'", error):
        install = [] if case.stack.os in ("windows", "macos") else [SystemInstall(("ffmpeg",))]
        yield Cure("The job starts FFmpeg, which is a program and not a package of Python's. Install it", *install)
    yield from (cure for pattern, cure in _BY_ERROR.items() if re.search(pattern, error))
    yield Cure(
        "Start from the quoted line, and from the last frame of the traceback that is in your own code",
        note="If the program is someone else's, update it first",
    )
