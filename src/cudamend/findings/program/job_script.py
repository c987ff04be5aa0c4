"""The shell script that starts the job did not activate its environment, or did not find its program.

Sources: conda's exceptions.py and cli/main_mock_activate.py, and public logs.
"""

from collections.abc import Iterator

from cudamend.findings.cure import Case, Cure, cures
from cudamend.findings.fault import FATAL, FROM_MESSAGES, Diagnosis, Fault, rule
from cudamend.findings.program.job_inputs import advice_for
from cudamend.model.actions import Run
from cudamend.model.message import Message, wording
from cudamend.model.stack import Stack

# A script goes on after a command that it does not find, so only the last one can be what ended the job.
_IS_LAST = r"\W{0,3}(?:$|srun: |\S+ exited with)"
# NVIDIA's tools and the launchers have findings of their own, and lspci and its kin only look at the machine.
_PROGRAM = r"(?!(?:nv|ls|ptxas|torchrun|deepspeed|mpirun|horovodrun))(?P<program>[a-z][\w.+-]{0,40})"

NOT_ACTIVATED = Message(
    "not-activated",
    wording(
        "Run 'conda init' before 'conda activate'", "not been properly configured to use 'conda activate'",
        "conda: command not found", "conda: not found", mistake="conda",
    ),
    wording("Could not find conda environment", "Not a conda environment", mistake="name"),
    wording("activate: No such file or directory", "conda.sh: No such file or directory", mistake="file"),
    wording("source: not found", mistake="bash"),
    wording("activate: Permission denied", mistake="source"),
    wording("is running as a subprocess and can't modify the parent shell", mistake="hook"),
    circumstantial=True, details={"mistake": "conda|name|file|bash|source|hook"},
)  # fmt: skip
PROGRAM_ABSENT = Message(
    "program-absent",
    wording("command not found", before=rf"(?<![\w/.+-]){_PROGRAM}: ", after=_IS_LAST),
    wording("not found", before=rf"(?:sh|line \d+|: \d+): {_PROGRAM}: ", after=_IS_LAST),
    wording("No such file or directory", before=rf"execve\(\): {_PROGRAM}: ", after=_IS_LAST),
    wording(
        "is not recognized as an internal or external command, operable program or batch file",
        before=rf"'{_PROGRAM}' ", after=_IS_LAST,
    ),
    order=322, survivable=True, details={"program": r"[\w.+-]+"},
)  # fmt: skip

ENVIRONMENT_NOT_ACTIVE = Fault(
    "environment-not-active", "dependency-mismatch", "The job's script could not activate its Python environment",
    "A script goes on after such an error, with whatever Python is on PATH. That one lacks the packages of your "
    "environment. A batch job does not read the lines that `conda init` adds for a terminal.",
    example="CondaError: Run 'conda init' before 'conda activate'\nModuleNotFoundError: No module named 'timm'",
)  # fmt: skip
PROGRAM_NOT_FOUND = Fault(
    "program-not-found", "dependency-mismatch", "The shell does not find a program that the job starts",
    "The program is not installed, or its environment is not active. A batch job, sudo and a container each start "
    "with a PATH of their own.",
    example="run.sh: line 14: accelerate: command not found",
    messages=[PROGRAM_ABSENT],
)  # fmt: skip
PYTHON_IS_THE_SYSTEMS = Fault(
    "python-is-the-systems", "dependency-mismatch", "pip refuses to change the system's own Python",
    "No environment is active, and the system's programs depend on this Python's packages.",
    example="error: externally-managed-environment",
    messages=[Message("externally-managed", "error: externally-managed-environment", order=323, sure=True)],
    will_not_help="sudo",
)  # fmt: skip

_ADVICE = {
    "file": "Correct the path in the quoted line. Write it in full, since a job may start in another folder. If it is "
    "right, save the script with Unix line endings",
    "bash": "Start the script with bash and not with sh, which has no `source`",
    "source": "Put `source` before the path of activate, which is read and not run",
    "hook": "Above the activation, put the `eval` line that the error shows",
}


@rule(FROM_MESSAGES)
def not_activated(stack: Stack) -> Iterator[Diagnosis]:
    """Blame a failed activation if a package or a program is then missing. Without that, it may have done no harm."""
    activation = stack.seen(NOT_ACTIVATED)
    if activation is None:
        return
    missing = ((one, one.missing) for one in stack.failures if one.role == "own")
    modules = [one.origin for one, name in missing if name and name.kind == "module" and not name.owner]
    programs = tuple(stack.all_seen(PROGRAM_ABSENT))
    if absent := modules + [one.origin for one in programs]:
        yield Diagnosis(
            ENVIRONMENT_NOT_ACTIVE, "likely", (activation.origin,), consequences=tuple(absent[:1]),
            explains=(activation, *programs), impact=FATAL,
        )  # fmt: skip


@cures(ENVIRONMENT_NOT_ACTIVE)
def _activate(case: Case) -> Iterator[Cure]:
    if "conda" in case.details("mistake"):
        yield Cure(
            "In the script, put `source FOLDER/etc/profile.d/conda.sh` above `conda activate`. In a terminal, this "
            "prints the FOLDER",
            Run("conda info --base"),
        )
    elif "name" in case.details("mistake"):
        yield Cure("Give `conda activate` one of the names or paths in this list", Run("conda env list"))
    else:
        yield Cure(advice_for(case, _ADVICE))
    yield Cure("Start the job with the full path of your environment's python, which needs no activation")


@cures(PYTHON_IS_THE_SYSTEMS)
def _own_environment(case: Case) -> Iterator[Cure]:
    yield Cure(
        "Activate your environment, or make one like this, and repeat your install",
        Run("python3 -m venv gpu-env"),
        Run(". gpu-env/bin/activate"),
        note="On Debian and Ubuntu, that needs the system's package python3-venv",
    )


@cures(PROGRAM_NOT_FOUND)
def _provide(case: Case) -> Iterator[Cure]:
    program = next(iter(case.details("program")), "the program")
    note = "Some systems have only python3" if program == "python" else ""
    yield Cure(f"Above that line, activate the environment that has {program}, or install {program} there", note=note)
