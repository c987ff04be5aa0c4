"""A package checked the version of another, and said what it needs.

The forms are those in the sources of Numba, transformers (`require_version` too), diffusers and pkg_resources.
"""

import re
from collections.abc import Iterator

from cudamend import frameworks
from cudamend.catalog import addons, modules, releases
from cudamend.findings.cure import Case, Cure, cures
from cudamend.findings.facts import StatedRequirement
from cudamend.findings.fault import FATAL, Diagnosis, Fault
from cudamend.model.actions import Install, NewEnvironment, run_setup
from cudamend.model.goals import Dependency, ExactRelease
from cudamend.model.stack import Failure, Stack
from cudamend.model.version import Version

VERSION_CHECK_FAILED = Fault(
    "version-check-failed", "dependency-mismatch", "A package refuses the installed release of another",
    "The package tests the other's version itself, and its message says which releases it accepts.",
    example="ImportError: Numba requires at least version 0.43.0 of llvmlite.",
)  # fmt: skip

_NAME = r"(?P<quote>[`'\"])?(?<![\w.-])(?P<name>[a-z][\w-]{0,40})[`'\"]?"
_NUMBER = r"\d{1,4}(?:\.\d{1,4}){1,3}"
_VERSION = rf"v?(?P<version>{_NUMBER})[`'\"]?"
_CLAUSE = rf"(?:[<>]=?|[=!~]=) ?v?{_NUMBER}(?:\.\*|\.?(?:a|b|rc|dev|post)\d+)?"
_CLAUSES = rf"{_NAME}(?P<extras>\[[\w,-]+\])?(?P<gap>(?: version)? ?\(?)(?P<clauses>{_CLAUSE}(?:, ?{_CLAUSE})*)"
_NEEDS = r"\b(?:requires?|needs?|required:?|install|upgrade(?: to)?|update(?: to)?|Requirement\.parse\()"
_YOUR = r"(?: (?:your|the|a|both|-U|--upgrade))* ?"
_MENTION = r"(?: (?:package|library|version))* "
# The first form that fits counts. An operator is given where the form has no clauses of its own.
_FORMS = (
    (rf"{_CLAUSES}[`'\")]? (?:is required|is needed|distribution was not found|must be installed)", ""),
    (rf"{_NEEDS}{_YOUR}{_CLAUSES}", ""),
    (rf"{_NEEDS}{_YOUR}{_NAME}{_MENTION}(?:to )?(?:version )?{_VERSION} or (?:less|lower|older|earlier|below)", "<="),
    (rf"(?<!will be )\bremoved (?:in|from|since) {_NAME} (?:version )?{_VERSION}", "<"),
    (rf"{_NAME}{_MENTION}(?:to )?(?:version )?{_VERSION}(?:\+| (?:or|and) (?:greater|higher|newer|later|above))", ">="),
    (rf"{_NAME} with minimum required version {_VERSION}", ">="),
    (rf"{_NEEDS} at least version {_VERSION} of {_NAME}", ">="),
    (rf"{_NEEDS} at least {_NAME}{_MENTION}{_VERSION}", ">="),
    (rf"\b(?:upgrade|update){_YOUR}{_NAME}{_MENTION}to (?:a version )?(?:at least|>=) ?{_VERSION}", ">="),
    (rf"\bplease (?:upgrade|update)(?: to the latest version of| your version of)?{_YOUR}{_NAME}", ""),
    (rf"\b(?:latest|newer) version of {_NAME}", ""),
)
_OF_IMPORTS = ("ImportError", "VersionConflict", "ContextualVersionConflict", "PackageNotFoundError",
               "DistributionNotFound")  # fmt: skip
_PIP_CONFLICTS = "pip's dependency resolver"  # it lists conflicts after an install that went through
# No package manager of Python's gives these, and other findings speak of them.
_NO_PACKAGE = (
    r"cuda\w*|cudnn|nccl|nvcc|ptx\w*|rocm|drivers?|nvidia|gpus?|capability|cc|sm\w{0,4}|gcc|glibc|llvm|macos|version|to"
)


def failed_version_check(ending: Failure) -> Iterator[Diagnosis]:
    """Diagnose an exception whose message demands another release of a package."""
    text = ending.origin.text.partition(ending.name)[2] if ending.name else ending.origin.text
    text = text.partition(_PIP_CONFLICTS)[0]
    for form, operator in _FORMS:
        found = re.search(form, text, re.IGNORECASE | re.ASCII)
        if found is None or re.fullmatch(_NO_PACKAGE, found["name"], re.IGNORECASE):
            continue
        parts, name = found.groupdict(), found["name"]
        specifier = _specifier(parts.get("clauses") or "", operator, parts.get("version") or "")
        known = _known_distribution(name)
        # "requires temperature > 0.0" has the same form.
        of_packages = ending.name in _OF_IMPORTS or re.search(
            r"\b(?:pip|please) install|\bupgrade|installed", text, re.IGNORECASE
        )
        # A package's name, and not just a word of a sentence.
        as_written = parts["quote"] or parts.get("gap") == "" or f"{name} package" in text
        if not (known or (of_packages and (specifier or as_written))):
            continue
        distribution = known or (name if as_written else "")
        facts = StatedRequirement(name, specifier, distribution and distribution + (parts.get("extras") or ""))
        wanted = f"{name}{specifier}" if specifier else f"a later {name}"
        summary = f"{ending.raised_in or 'The program'} needs {wanted}, which the Python that ran it does not have"
        yield Diagnosis(
            VERSION_CHECK_FAILED,
            "likely",
            (ending.origin,),
            summary,
            subject=ending.raised_in,
            facts=facts,
            impact=FATAL,
        )
        return


def _specifier(clauses: str, operator: str, version: str) -> str:
    if operator == "<=" and version.count(".") == 1:  # "1.24 or less" includes 1.24.4
        major, minor = version.split(".")
        return f"<{major}.{int(minor) + 1}"
    return re.sub(r" |v(?=\d)(?<!dev)", "", clauses) or operator + version


def _known_distribution(word: str) -> str:
    name = word.lower().replace("_", "-")
    titles = {one.title.lower(): one.name for one in frameworks.FRAMEWORKS.values()}
    same = (
        name == "python"
        or frameworks.providing(name)
        or name in (*addons.ADD_ONS, *addons.RELATED, *modules.DISTRIBUTIONS.values())
    )
    return titles.get(name) or (name if same else modules.DISTRIBUTIONS.get(word, ""))


def _installed(stack: Stack, word: str) -> str:
    package = stack.package(word.lower().replace("_", "-"))
    return package.name if package and package.version else ""


def _last_release_below(case: Case, name: str, specifier: str) -> Version | None:
    framework, limit = case.framework, re.fullmatch(r"<([\d.]+)", specifier)
    if not (limit and framework and framework.is_provided_by(name)) or framework.bundles_libraries:
        return None
    earlier = (one.version for one in releases.table(framework.name).releases if one.version.below(limit[1]))
    return max(earlier, default=None)


@cures(VERSION_CHECK_FAILED)
def _stated_release(case: Case) -> Iterator[Cure]:
    stated = case.diagnosis.fact(StatedRequirement)
    name, specifier = stated.distribution or _installed(case.stack, stated.name), stated.specifier
    if name == "python" and (lowest := re.search(r"[>=]=(\d+\.\d+)", specifier)):
        yield Cure("Install your packages into an environment of that Python", NewEnvironment(Version(lowest[1])))
    elif frameworks.providing(name) or addons.compiled(name):
        if last := _last_release_below(case, name, specifier):
            yield Cure(f"Go back to {name} {last}, a release from before that change", ExactRelease(last))
        summary = "Its release goes with a CUDA build. This makes an environment with one that this machine can run"
        host = frameworks.hosting(name) if addons.compiled(name) else None
        wanted = (*filter(None, [host]), name + specifier)
        yield Cure(summary, run_setup(*wanted))
    elif name and name != "python":
        step = Dependency(name + specifier) if specifier else Install((name,), upgrade=True)
        yield Cure("Install a release that it accepts", step)
    else:
        yield Cure(f"Install the release of {stated.name or 'the package'} that the quoted line asks for")
