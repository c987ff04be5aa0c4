"""Cures: what to do about a diagnosis on this Stack, in the user's own shell."""

# Importing these modules registers their writers.
from cudamend.cures import compilers, driver, libraries, memory, packages, program  # noqa: F401
from cudamend.cures.cure import WRITERS, Case, Cure

__all__ = ["Case", "Cure", "cures_for"]


def cures_for(case: Case) -> list[Cure]:
    working = [cure for cure in WRITERS[case.diagnosis.code](case) if case.works(cure)]
    if working or case.diagnosis.severity == "info":
        return working
    summary = "The text does not show enough to name versions that are sure to fit. Add this output to it, and explain it again"
    return [Cure(summary, (case.shell.run("nvidia-smi"), case.shell.pip("list")))]
