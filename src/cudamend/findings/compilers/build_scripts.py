"""The cures for a package that an installer had to build from source, and whose build needs no GPU or CUDA."""

import re
from collections.abc import Iterator

from cudamend.catalog import breaks, modules
from cudamend.findings.compilers.failed_build import BUILD_FAILED
from cudamend.findings.cure import Case, Cure, adapts
from cudamend.findings.packages.dependencies import DEPENDENCY_ABSENT, DEPENDENCY_OF_OTHER_RELEASE
from cudamend.findings.packages.resolvers import later_wheel
from cudamend.model.actions import Install, NewEnvironment
from cudamend.model.stack import Failure
from cudamend.model.version import Version

_BUILD_TOOLS = {"Cython": "cython", "skbuild": "scikit-build", "wheel": "wheel", "pip": "pip"}
_PROGRAMS_ON_INDEX = r"command '(swig|cmake|ninja)' failed: No such file|No such file or directory: '(swig|cmake)'"
# What build scripts and old build tools use, and Python 3.12 lacks.
_GONE_WITH_3_12 = r"ImpImporter|SafeConfigParser|'distutils|'imp'"
_OLD_TOOLS = {
    "use_2to3": ("setuptools<58",),
    "setup command: '": ("pip<24.1", "setuptools<66", "wheel<0.40"),  # later ones refuse a malformed requirement
}


@adapts(BUILD_FAILED, DEPENDENCY_OF_OTHER_RELEASE, DEPENDENCY_ABSENT)
def _for_a_failed_install(case: Case, general: list[Cure]) -> list[Cure]:
    build = case.stack.ending
    if build is None or build.kind != "build" or case.stack.of_recipe:
        return general
    own = [*_release_with_wheel(build), *_for_its_script(build)]
    if case.diagnosis.fault is BUILD_FAILED:
        return [*own, *general]
    # A package that is only added to the environment does not reach an isolated build.
    return own if own and build.missing and build.missing.kind == "module" else general


def _release_with_wheel(build: Failure) -> Iterator[Cure]:
    """Yield the move to a release with a wheel, for a package that hardly anyone compiles."""
    name = build.name.lower().replace("_", "-")
    if name not in modules.COME_AS_WHEELS or not build.release:
        return
    if holder := build.called_by:
        yield Cure(
            f"{holder} holds {name} at {build.release}, which has no wheel for this Python. Ask for a later {holder}, "
            "or make the environment with an older Python. In the project's folder, `cudamend setup .` finds one"
        )
    else:
        yield Cure(
            f"{name} {build.release} has no wheel for this Python. Ask for a later release that has one, wherever that "
            "version stands",
            later_wheel(name, build.release),
            note="If there is none, use the Python that the project was written for",
        )


def _for_its_script(build: Failure) -> Iterator[Cure]:
    said = build.origin.text
    module = build.missing.path.partition(".")[0] if build.missing and build.missing.kind == "module" else ""
    if re.search(_GONE_WITH_3_12, said):
        summary = "Its build uses what Python 3.12 removed. Repeat your install in an environment of Python 3.11"
        yield Cure(summary, NewEnvironment(Version("3.11")))
    elif module == "pkg_resources":
        older = f"setuptools<{breaks.WITHOUT_PKG_RESOURCES}"
        yield _built_beside(build, "imports pkg_resources, which setuptools has dropped", (older, "wheel"))
    elif tool := _BUILD_TOOLS.get(module) or modules.DISTRIBUTIONS.get(module):
        yield _built_beside(build, f"imports {module} without asking for it", (tool, "setuptools", "wheel"))
    elif program := re.search(_PROGRAMS_ON_INDEX, said):
        tool = program[1] or program[2]
        yield _built_beside(build, f"runs {tool}, which is not installed", (tool, "setuptools", "wheel"))
    elif tools := next((tools for words, tools in _OLD_TOOLS.items() if words in said), None):
        yield _built_beside(build, "is written for older build tools, which need Python 3.11 or older", tools)


def _built_beside(build: Failure, flaw: str, tools: tuple[str, ...]) -> Cure:
    """Return the cure that installs these tools, and builds where they are."""
    summary, install = f"Its build script {flaw}. ", Install(tuple(dict.fromkeys(tools)))
    # A name without a release may be a folder's or a repository's, and another package's on the index.
    if not build.release:
        return Cure(f"{summary}Install this, and repeat your install with --no-build-isolation", install)
    package = Install((f"{build.name}=={build.release}",), isolated=False)
    return Cure(f"{summary}Build it in the environment itself, and then repeat your install", install, package)
