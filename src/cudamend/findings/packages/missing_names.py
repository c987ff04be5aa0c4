"""A module, name, attribute or argument is missing. Who asks for it, and who should have had it, tells the fault."""

import re
import sys
from collections.abc import Iterator

from msgspec import structs

from cudamend import frameworks
from cudamend.catalog import addons, modules
from cudamend.catalog.dependencies import REMOVED_FROM_PYTHON
from cudamend.findings.addons.cpu_builds import EXTENSION_BUILT_WITHOUT_CUDA
from cudamend.findings.addons.mismatch import COMPANION_BUILT_FOR_OTHER_RELEASE
from cudamend.findings.facts import MissingName
from cudamend.findings.fault import FATAL, FROM_SYMBOLS, Diagnosis, Fault, rule
from cudamend.findings.messages.noise import NOISE
from cudamend.findings.messages.packages import MISSING_NAME
from cudamend.findings.packages.dependencies import DEPENDENCY_ABSENT, DEPENDENCY_OF_OTHER_RELEASE
from cudamend.findings.packages.mixed_files import LEFTOVER_FILES, PACKAGE_HIDDEN
from cudamend.findings.packages.version_checks import failed_version_check
from cudamend.findings.program.exceptions import PROGRAM_ERROR
from cudamend.findings.program.naming_mistakes import is_installed, named_file, naming_mistake
from cudamend.model.failure import Lookup, Missing
from cudamend.model.report import Confidence
from cudamend.model.stack import Failure, Origin, Stack, Symptom

# Every release has these, so a package without them is a shell that an uninstall left behind.
_BASIC_NAMES = ("__version__", "InferenceSession", "SessionOptions", "get_available_providers", "get_device",
                "constant", "Tensor", "cuda", "nn", "ndarray", "array", "imread",
                "VideoCapture", "cvtColor")  # fmt: skip
# A value of one of these types is the program's mistake, and no release would have had the attribute.
_PLAIN_VALUES = re.compile(
    r"NoneType|[a-z]\w*|(?:numpy|collections)\..*|\w*Tensor|Parameter|Namespace|\w*Dict|\w*Path|DataFrame|Series"
)
COMPILED_MODULE = re.compile(r"_C|_ext|\w+_C|\w+_cuda|\w+_ext|\w*_kernels?|csrc|\w+_ops|_C_\w+")
_OWN_EXTENSION = re.compile(r"_C|_ext|_kernels|csrc")  # as in `from . import _C`; a function may be named add_cuda

_Answer = tuple[Fault, Confidence, str, str | None, tuple[Fault, ...]]
"""The fault, the confidence, the summary, the subject and the alternatives."""


@rule(FROM_SYMBOLS)
def missing_in_framework(stack: Stack) -> Iterator[Diagnosis]:
    """Diagnose a module or an attribute that a log shows missing from a framework."""
    # Some missing names have a meaning of their own, and a message that knows it.
    known = {symptom.origin.text for symptom in stack.symptoms if symptom.message.suspects or symptom.message is NOISE}
    for symptom in stack.all_seen(MISSING_NAME):
        name = symptom.details.get("name", "")
        if any((name or "\0") in text for text in known):
            continue
        # Before 3.7, Python did not say which module lacks the name.
        if "module" in symptom.details or symptom.raised_by in frameworks.FRAMEWORKS:
            module = symptom.details.get("module") or symptom.raised_by or ""
            owner, _, last = module.rpartition(".")
            missing = Missing("name", module, name) if name else Missing("module", owner, last)
            traced = next((one for one in stack.failures if one.kind == "exception" and one.missing == missing), None)
            asker = traced.raised_in if traced and (traced.raised_in or traced.own_frame) else symptom.raised_by
            if traced and not (traced.raised_in or traced.own_frame) and name not in _BASIC_NAMES:
                asker = None if asker == module.partition(".")[0] else asker  # its only frame looked the name up
            if traced and (mistake := naming_mistake(traced)):
                yield structs.replace(mistake, explains=(symptom,))
                return
            asker = None if traced and traced.wrote_name else asker
            answer = _in_module(missing, asker, symptom.origin.text)
            failure = Failure("exception", symptom.origin, missing=missing, lookup=traced.lookup if traced else None)
            yield _diagnosis(answer, failure, symptom)
        return


def missing_elsewhere(ending: Failure | None) -> Iterator[Diagnosis]:
    """Diagnose a missing name or a version check that ended the job, which no other diagnosis accounts for."""
    if ending is None or ending.kind != "exception":
        return
    if (missing := ending.missing) is None:
        yield from failed_version_check(ending)
        return
    if mistake := naming_mistake(ending):
        yield mistake
        return
    if not ending.lookup and _is_the_programs_own(ending, missing):
        summary = f"{missing.owner} is part of the program itself, and does not have {missing.name}"
        summary = summary if missing.name else f"{missing.owner}() is the program's own, and is called wrongly"
        if missing.kind == "name" and missing.owner in modules.DISTRIBUTIONS:
            summary += f". If the installed {missing.owner} is meant, give your folder another name"
        answer: _Answer | None = PROGRAM_ERROR, "likely", summary, None, ()
    elif (missing.kind == "module" and (not missing.owner or COMPILED_MODULE.fullmatch(missing.name))) or (
        missing.kind == "name" and _OWN_EXTENSION.fullmatch(missing.name) and not frameworks.hosting(missing.owner)
    ):
        answer = _absent_module(missing, ending.raised_in)
    elif missing.kind in ("module", "name"):
        answer = _in_module(missing, ending.raised_in, ending.origin.text)
    elif missing.kind == "attribute":
        answer = _in_class(missing, ending.raised_in)
    else:
        answer = _in_call(missing, None if ending.wrote_name else ending.raised_in, ending.origin.text)
    if answer:
        yield _diagnosis(answer, ending)


def _diagnosis(answer: _Answer, failure: Failure, *explains: Symptom) -> Diagnosis:
    fault, confidence, summary, subject, others = answer
    lookup, evidence = failure.lookup, [failure.origin]
    if lookup and lookup.hidden_by:
        summary = f"{lookup.hidden_by} is imported in place of the installed {lookup.provider}"
        return Diagnosis(
            PACKAGE_HIDDEN,
            "likely",
            (failure.origin,),
            summary,
            facts=MissingName(failure.missing),
            explains=explains,
            impact=FATAL,
        )
    if lookup and (lookup.is_outdated or (lookup.presence == "lacks" and lookup.asker != lookup.provider)):
        fault, confidence, summary, subject, others = _from_files(answer, lookup)
        state = "has" if lookup.presence == "has" else "lacks"
        evidence += [Origin(lookup.file, None, f"{state} {lookup.sought.path}")] if lookup.presence != "perhaps" else []
    elif not (lookup and lookup.undecided and fault is DEPENDENCY_OF_OTHER_RELEASE):
        lookup = None
    facts = MissingName(failure.missing, lookup)
    return Diagnosis(
        fault,
        confidence,
        tuple(evidence),
        summary,
        subject=subject,
        facts=facts,
        explains=explains,
        alternatives=tuple(Diagnosis(other, "possible", (failure.origin,), subject=subject) for other in others),
        next_check="packages" if others and (not lookup or lookup.undecided) else None,
        impact=FATAL,
    )


def _from_files(answer: _Answer, lookup: Lookup) -> _Answer:
    fault, _, _, subject, _ = answer
    sought, provider, asker = lookup.sought, lookup.provider_release, lookup.asker_release
    what = f"{sought.owner}()'s argument {sought.name}" if sought.kind == "argument" else sought.path
    if lookup.presence == "has":
        summary = f"The installed {provider} has {what}: the log is older than that, or another Python ran the job"
        return DEPENDENCY_OF_OTHER_RELEASE, "likely", summary, subject, ()
    if not lookup.still_asked:
        summary = (
            f"The installed {asker} does not use {what}: the log is older than that, or your program passed it the name"
        )
        return DEPENDENCY_OF_OTHER_RELEASE, "possible", summary, subject, (PROGRAM_ERROR,)
    summary = f"{asker or 'The program'} uses {what}, which {provider} does not have"
    fault = fault if fault is COMPANION_BUILT_FOR_OTHER_RELEASE else DEPENDENCY_OF_OTHER_RELEASE
    # The program may have misspelt the name, or have handed over an object of another class.
    if asker is None or sought.kind == "attribute":
        return fault, "likely", summary, subject, (PROGRAM_ERROR,)
    return fault, "certain", summary, subject, ()


def _is_the_programs_own(failure: Failure, missing: Missing) -> bool:
    """Whether the traceback shows that the module, class or function is in the program's own files."""
    top = missing.owner.partition(".")[0]
    if not top or failure.raised_in or frameworks.hosting(top) or COMPILED_MODULE.fullmatch(missing.name):
        return False
    if top == "__main__" or failure.defined_in_text:
        return True
    if missing.kind == "name" and (path := named_file(failure)):
        return not is_installed(path)
    frame = failure.own_frame.text if failure.own_frame else ""
    if missing.kind in ("module", "name"):  # the file that imports it is inside that package
        return top not in modules.DISTRIBUTIONS and top in re.split(r"[\\/]", frame)[-2:-1]
    file = re.search(r"(\w+)\.py\b", frame)  # a class stands in the file of its name
    return file is not None and top[0].isupper() and file[1].replace("_", "").lower() == top.lower()


def _in_module(missing: Missing, asker: str | None, text: str) -> _Answer:
    path = missing.path
    top = path.removeprefix("google.").partition(".")[0].removesuffix("_core")
    partners = {partner: one for one in frameworks.FRAMEWORKS.values() for partner in one.partners}
    if top in sys.stdlib_module_names:
        summary = f"{asker or 'The program'} was written for a release of Python that has {path}"
        return DEPENDENCY_OF_OTHER_RELEASE, "likely", summary, asker, ()
    own_plug_in = asker and asker != top and addons.distribution_of(asker) == top
    if own_plug_in or (top in partners and (top in partners[top].modules or asker == partners[top].name)):
        summary = f"{top} lacks {path}: it does not match the packages around it"
        return COMPANION_BUILT_FOR_OTHER_RELEASE, "likely", summary, top, (LEFTOVER_FILES,)
    if asker == top or (missing.owner == top and missing.name in _BASIC_NAMES) or "unknown location" in text:
        summary = f"{top} lacks its own {path}: its files are incomplete, or from two releases"
        return LEFTOVER_FILES, "likely", summary, top, (DEPENDENCY_OF_OTHER_RELEASE,)
    of_framework = frameworks.hosting(top) or top in partners
    if of_framework and (addons.compiled(asker) or asker in partners):
        add_on = addons.distribution_of(asker or "")
        summary = f"{add_on} expects a {top} that has {path}"
        return COMPANION_BUILT_FOR_OTHER_RELEASE, "likely", summary, add_on, (DEPENDENCY_OF_OTHER_RELEASE,)
    summary = f"{asker or 'The program'} was written for a release of {top} that has {path}"
    # Without a path into site-packages, the module may as well be one of the program's own.
    installed = of_framework or asker or "-packages" in text
    rivals = (*([] if asker else [PROGRAM_ERROR]), *([LEFTOVER_FILES] if installed else []))
    return DEPENDENCY_OF_OTHER_RELEASE, "likely" if installed else "possible", summary, asker, rivals


def _absent_module(missing: Missing, asker: str | None) -> _Answer | None:
    path = missing.path
    if release := REMOVED_FROM_PYTHON.get(path):
        summary = f"{asker or 'The program'} imports {path}, which Python {release} removed"
        return DEPENDENCY_OF_OTHER_RELEASE, "likely", summary, asker, ()
    if COMPILED_MODULE.fullmatch(missing.name):
        subject = addons.distribution_of(missing.owner.partition(".")[0] or asker or path)
        summary = f"The compiled module {path} is absent: {subject} was installed without building it for this Python"
        return EXTENSION_BUILT_WITHOUT_CUDA, "likely", summary, subject, (COMPANION_BUILT_FOR_OTHER_RELEASE,)
    summary = f"{asker or 'The program'} imports {path}, which is not installed in the Python that ran it"
    return DEPENDENCY_ABSENT, "likely", summary, asker, ()


def _in_class(missing: Missing, asker: str | None) -> _Answer | None:
    if missing.owner == "_OpNamespace":
        summary = f"The operator {missing.name} is not loaded: the compiled part of {asker or 'an add-on'} does not fit"
        subject = addons.distribution_of(asker) if asker and asker not in frameworks.FRAMEWORKS else None
        return COMPANION_BUILT_FOR_OTHER_RELEASE, "likely", summary, subject, (EXTENSION_BUILT_WITHOUT_CUDA,)
    if _PLAIN_VALUES.fullmatch(missing.owner) or missing.owner.endswith("DataParallel"):
        return None
    summary = f"{asker or 'The program'} expects a {missing.owner} that has {missing.name}, as another release may have"
    return DEPENDENCY_OF_OTHER_RELEASE, "possible", summary, asker, (PROGRAM_ERROR,)


def _in_call(missing: Missing, asker: str | None, message: str) -> _Answer | None:
    # A compiled function lists what it takes, and hardly any function but a library's takes keywords alone.
    of_library = "incompatible function" in message or re.search(r"takes 0 positional arguments but (?!1 was)", message)
    if (
        missing.kind == "signature"
        and not (asker or of_library)
        and not missing.owner.endswith((".__init__", "__new__"))
    ):
        return None  # but for making an object, a wrong number of arguments in one's own code is most often a slip
    how = f"the argument {missing.name}" if missing.name else "arguments"
    summary = f"{asker or 'The program'} calls {missing.owner}() with {how} that the installed release does not take"
    return (
        DEPENDENCY_OF_OTHER_RELEASE,
        "likely" if asker and missing.name else "possible",
        summary,
        asker,
        (PROGRAM_ERROR,),
    )
