"""What several cures do with NVIDIA's installed wheels: putting them right, and loading them into a notebook."""

from collections.abc import Collection

from msgspec.structs import replace

from cudamend.catalog import libraries
from cudamend.findings.conditions import blamed_load, copies_of
from cudamend.findings.cure import Case, Cure
from cudamend.findings.facts import LibraryFiles
from cudamend.model.actions import Install, RunPython
from cudamend.model.goals import IntactPackages
from cudamend.model.paths import slashed
from cudamend.model.stack import Library

# In this order, they need no other wheel. Each has the spelling of its files.
LOADABLE_ALONE = {"cudart": "cudart", "nvjitlink": "nvJitLink", "cublas": "cublas", "cudnn": "cudnn"}


def restore_wheels(case: Case, wrong: Library | None = None) -> Cure | None:
    """Return the cure, if the wheels that pip installed are all that is wrong."""
    stack, framework, wrong = case.stack, case.framework, wrong or blamed_load(case)
    build = framework.build(stack) if framework else None
    if not (wrong and libraries.parse(wrong.file) and framework and build and build.cuda and build.version):
        return None
    files = case.diagnosis.fact(LibraryFiles).names or (wrong.file,)
    components = [name.component for file in files if (name := libraries.parse(file))]
    wheels = [stack.package(libraries.wheel_for(component, build.cuda.value.major) or "") for component in components]
    if wrong.problem == "absent" and all(wheels):
        pins = dict.fromkeys(f"{wheel.name}=={wheel.version}" for wheel in wheels if wheel)
        summary = "Its package is listed as installed, but has lost the file. Reinstall it"
        return Cure(summary, IntactPackages(tuple(pins)))
    if framework.bundles_libraries and not stack.trait("conda") and (wrong.problem == "absent" or wheels[0]):
        summary = f"Let pip restore the NVIDIA packages that this {framework.title} asks for"
        return Cure(summary, Install((f"{framework.distributions[0]}=={build.version.value}",)))
    if wrong.problem in ("symbol", "version") and wheels[0] and wrong.distribution == wheels[0].name:
        return Cure("Upgrade the package that brought it", Install((wheels[0].name,), upgrade=True))
    return None


def restore_cudnn(case: Case) -> Cure | None:
    """Return the cure, if a part of cuDNN comes from the system since no package has it. No search path mends that."""
    stack = case.stack
    for load in stack.predicted(case.framework.name) if case.framework else ():
        copies = (load, *copies_of(stack, load.file))
        if libraries.is_cudnn_part(load.file) and not any("-packages/" in slashed(one.origin.source) for one in copies):
            return restore_wheels(case, replace(load, problem="absent"))
    return None


def load_into_kernel(parts: Collection[str], folder: str | None) -> RunPython:
    """A running kernel does not read LD_LIBRARY_PATH again, but it does find a library that is loaded already."""
    roots = f"['{folder}/nvidia']" if folder else "nvidia.__path__"
    names = [name for part, name in LOADABLE_ALONE.items() if part in parts]
    files = f"for n in {names} for p in {roots} for f in glob.glob(p+'/*/lib/lib'+n+'*.so.*')"
    return RunPython(f"import ctypes,glob{'' if folder else ',nvidia'}; _ = [ctypes.CDLL(f) {files}]")
