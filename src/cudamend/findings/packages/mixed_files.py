"""Files of two copies or two releases of a framework have got mixed, or some are gone."""

import re
from collections.abc import Iterator
from itertools import combinations

from cudamend import frameworks
from cudamend.catalog import modules
from cudamend.findings.cure import Case, Cure, cures
from cudamend.findings.facts import LibraryFiles, MissingName
from cudamend.findings.fault import FATAL, FROM_FILES, PREDICTED, Diagnosis, Fault, rule
from cudamend.findings.messages.libraries import TORCH_DLL_NOT_LOADED
from cudamend.findings.messages.packages import MISSING_NAME, PROCEDURE_NOT_FOUND, REGISTERED_TWICE, UNDEFINED_SYMBOL
from cudamend.model.actions import Install, RunCudamend, Uninstall
from cudamend.model.goals import IntactFramework, OneCopy
from cudamend.model.message import Message, wording
from cudamend.model.stack import Copy, Origin, Stack

_OWNED_BY_ROOT = ("/usr/", "/opt/")
_IMPORT_FAILURES = (UNDEFINED_SYMBOL, REGISTERED_TWICE, MISSING_NAME, PROCEDURE_NOT_FOUND)

TWO_COPIES = Fault(
    "two-copies", "mixed-install", "Two copies of the framework are installed, and one loads files of the other",
    "pip leaves a copy that it may not remove, such as an image's, and puts the new one into the user's own folder. "
    "TensorFlow then loads kernel files from both.",
    example='File "/home/tf/.local/lib/python3.6/site-packages/tensorflow/__init__.py", line 436\nNotFoundError: '
    "/usr/local/lib/python3.6/dist-packages/tensorflow/core/kernels/libtfkernel_sobol_op.so: undefined symbol: "
    "_ZN10tensorflow8OpKernel11TraceStringEv",
)  # fmt: skip
LEFTOVER_FILES = Fault(
    "leftover-files", "mixed-install", "A package's files are incomplete, or from two releases",
    "An interrupted upgrade, pip on top of conda, or removing one of two distributions that share a folder leaves a "
    "package whose parts do not fit.",
    example="AttributeError: module 'onnxruntime' has no attribute 'InferenceSession'",
    messages=[Message(
        "extension-of-other-release",
        wording("extension was built for another version of Pillow", before=r"Error: The \w+ ", dependency="PIL"),
        order=391,
    )],
    suspect_in={REGISTERED_TWICE: 3, PROCEDURE_NOT_FOUND: 1, TORCH_DLL_NOT_LOADED: 1},
)  # fmt: skip
REPAIR_INTERRUPTED = Fault(
    "repair-interrupted", "mixed-install", "A repair was cut short, and the environment is half changed",
    "`cudamend fix` or `cudamend undo` was killed while it moved files, or is still at work. Its journal holds all "
    "that is needed to put the earlier state back.",
    example=".cudamend/1.unfinished: holds the journal of a repair that did not finish", from_text=False,
)  # fmt: skip
PACKAGE_HIDDEN = Fault(
    "package-hidden", "code-or-data", "A file of a package's name hides that package",
    "Python looks in the script's folder and on PYTHONPATH before it looks at installed packages, so a torch.py there "
    "is what `import torch` gets. Rename the file.",
    example="ImportError: cannot import name 'SystemRandom' from 'random' (/home/user/project/random.py)",
    advice="Rename that file, which is most often beside the script, and delete its copy in __pycache__",
)  # fmt: skip


@rule(FROM_FILES)
def interrupted_repair(stack: Stack) -> Iterator[Diagnosis]:
    for repair in stack.inspection.repairs if stack.inspection else ():
        if repair.state == "interrupted":
            yield Diagnosis(REPAIR_INTERRUPTED, "certain", (repair.origin,), impact=FATAL)


@rule(FROM_FILES)
def lost_files(stack: Stack) -> Iterator[Diagnosis]:
    """Find a framework whose files are gone, or hidden by a stray file of its name."""
    for package in stack.packages:
        owner = frameworks.providing(package.name)
        if owner and package.hidden_by:
            stray = Origin(package.hidden_by, None, "is imported in its place")
            summary = f"`import {owner.name}` gets a file of that name, not the installed {owner.title}"
            yield Diagnosis(PACKAGE_HIDDEN, "likely", (stray,), summary, subject=owner.name, impact=FATAL)
        elif owner and package.lost_file and not package.overwritten_by:
            gone = package.lost_file.endswith("/__init__.py")
            summary = f"{package.name} is listed as installed, but its {package.lost_file} is gone"
            yield Diagnosis(
                LEFTOVER_FILES,
                "certain",
                (package.origin,),
                summary,
                "error" if gone else "warning",
                subject=owner.name,
                impact=FATAL if gone else PREDICTED,
            )


@rule()
def two_copies(stack: Stack) -> Iterator[Diagnosis]:
    """Find a traceback that runs through two installed copies of one framework."""
    for name, framework in frameworks.FRAMEWORKS.items():
        copies = [copy for copy in stack.copies if copy.module == name]
        for one, other in combinations(copies, 2):
            failure = stack.seen(*_IMPORT_FAILURES)
            if _one_interpreter(one, other) and (_user_site(one) != _user_site(other) or failure):
                yield Diagnosis(
                    TWO_COPIES,
                    "certain" if failure and _user_site(one) != _user_site(other) else "likely",
                    (one.origin, other.origin),
                    f"Two copies of {framework.title} are installed, and one loads files of the other",
                    subject=name,
                    facts=LibraryFiles(folder=other.folder if _user_site(one) else one.folder),
                    explains=tuple(stack.all_seen(*_IMPORT_FAILURES)),
                    impact=FATAL if failure else PREDICTED,
                )
                break


def _user_site(copy: Copy) -> bool:
    return bool(re.search(r"/\.local/|appdata\\roaming", copy.folder.lower()))


def _one_interpreter(one: Copy, other: Copy) -> bool:
    """Whether these are two folders of one Python version, and not one folder spelled in two ways."""
    first, second = (re.sub(r"^[~.]*|lib64|lib|[\\/]", "", copy.folder.lower()) for copy in (one, other))
    pythons = {tuple(re.findall(r"python(3)\.?(\d+)", folder)[-1:]) for folder in (first, second)}
    return len(pythons - {()}) < 2 and not first.endswith(second) and not second.endswith(first)


@cures(TWO_COPIES)
def _two_copies(case: Case) -> Iterator[Cure]:
    note = "pip removes one copy at a time, so the uninstall is there twice"
    folder = case.diagnosis.fact(LibraryFiles).folder or ""
    if as_root := folder.startswith(_OWNED_BY_ROOT) and case.stack.shell == "posix":
        # Root's pip does not see the copy in the user's own folder.
        note += ". Run the second uninstall as root, who owns that copy, and the other lines as the user who trains"
    if case.stack.trait("container"):
        note = (
            f"This lasts only as long as the container, so mend its image with `cudamend lint Dockerfile` too. {note}"
            + " (`docker exec -u root` enters as root)" * as_root
        )
    yield Cure("Keep one copy, pinned to a release that this machine can run", OneCopy(), note=note)
    yield Cure("", IntactFramework(), fallback=True)
    yield Cure("Uninstall the package until pip finds no more copies, then install it once", fallback=True)


def _is_another_package(case: Case) -> bool:
    """Whether the error names the broken package, and that is no framework, part of one or add-on."""
    subject = case.diagnosis.subject or ""
    is_named = case.diagnosis.fact(MissingName).missing or subject in case.details("dependency")
    is_a_part = any(subject in (*one.modules, *one.partners) for one in frameworks.FRAMEWORKS.values())
    return bool(is_named) and not (is_a_part or frameworks.hosting(subject))


@cures(LEFTOVER_FILES)
def _reinstall(case: Case) -> Iterator[Cure]:
    name = modules.DISTRIBUTIONS.get(case.diagnosis.subject or "")
    if case.framework and not _is_another_package(case):
        yield Cure("", IntactFramework())
        yield Cure("Start from a new virtual environment")
        return
    if name in modules.OPENCV:
        yield Cure(
            "Four packages write into the one folder cv2, and break each other. Remove them all, and install one",
            Uninstall(modules.OPENCV),
            Install((f"{name}<5",), alone=True),
            note=f"On a machine without a screen, take {modules.OPENCV[1]}, and for the extra modules a contrib one",
        )
    elif name and (version := case.stack.version_of(name)):
        yield Cure(f"Install {name} afresh", Uninstall((name,)), Install((f"{name}=={version}",)))
    elif name:  # the newest release may not fit the rest
        yield Cure(
            f"Write the files of the installed {name} anew", Install((name,), afresh=True, alone=True, holding=(name,))
        )
    yield Cure("Uninstall the package, delete what is left of its folder, and install it again")


@cures(REPAIR_INTERRUPTED)
def _interrupted(case: Case) -> Iterator[Cure]:
    yield Cure("Put the earlier state back; this needs no network", RunCudamend("undo"))
