"""A package that the framework or the program needs is absent, or of another release."""

import re
import sys
from collections.abc import Iterator

from cudamend import frameworks
from cudamend.catalog import addons, modules
from cudamend.catalog.breaks import MOVES_ITS_LIBRARIES
from cudamend.catalog.dependencies import BACKPORTS, REMOVED_FROM_PYTHON, Accepted, accepted_by
from cudamend.catalog.old_code import IN_PYTHON
from cudamend.findings.addons.plugins import plugin
from cudamend.findings.cure import Case, Cure, cures
from cudamend.findings.facts import MissingName, StatedRequirement, UnmetRequirement
from cudamend.findings.fault import Fault
from cudamend.findings.messages.packages import REGISTERED_TWICE
from cudamend.findings.messages.programs import programs_in
from cudamend.model.actions import WHAT_LOG_IS, Install, ListPackages, Run, Uninstall, run_setup
from cudamend.model.causes import IMPORT_CAUSES
from cudamend.model.failure import Lookup, Missing
from cudamend.model.goals import Dependency, MatchingAddOn, ReleaseWithName
from cudamend.model.message import Message, wording

DEPENDENCY_API = Message(
    "dependency-api",
    wording(
        "control_flow_ops' has no attribute 'case'", "control_flow_ops' has no attribute 'cond'", dependency="tf-slim",
    ),
    wording(
        "'FreeTypeFont' object has no attribute 'getsize'", "'ImageFont' object has no attribute 'getsize'",
        "module 'PIL.Image' has no attribute", dependency="Pillow",
    ),
    wording("has no attribute 'cython_sources'", "AttributeError: cython_sources", dependency="PyYAML"),
    wording("module 'ml_dtypes' has no attribute", "JAX requires ml_dtypes version", dependency="ml_dtypes"),
    wording(
        "module 'scipy.linalg' has no attribute 'tril'", "cannot import name 'triu' from 'scipy", dependency="SciPy",
    ),
    wording("'str' object has no attribute 'decode'", before=r"(?:hdf5_format|saving)\.py.{0,300}", dependency="h5py"),
    wording("from 'typing_extensions'", before=r"cannot import name '\w+' ", dependency="typing_extensions"),
    wording("Cannot set attribute 'src' directly", dependency="Triton"),
    wording(
        "has been moved to the `pydantic-settings` package", "has been removed in V2",
        before=r"PydanticImportError: .{0,100}", dependency="pydantic", pin="pydantic<2",
    ),
    wording("argument of type 'bool' is not iterable", before=r"if \"const\" in schema: .{0,60}",
            dependency="pydantic"),
    wording("Loading a dataset cached in a LocalFileSystem is not supported", dependency="fsspec"),
    wording("no_sync context manager is incompatible with gradient", dependency="DeepSpeed", pin="deepspeed<0.16"),
    wording("Dataset scripts are no longer supported", dependency="datasets", pin="datasets<4"),
    wording("PEFT backend is required for", dependency="PEFT", pin="peft>=0.6"),
    wording("Adafactor is already registered in optimizer", dependency="mmengine"),
    wording("module 'gast' has no attribute", after=r"(?! 'Index')", dependency="gast"),
    wording("undefined symbol: iJIT_NotifyEvent", "undefined symbol: iJIT_IsProfilingActive", dependency="MKL"),
    wording(
        "No module named 'pkg_resources'", "cannot import name 'packaging' from 'pkg_resources'",
        "module 'distutils' has no attribute 'version'", dependency="setuptools",
    ),
    order=390, optional_details={"pin": r"pydantic<2|deepspeed<0\.16|datasets<4|peft>=0\.6"},
)  # fmt: skip
KERAS_OTHER_RELEASE = Message(
    "keras-other-release",
    wording("cannot import name", after=r" '\w+' from 'keras[\w.]*'", framework="tensorflow"),
    wording("has no attribute", before=r"module 'keras(?!\._tf_keras)[\w.]*' ", framework="tensorflow"),
    wording(
        "Another metric with the same name already exists", "Cannot register 2 metrics with the same name",
        framework="tensorflow",
    ),
    order=400, follows=IMPORT_CAUSES,
)  # fmt: skip

# The methods of a trainer or an optimizer that programs replace with their own.
_OVERRIDDEN = (".compute_loss", ".training_step", ".prediction_step", ".optimizer_step")
_OF_COMFYUI = ("comfy", "comfy_api", "comfy_extras", "folder_paths")
_PINS = {
    "Pillow": "pillow<10",
    "SciPy": "scipy<1.13",
    "h5py": "h5py<3",
    "mmengine": "mmengine>=0.10.6",
    "pydantic": "pydantic<2.11",
    "fsspec": "fsspec<2023.10",
    "gast": "gast==0.2.2",
    "MKL": "mkl==2024.0",
    "setuptools": "setuptools<70",
    "typing_extensions": "typing_extensions>=4.12",
}

DEPENDENCY_OF_OTHER_RELEASE = Fault(
    "dependency-of-other-release", "dependency-mismatch",
    "A Python package is too new or too old for the code that uses it",
    "One package uses a name that the installed release of another does not have. This is not a CUDA fault.",
    example="AttributeError: 'FreeTypeFont' object has no attribute 'getsize'",
    messages=[DEPENDENCY_API, KERAS_OTHER_RELEASE],
    suspect_in={REGISTERED_TWICE: 2},
)  # fmt: skip
NO_WORKING_TRITON = Message("no-working-triton", "Cannot find a working triton installation", order=721)
DEPENDENCY_ABSENT = Fault(
    "dependency-absent", "dependency-mismatch", "A package that the framework imports is not installed",
    "It was removed, or the framework was installed without its dependencies. Install it.",
    example="RuntimeError: Cannot find a working triton installation.",
    messages=[NO_WORKING_TRITON],
)  # fmt: skip


def as_required(case: Case) -> list[Cure]:
    """Return the cure for the unmet requirement that an examined machine shows; nothing for a log."""
    name = case.diagnosis.fact(UnmetRequirement).name
    specifiers = (other.specifier for other in case.stack.requirements if other.name == name)
    clauses = dict.fromkeys(clause for specifier in specifiers for clause in specifier.split(",") if clause)
    return [Cure("Install a release that it accepts", Dependency(name + ",".join(clauses)))] if name else []


def accepted_range(case: Case, dependency: str) -> Accepted:
    """Return the releases of a dependency that the installed framework declares, or all where that is not known."""
    versions = ((name, one.version(case.stack)) for name, one in frameworks.FRAMEWORKS.items())
    ranges = (accepted_by(name, version.value, dependency) for name, version in versions if version)
    return next(filter(None, ranges), Accepted())


LIST_CONFLICTS = Cure(
    "Install the releases that the project names, or those of its time. This lists the requirements that are not met",
    ListPackages(only_conflicts=True),
)


def _for_missing_name(case: Case, missing: Missing, lookup: Lookup | None) -> Iterator[Cure]:
    top = missing.path.partition(".")[0]
    if lookup and lookup.is_outdated:
        python = case.stack.inspection.python if case.stack.inspection else None
        yield Cure(f"Run the job again with {python}. If it fails, explain the new log")
    elif case.diagnosis.fault is DEPENDENCY_ABSENT:
        yield from _for_absent_module(case, missing.path)
    elif top in sys.stdlib_module_names or top in REMOVED_FROM_PYTHON:
        asker = case.diagnosis.subject
        if missing.kind == "module" and (backport := BACKPORTS.get(missing.path)):
            yield Cure(f"Install {backport}, which brings that module back", Dependency(backport))
        change = (
            f"Install a release of {asker} that was made for this Python" if asker else f"Do without {missing.path}"
        )
        yield Cure(f"{change}, or use the Python that it was written for")
    elif cure := _for_well_known_name(case, missing):
        yield cure
    elif missing.name and case.stack.other_gpu:  # `fix` is only for NVIDIA's machines
        yield from _rewritten_line(case, missing)
        yield from _newer_caller(case)
    elif missing.name and (lookup or not case.stack.inspection):
        takes = f"whose {missing.owner.partition('.__')[0]}() takes {missing.name}"
        wanted = takes if missing.kind == "argument" else f"that has {missing.path}"
        summary = (
            f"Move to the nearest release {wanted}. This searches the index for it, and asks before it installs that"
        )
        if missing.kind == "argument" and missing.owner.endswith(_OVERRIDDEN) and case.diagnosis.subject:
            yield Cure(
                f"If {missing.owner.partition('.')[0]} is the program's own class, add {missing.name}=None to the "
                "parameters of that method: the library now passes it"
            )
        yield from _rewritten_line(case, missing)
        yield Cure(summary, ReleaseWithName(lookup), note=WHAT_LOG_IS)
        yield Cure("Install the releases that the project names, or those of its time")
    else:
        yield from _rewritten_call(case, missing)
        yield from _newer_caller(case)


def _for_well_known_name(case: Case, missing: Missing) -> Cure | None:
    """Return the cure for a missing name that has one of its own, in place of a search for another release."""
    if _is_of_rasterizer(case, missing):
        return Cure(
            "Each project has its own rasterizer, under the same name and on no index. In the project's folder, "
            "compile the one that it comes with. That needs nvcc",
            Run("git submodule update --init --recursive"),
            Run(
                "python -m pip install --force-reinstall --no-deps --no-cache-dir --no-build-isolation "
                "./submodules/diff-gaussian-rasterization"
            ),
        )
    if missing.path == "whisper.load_model":
        summary = "The index's whisper is a database, and OpenAI's is openai-whisper. Rename any whisper.py of your own"
        return Cure(summary, Uninstall(("whisper",)), Install(("openai-whisper",)))
    if missing.kind == "argument" and re.fullmatch("load_in_[48]bit", missing.name):
        return Cure(f"transformers 5 takes that only as quantization_config=BitsAndBytesConfig({missing.name}=True)")
    if (top := missing.path.partition(".")[0]) in _OF_COMFYUI:
        return Cure(
            f"{top} is part of ComfyUI, and on no index. Update ComfyUI and the custom node in the traceback together: "
            "with Update All in its manager, or with `git pull` in the folder of each"
        )
    if missing.path == "apex.amp":
        return Cure(
            "Apex has dropped amp, and is on no index. Remove it, since most programs then use PyTorch's "
            "own mixed precision, or build it from a commit of the program's time",
            Uninstall(("apex",)),
        )
    return None


def _rewritten_call(case: Case, missing: Missing) -> Iterator[Cure]:
    """Yield the edit for a call in the program's own code that the installed release takes in another form."""
    said = case.diagnosis.evidence[0].text if missing.kind == "signature" and not case.diagnosis.subject else ""
    if required := re.search(r"missing \d+ required [\w-]+ arguments?: ('[\w', ]+')", said):
        yield Cure(f"Pass {required[1]} in the traceback's last call: the installed release requires that")
    elif "takes 0 positional" in said:
        yield Cure("Pass each argument of the traceback's last call by its name, as name=value")


def _rewritten_line(case: Case, missing: Missing) -> Iterator[Cure]:
    """Yield the edit for a name that a framework removed. That is smaller than going back to an older release."""
    # In an installed package, a later release is the better cure. Old ones of an add-on's users mostly have none.
    if case.diagnosis.subject and not addons.compiled(missing.path.partition(".")[0]):
        return
    known = (one for one in IN_PYTHON if one.framework in frameworks.FRAMEWORKS)
    if removal := next((one for one in known if re.fullmatch(one.pattern, missing.path)), None):
        title = frameworks.FRAMEWORKS[removal.framework].title
        yield Cure(f"That name went with {title} {removal.gone_in}. Where the traceback uses it, {removal.change}")


def _is_of_rasterizer(case: Case, missing: Missing) -> bool:
    """Whether Gaussian splatting's rasterizer refuses the call. Python before 3.10 does not name the class."""
    is_unnamed = missing.owner == "__new__" and "gaussian-splatting" in programs_in(case.stack)
    return is_unnamed or missing.owner.startswith("GaussianRasteriz")


def _newer_caller(case: Case) -> Iterator[Cure]:
    """Most often the package that failed was left behind when another one was upgraded."""
    name = modules.DISTRIBUTIONS.get(case.diagnosis.subject or "")
    if name and not addons.compiled(name) and not case.stack.inspection:
        held = tuple(one.name for one in frameworks.in_question(case.stack) if one.bundles_libraries)
        held += tuple(framework for framework, its_own in MOVES_ITS_LIBRARIES.items() if name in its_own)
        yield Cure(
            f"Upgrade {name}, which was written for other releases of the packages around it",
            Install((name,), upgrade=True, holding=held),
            note="If it is the newest already, go back on the package that was upgraded last",
        )
    yield LIST_CONFLICTS


def _for_absent_module(case: Case, module: str) -> Iterator[Cure]:
    """Yield a command only where the distribution's name is sure."""
    add_on = addons.ADD_ONS.get(addons.distribution_of(module))
    if module in frameworks.FRAMEWORKS:
        summary = (
            "Run the job with the Python that has it. Or make an environment with a build that this machine can run"
        )
        yield Cure(summary, run_setup(module))
        return
    if cure := plugin(addons.distribution_of(module)).first_install(case):
        yield cure
        return
    if add_on and (add_on.same_index or add_on.framework not in (one.name for one in frameworks.BUNDLING)):
        yield Cure("", MatchingAddOn(add_on.name))
    elif name := modules.DISTRIBUTIONS.get(module):
        yield Cure(f"Install {name}, unless {module} is meant to be a folder of your project", Dependency(name))
        return
    yield Cure(
        f"Install {module} as its own or your project's instructions say: a package of that name on an index may be an "
        "unrelated one. If it is part of your project, start from the project's folder, or put that on PYTHONPATH. An "
        "extension there that has a setup.py is installed from its folder, with pip's --no-build-isolation",
        fallback=True,
    )


@cures(DEPENDENCY_OF_OTHER_RELEASE, DEPENDENCY_ABSENT)
def _fitting_release(case: Case) -> Iterator[Cure]:
    name = case.diagnosis.subject or ""
    facts = case.diagnosis.fact(MissingName)
    if required := as_required(case):
        yield from required
    elif facts.missing:
        yield from _for_missing_name(case, facts.missing, facts.lookup)
    elif case.diagnosis.fault is DEPENDENCY_ABSENT:
        asked = case.diagnosis.fact(StatedRequirement)
        if cure := plugin(addons.distribution_of(asked.name)).first_install(case):
            yield cure
        elif name := asked.distribution or modules.DISTRIBUTIONS.get(asked.name, ""):
            yield Cure(f"Install {name}, which the message asks for", Dependency(name))
        yield Cure(
            "Install the package that the quoted line names. If it is installed, its own import fails: import it by "
            "itself to see why, and if it is compiled, build it again for the installed framework"
        )
    elif "getbbox" in case.details("needs"):
        yield Cure("Install a Pillow that has it", Dependency("pillow>=9.2"))
    elif name == "PyYAML":
        yield Cure("PyYAML before 6.0.1 cannot be built with Cython 3. Use a later one", Dependency("pyyaml>=6.0.1"))
        summary = "If another package insists on PyYAML 5, build that with the older Cython, then repeat your install"
        yield Cure(summary, Install(("cython<3", "setuptools", "wheel")), Install(("pyyaml==5.4.1",), isolated=False))
    elif name == "Triton":
        older = Dependency("triton-windows<3.3" if case.stack.on_windows else "triton<3.3")
        note = "PyTorch 2.7 and later needs a newer one. There, update the caller: xformers needs to be 0.0.30 or later"
        yield Cure("Go back to a Triton that lets a package rewrite a kernel's source", older, note=note)
    elif name == "ml_dtypes":
        accepted = accepted_range(case, "ml-dtypes")
        if case.message_has("'float8_e4m3b11'") and not accepted.lowest:
            yield Cure("Go back to the last ml_dtypes that has it", Dependency("ml-dtypes==0.2.0"))
        else:
            yield Cure("Upgrade ml_dtypes", Install((accepted.requirement("ml-dtypes"),), upgrade=True))
    elif pin := next(iter(case.details("pin")), _PINS.get(name)):
        yield Cure(f"Install a release of {name} that fits", Dependency(pin))
    else:
        yield from _newer_caller(case)
