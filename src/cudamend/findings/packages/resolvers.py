"""A package manager found no release of a package, or no releases that fit together.

The messages are from the sources of pip, uv, Poetry and mamba, and from conda's output.
"""

import re
from collections.abc import Iterator

from cudamend import frameworks
from cudamend.catalog.modules import COME_AS_WHEELS, DISTRIBUTIONS
from cudamend.findings.cure import Case, Cure, cures
from cudamend.findings.fault import Fault
from cudamend.model.actions import Install, NewEnvironment, Run, SetVariable, run_setup
from cudamend.model.message import Message, wording
from cudamend.model.version import Version

_WANTED = r" (?P<requirement>[a-z0-9][\w.-]{0,60})(?:\[[\w,-]*\])?(?P<pin>[<>=!~][\w.*+,<>=!~]{1,60})?"
# From this major version on, a package raises it so often that the same one seldom has a wheel for a later Python.
_OFTEN_RAISED = 5
_ONLY_ON_WINDOWS = ("pywin32", "pypiwin32", "pywinpty", "windows-curses", "triton-windows")

NO_RELEASE_OFFERED = Message(
    "no-release-offered",
    wording("No matching distribution found for", after=_WANTED, manager="pip"),
    wording("Could not find a version that satisfies the requirement", after=_WANTED, manager="pip"),
    wording("Unable to find installation candidates for", after=_WANTED, manager="poetry"),
    wording("requires a different Python", before=r"Package '?[\w.-]+'? ", manager="pip", python="other"),
    wording(
        "is not a supported wheel on this platform", manager="pip", python="other",
        before=r"(?:-cp3(?P<minor>\d{1,2})-cp3\d{1,2}m?-(?P<platform>[\w.]{1,90})\.whl )?",
    ),
    wording("have a source distribution or wheel for the current platform", manager="uv", lock="yes"),
    wording("packages are not available from current channels", "ResolvePackageNotFound", manager="conda"),
    order=1908,
)  # fmt: skip
RELEASES_OFFERED = Message(
    "releases-offered",
    wording(
        "Could not find a version that satisfies the requirement",
        after=r" [^ ]{1,80} (?:\(from [^ )]{1,80}\) )?\(from versions: (?P<offered>\d[\w.+, ]{1,900})\)",
    ),
    circumstantial=True, details={"offered": r"[\w.+, ]+"},
)  # fmt: skip
RESOLUTION_FAILED = Message(
    "resolution-failed",
    wording("ResolutionImpossible", "these package versions have conflicting dependencies", manager="pip"),
    wording("No solution found when resolving", manager="uv"),
    wording("version solving failed", manager="poetry"),
    wording("Could not solve for environment specs", "UnsatisfiableError", manager="conda"),
    order=1918,
)  # fmt: skip

OWN_PIN_CONFLICTS = Message(
    "own-pin-conflicts",
    wording(
        "The user requested",
        after=r" (?P<name>[\w.-]{1,60})(?P<pin>==[\w.]{1,20}) (?P<asker>[\w.-]{1,60} [\w.+]{1,30}) depends on "
        r"(?P=name)(?P<range>[<>=!~][\w.*<>=!~]{1,30}(?:(?:, | and )[<>=!~][\w.*<>=!~]{1,30}){0,6})",
    ),
    circumstantial=True, details={"asker": r"[\w.+ -]+", "pin": r"==[\w.]+", "range": r"[\w.*<>=!~, ]+"},
)  # fmt: skip
WHEELS_FOR_OTHER_PYTHONS = Message(
    "wheels-for-other-pythons",
    wording("with the following Python ABI tags", after=r": (?:\W?cp3\d{1,2}m?\W?, ){0,9}\W?cp3(?P<minor>\d{1,2})"),
    circumstantial=True, details={"minor": r"\d{1,2}"},
)  # fmt: skip
PYTHON_RANGE_TOO_WIDE = Message(
    "python-range-too-wide",
    wording("a possible solution would be to set the `python` property to", after=r' "(?P<range>[\d.<>=!, ]{3,40})"'),
    circumstantial=True, details={"range": r"[\d.<>=!, ]+"},
)  # fmt: skip
METADATA_REFUSED = Message("metadata-refused", "if you need to use this version", circumstantial=True)

SOLVER_SEES_NO_DRIVER = Message(
    "solver-sees-no-driver",
    wording("which is missing on the system", before=r"__cuda\b[^,]{0,40}, "),
    wording("nothing provides __cuda"),
    circumstantial=True,
)
NOT_IN_CHANNELS = Message("not-in-channels", "perhaps a typo or a missing channel", circumstantial=True)

RELEASE_NOT_OFFERED = Fault(
    "release-not-offered", "dependency-mismatch", "The index has no such release for this Python and system",
    "An installer sees only the releases that have a file for its Python, system and processor. An old pin often has "
    "none for a new Python. A misspelt name, or an index that cannot be reached, gives the same message.",
    example="ERROR: No matching distribution found for tensorflow==2.10.1",
    messages=[NO_RELEASE_OFFERED],
)  # fmt: skip
REQUIREMENTS_CONFLICT = Fault(
    "requirements-conflict", "dependency-mismatch", "No set of releases meets all the requirements",
    "Two requirements exclude each other, or one excludes this Python. The resolver's message names them.",
    example="ERROR: ResolutionImpossible: for help visit the manual",
    messages=[RESOLUTION_FAILED],
)  # fmt: skip


@cures(RELEASE_NOT_OFFERED)
def _offered_release(case: Case) -> Iterator[Cure]:
    name, pin = (next(iter(case.details(key)), "") for key in ("requirement", "pin"))
    if "conda" in case.details("manager"):
        yield Cure(
            "Add the channel that has the listed packages with -c, or install them with pip. In a file that was "
            "exported on another system, remove the build after each version"
        )
    elif case.stack.seen(METADATA_REFUSED):
        summary = "That release exists, but pip refuses its malformed requirements from 24.1 on. Repeat your install "
        yield Cure(summary + "after this", Install(("pip<24.1",)))
    elif not pin and (real := _distribution_meant(name)):
        summary = f"{name} is a module's name. Write its package's, {real}, in your command or requirements file"
        yield Cure(summary, Install((real,)))
    elif name in _ONLY_ON_WINDOWS and not case.stack.on_windows:
        yield Cure(f"{name} exists only for Windows. Delete its line from the requirements file")
    elif name == "triton" and case.stack.on_windows:
        yield Cure(
            "Triton has no wheel for Windows. Use WSL2, or install this port of it, and then the package that asks for "
            "it with --no-deps",
            Install(("triton-windows",)),
        )
    elif case.details("lock"):
        yield Cure(
            "The locked release has no wheel for this system, processor or Python. Use a Python that it has a wheel "
            "for, or allow another release in pyproject.toml and lock again",
            note="With this platform in tool.uv.required-environments, uv chooses a release that has one",
        )
    elif minors := case.details("minor"):
        yield _other_wheel(case, minors[0], case.details("platform")[0])
    elif case.details("python"):
        yield Cure("Make the environment with the Python that it is for, or take a release or a wheel for this one")
    elif pin and _index_has_label(case, pin) and frameworks.providing(name):
        summary = "The index was reached, and has that release only for older Pythons. This makes an environment for it"
        yield Cure(summary, run_setup(name + pin.partition("+")[0]))
    elif cure := _from_own_index(case):
        yield cure
    elif "+" in pin:
        yield Cure(f"A version with a label, such as {name}{pin}, is only on its maker's own index. Name that one too")
    elif frameworks.providing(name):
        summary = "This makes an environment with a Python for which that release exists"
        yield Cure(summary, run_setup(name + pin))
    elif (nearest := _nearest_offered(case, pin)) and name in COME_AS_WHEELS:  # pip lists source packages too
        summary = f"Ask for a later {name} that has a wheel for this Python, wherever {name}{pin} stands"
        yield Cure(summary, later_wheel(name, nearest))
    elif nearest:
        summary = f"Ask for {name}=={nearest}, the nearest that pip lists for this Python, wherever {name}{pin} stands"
        yield Cure(summary, Install((f"{name}=={nearest}",)))
    else:
        yield Cure(
            "Ask for a release that exists for this Python, or use the Python that the project names. If this lists "
            "none, check the spelling, the network and the index",
            *([Run("python -m pip index versions {}", (name,))] if name else []),
        )


def _distribution_meant(name: str) -> str | None:
    """Return the distribution of the well-known module of this name, if that is called otherwise."""
    found = next((one for module, one in DISTRIBUTIONS.items() if module.lower() == name.lower()), None)
    return None if found == name.lower().replace("_", "-") else found


def later_wheel(name: str, release: str) -> Install:
    """Return the install of a later release with a wheel, and of the same major version where those are rare."""
    major = Version(release).major
    return Install((f"{name}>={release}" + (f",<{major + 1}" if major < _OFTEN_RAISED else ""),), wheels_only=True)


def _other_wheel(case: Case, minor: str, platform: str) -> Cure:
    """Say which tag in the name of a refused wheel is wrong, or else what its tags ask for."""
    python = case.stack.platform.python
    tag = f"cp{python.value.series}".replace(".", "") if python and len(python.value.parts) > 1 else ""
    if tag and tag != f"cp3{minor}":
        return Cure(
            f"This wheel is for Python 3.{minor}. Take the one with {tag}-{tag} in its name in place of "
            f"cp3{minor}-cp3{minor}. If there is none, make the environment with Python 3.{minor}"
        )
    return Cure(
        f"This wheel is only for Python 3.{minor} on {platform.partition('.')[0]}. Take one whose name has a tag "
        "from the top of this list",
        Run("python -m pip debug --verbose"),
    )


def _index_has_label(case: Case, pin: str) -> bool:
    """Whether pip lists other releases with the pin's label, such as +cu128."""
    listing = case.stack.seen(RELEASES_OFFERED)
    return "+" in pin and listing is not None and pin[pin.index("+") :] in listing.details["offered"]


def _from_own_index(case: Case) -> Cure | None:
    """A version with a label such as +cu121 is on the framework's own index alone."""
    said = " ".join(origin.text for origin in case.diagnosis.evidence)
    for name, version, label in re.findall(r"\b([a-z]+)(?:==| \()(\d[\d.]*)\+(cu\d{2,3})\b", said):
        owner = frameworks.providing(name)
        python = case.stack.platform.python
        if owner and owner.packaging.index_url and not (python and python.value.above("3.12")):
            summary = f"{name} {version}+{label} is only on {owner.title}'s own index. Install it from there first"
            return Cure(summary, Install((f"{name}=={version}",), backend=label, replacing=(name,)))
    return None


def _nearest_offered(case: Case, pin: str) -> str | None:
    """Return the last patch of the pinned release, or else the first release after it, from pip's own list."""
    listing, exact = case.stack.seen(RELEASES_OFFERED), re.fullmatch(r"==(\d+(?:\.\d+)*)", pin)
    if not (listing and exact):
        return None
    offered = [one for one in listing.details["offered"].split(", ") if re.fullmatch(r"\d+(\.\d+)*(\.post\d+)?", one)]
    same = [one for one in offered if Version(one) == Version(exact[1])]
    return same[-1] if same else next((one for one in offered if Version(one).above(exact[1])), None)


@cures(REQUIREMENTS_CONFLICT)
def _looser_pins(case: Case) -> Iterator[Cure]:
    managers = case.details("manager")
    if case.stack.seen(SOLVER_SEES_NO_DRIVER):
        yield Cure(
            "The solver sees no NVIDIA driver that is new enough, as on a login node or in a Docker build. Name the "
            "CUDA that nvidia-smi shows where the job will run, such as 12.4, and install again",
            SetVariable("CONDA_OVERRIDE_CUDA", "12.4"),
        )
    elif case.stack.seen(NOT_IN_CHANNELS):
        yield Cure(
            "Correct the name that does not exist, or add the channel that has it with -c. In a file that was exported "
            "elsewhere, remove the build after each version, and the packages of that other system"
        )
    if wheels := case.stack.seen(WHEELS_FOR_OTHER_PYTHONS):
        python = Version(f"3.{wheels.details['minor']}")
        yield Cure(f"That package has wheels up to Python {python}. Repeat your install there", NewEnvironment(python))
    if narrower := case.stack.seen(PYTHON_RANGE_TOO_WIDE):
        yield Cure(
            "Poetry solves for every Python that the project allows. In pyproject.toml, set requires-python (or "
            f'python, in an older project) to "{narrower.details["range"]}"'
        )
    if conflict := case.stack.seen(OWN_PIN_CONFLICTS):
        name, pin, asker, accepted = (conflict.details[key] for key in ("name", "pin", "asker", "range"))
        accepted = re.sub(r", | and ", ",", accepted)
        yield Cure(f"In your requirements or your command, write {name}{accepted} for {name}{pin}, as {asker} needs")
    where = "pyproject.toml" if "poetry" in managers else "environment.yml" if "conda" in managers else "requirements"
    yield Cure(
        f"The resolver's message names the requirements that cannot be met. Remove the version from one of those in "
        f"your {where} or your command, so that the resolver can choose it. If it names Python, use that Python"
    )
    if "conda" in managers:
        yield Cure("Or ask for all the packages at once in a new environment, where no installed one holds them back")
