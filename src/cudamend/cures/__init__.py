"""Cures: what to do about a diagnosis on this Stack, in the user's own shell."""

# Importing these modules registers their writers.
from cudamend.cures import compilers, driver, libraries, memory, packages, program  # noqa: F401
from cudamend.cures.cure import WRITERS, Case, Cure

__all__ = ["Case", "Cure", "cures_for"]


def cures_for(case: Case) -> list[Cure]:
    return [cure for cure in WRITERS[case.diagnosis.code](case) if case.works(cure)]
