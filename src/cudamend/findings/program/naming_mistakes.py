"""A missing name that is a mistake in the program's own code, and no mismatch of releases."""

import re
import sys

from cudamend import frameworks
from cudamend.catalog import modules
from cudamend.findings.facts import ProjectModule
from cudamend.findings.fault import FATAL, Diagnosis
from cudamend.findings.packages.mixed_files import PACKAGE_HIDDEN
from cudamend.findings.program.exceptions import PROGRAM_ERROR
from cudamend.model.failure import Missing
from cudamend.model.stack import Failure

# Projects give these names to their own folders.
_PROJECT_FOLDERS = ("src", "lib", "utils", "util", "models", "model", "data", "dataset", "configs", "config", "tools",
                    "scripts", "core", "common", "modules")  # fmt: skip


def naming_mistake(failure: Failure) -> Diagnosis | None:
    """Diagnose a misspelt name, a framework imported by a wrong name, or a script that hides a package."""
    if failure.missing and (hides := _hiding_file(failure, failure.missing)):
        summary = "Python imports your {} as {}, which hides the package of that name".format(*hides)
        return Diagnosis(PACKAGE_HIDDEN, "likely", (failure.origin,), summary, impact=FATAL)
    mistake = _mistake_in_words(failure, failure.missing) if failure.missing and not failure.raised_in else None
    if mistake is None:
        return None
    facts = ProjectModule(_project_folder(failure.missing))
    return Diagnosis(PROGRAM_ERROR, "likely", (failure.origin,), mistake, facts=facts, impact=FATAL)


def _hiding_file(failure: Failure, missing: Missing) -> tuple[str, str] | None:
    """Return the program's own file that Python took for a package, and that package."""
    owner, path = missing.owner, named_file(failure)
    is_known = owner in sys.stdlib_module_names or owner in modules.DISTRIBUTIONS
    if is_known and path.endswith((f"/{owner}.py", f"\\{owner}.py")) and not is_installed(path):
        return path, owner
    if failure.raised_in:
        return None
    script = re.search(r"(\w+)\.py\b", failure.own_frame.text if failure.own_frame else "")
    if script and script[1] == owner and frameworks.hosting(owner):
        return script[0], owner
    plain = re.search(r"; '(\w+)' is not a package", failure.origin.text)
    return (f"{plain[1]}.py", plain[1]) if plain else None


def named_file(failure: Failure) -> str:
    """Return the file that a "cannot import name" error gives in brackets, or nothing."""
    named = re.search(r"' \(([^()]*\.py)\)", failure.origin.text)
    return named[1] if named else ""


def is_installed(path: str) -> bool:
    """Whether the file is a package's or Python's own, and so not the program's."""
    return bool(re.search(r"-packages|[\\/]lib(?:64)?[\\/]", path, re.IGNORECASE))


def _project_folder(missing: Missing | None) -> str:
    top = missing.path.partition(".")[0] if missing and missing.kind == "module" else ""
    return top if top in _PROJECT_FOLDERS else ""


def _mistake_in_words(failure: Failure, missing: Missing) -> str | None:
    for framework in frameworks.FRAMEWORKS.values():
        if missing.kind == "module" and missing.path in framework.aliases:
            return f"The program imports {missing.path}, but the module is called {framework.name}"
    if top := _project_folder(missing):
        return f"Python does not find the project's own {missing.path}, or takes another {top} for the project's"
    suggested = re.search(r"Did you mean:? '(\w+)'", failure.origin.text)
    if suggested and _is_misspelt(missing.name.lower(), suggested[1].lower()):
        return f"The program writes {missing.name} where the name is {suggested[1]}"
    return None


def _is_misspelt(written: str, meant: str) -> bool:
    """Whether the letters are only in another order, or one inside the name is added or left out."""
    # Python suggests any near name. Those of other releases differ at an end or in a digit, as uint16 and int16 do.
    if re.search(r"\d", written + meant) or written[:1] != meant[:1]:
        return False
    shorter, longer = sorted((written, meant), key=len)
    one_letter = any(longer[:at] + longer[at + 1 :] == shorter for at in range(1, len(longer) - 1))
    return sorted(written) == sorted(meant) or (one_letter and len(shorter) > 4)
