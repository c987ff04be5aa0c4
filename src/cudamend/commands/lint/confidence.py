"""Diagnosing the Stack that a recipe would build, with less confidence than for a real machine."""

from typing import NamedTuple

from msgspec.structs import replace

from cudamend import frameworks
from cudamend.catalog import gpus
from cudamend.commands.lint import source_builds
from cudamend.engine.diagnose import diagnose
from cudamend.engine.ranking import in_order
from cudamend.findings.addons.mismatch import COMPANION_BUILT_FOR_OTHER_CUDA
from cudamend.findings.driver.containers import CONTAINER_WITHOUT_GPU
from cudamend.findings.driver.hidden_gpu import GPU_MASKED
from cudamend.findings.driver.too_old import IMAGE_NEEDS_NEWER_DRIVER
from cudamend.findings.fault import FATAL, PREDICTED, Diagnosis, Fault
from cudamend.findings.packages import recipes
from cudamend.findings.packages.cpu_builds import CPU_ONLY_PACKAGE
from cudamend.findings.packages.numpy_and_protobuf import TOO_NEW, TOO_OLD
from cudamend.findings.packages.twins import TWIN_DISTRIBUTIONS
from cudamend.model.report import Confidence, Severity
from cudamend.model.stack import Origin, Stack
from cudamend.sources.recipe.describe import build_of, describe, in_use, main_site, wants_gpu
from cudamend.sources.recipe.system import BuiltSystem, FlawKind, Installed, RecipeFlaw, Site

# NVIDIA's images carry a library that lets data-centre GPUs run a newer CUDA on these long-lived branches.
_FORWARD_BRANCHES = (418, 440, 450, 470, 525, 535, 550, 570, 580)
_LIBRARY_CAUSES = ("library-missing", "library-wrong-version", "library-not-on-path", "cudnn-mismatch")
_FLAWS: dict[FlawKind, tuple[Fault, Confidence, Severity]] = {
    "unknown-image": (recipes.RECIPE_IMAGE_UNKNOWN, "certain", "warning"),
    "unread": (recipes.RECIPE_STEP_UNREAD, "certain", "warning"),
    "unresolved": (recipes.RECIPE_UNRESOLVED, "certain", "warning"),
    "uninstallable": (recipes.RECIPE_DOES_NOT_INSTALL, "likely", "error"),
    "no-gpu": (CONTAINER_WITHOUT_GPU, "likely", "error"),
    "perhaps-no-gpu": (CONTAINER_WITHOUT_GPU, "possible", "warning"),
}


class Prediction(NamedTuple):
    system: BuiltSystem
    site: Site
    stack: Stack
    used: dict[str, Installed]  # by framework
    diagnoses: list[Diagnosis]

    def package(self, diagnosis: Diagnosis) -> Installed | None:
        """Return the installed package of the framework that the diagnosis is about."""
        framework = frameworks.providing(diagnosis.subject or "") or frameworks.named(self.stack, diagnosis.subject)
        return self.used.get(framework.name) if framework else None


def predict(system: BuiltSystem, hardware: Stack) -> Prediction:
    # A Colab notebook does not run on the GPU of the machine that lints it.
    named = any(fact.origin.basis == "stated" for fact in (*hardware.gpus, hardware.driver.version) if fact)
    elsewhere = system.hosted and not named
    system.asks_for_gpu |= named or (system.is_project and bool(hardware.gpus))
    system.gaps += source_builds.gaps(system)
    site, stack = main_site(system), describe(system, Stack() if elsewhere else hardware)
    prediction = Prediction(system, site, stack, in_use(system, site), [])
    found = [one for one in diagnose(prediction.stack) if one.severity != "info" and _matters(prediction, one)]
    found = [_with_provenance(prediction, _with_lower_confidence(prediction, one, found)) for one in found]
    found += source_builds.diagnoses(system, site, stack)
    return prediction._replace(diagnoses=in_order([*found, *map(_diagnosis_of, dict.fromkeys(system.warnings))]))


def _diagnosis_of(flaw: RecipeFlaw) -> Diagnosis:
    fault, confidence, severity = _FLAWS[flaw.kind]
    impact = FATAL if fault is recipes.RECIPE_DOES_NOT_INSTALL else PREDICTED
    return Diagnosis(fault, confidence, flaw.evidence, flaw.summary, severity, flaw.package, impact=impact)


def _dependency_at_fault(prediction: Prediction, diagnosis: Diagnosis) -> Installed | None:
    names = (name for faults in (TOO_NEW, TOO_OLD) for name, fault in faults.items() if fault is diagnosis.fault)
    return prediction.site.packages.get(next(names, ""))


def _matters(prediction: Prediction, diagnosis: Diagnosis) -> bool:
    package, cause = prediction.package(diagnosis), diagnosis.cause
    if "image" in prediction.system.unread and package and package.supplier == "image" and cause in _LIBRARY_CAUSES:
        return False  # the image was guessed, and the real one may have other libraries
    add_on = prediction.site.packages.get(diagnosis.subject or "")
    if diagnosis.fault is COMPANION_BUILT_FOR_OTHER_CUDA and add_on and add_on.supplier == "conda" and not add_on.label:
        return False  # it was taken for the index's build, but conda picks one that matches
    if diagnosis.fault is CPU_ONLY_PACKAGE:
        return wants_gpu(prediction.system)
    if diagnosis.fault is TWIN_DISTRIBUTIONS and not wants_gpu(prediction.system):
        return diagnosis.severity != "error" or not prediction.system.complete
    return True


def _with_lower_confidence(prediction: Prediction, diagnosis: Diagnosis, found: list[Diagnosis]) -> Diagnosis:
    """Lower "certain" to "likely", since only a build proves anything, and make a doubtful error a warning."""
    if diagnosis.severity == "error" and (doubt := _doubt(prediction, diagnosis, found)):
        return replace(diagnosis, severity="warning", confidence="possible", summary=f"{diagnosis.summary}. {doubt}")
    return replace(diagnosis, confidence="likely") if diagnosis.confidence == "certain" else diagnosis


def _doubt(prediction: Prediction, diagnosis: Diagnosis, found: list[Diagnosis]) -> str | None:
    """Return a sentence on why the predicted error may not happen or may not matter, if there is a reason."""
    system, stack, cause = prediction.system, prediction.stack, diagnosis.cause
    package, python = prediction.package(diagnosis), prediction.site.python
    if cause == "driver-too-old" and _may_run_forward(prediction):
        return "A data-centre GPU may run it through the image's forward-compatibility library"
    if "image" in system.unread and cause != "gpu-hidden":
        return "The tag may stand for another release"
    if "everything" in system.unread and diagnosis.fault is not IMAGE_NEEDS_NEWER_DRIVER:
        return "A step that was not read may change that"
    if "packages" in system.unread and package and package.through and not package.replaced:
        return "A package that was not read may have brought another build first"
    if cause == "dependency-mismatch" and python and python.origin.basis == "inferred":
        dependency = _dependency_at_fault(prediction, diagnosis)
        if dependency and (dependency.through or not (dependency.cause and dependency.cause.requirement.specifier)):
            return f"That is with Python {python.value}, which is assumed"
    if package and package.supplier == "conda" and cause in ("gpu-unsupported", "driver-too-old"):
        framework = frameworks.providing(package.name)
        if framework and build_of(system, prediction.site, framework, package).cuda is None:
            return "conda may pick its build for another CUDA"
    if package is None or (package.replaced or package.supplier != "pip" or _named_for_gpu(package)):
        return None
    if cause == "cpu-only-build" and (package.label or package.name.endswith("-cpu")):
        return "It is asked for by name, so this may be meant"
    faulty = {one.subject for one in found if one.severity == "error"}
    working = [other for other, build in frameworks.builds(stack) if other.name not in faulty and not build.cpu_only]
    if cause in (*_LIBRARY_CAUSES, "cpu-only-build") and working:
        return f"That is harmless if only {working[0].title} needs the GPU"
    return None


def _named_for_gpu(package: Installed) -> bool:
    extras = package.cause.requirement.extras if package.cause and not package.through else ()
    return "gpu" in package.name or "cuda" in package.name or any("cuda" in extra for extra in extras)


def _may_run_forward(prediction: Prediction) -> bool:
    stack, driver = prediction.stack, prediction.stack.driver.version
    data_centre = bool(stack.gpus) and not any(gpus.is_consumer(gpu.name or "gtx") for gpu in stack.gpus)
    return bool(prediction.system.needs_cuda and driver and driver.value.major in _FORWARD_BRANCHES and data_centre)


def _with_provenance(prediction: Prediction, diagnosis: Diagnosis) -> Diagnosis:
    """Add which requirement brought in the package at fault, and put the recipe's own lines first."""
    summary = diagnosis.summary
    culprit = _dependency_at_fault(prediction, diagnosis) or prediction.package(diagnosis)
    if culprit and diagnosis.fault not in (IMAGE_NEEDS_NEWER_DRIVER, GPU_MASKED):
        summary += f". {provenance}" if (provenance := _provenance(culprit)) else ""
    evidence: list[Origin] = sorted(diagnosis.evidence, key=lambda origin: origin.line is None)
    if culprit and culprit.cause and culprit.origin in evidence:
        evidence.insert(0, evidence.pop(evidence.index(culprit.origin)))
    return replace(diagnosis, summary=summary, evidence=tuple(evidence), consequences=())


def _provenance(package: Installed) -> str:
    old, chain = package.replaced, package.through
    via = f"{chain[0]}" + (f", through {' and '.join(chain[1:])}," if chain[1:] else "") if chain else ""
    if old and old.version != package.version:
        before = f"{old.name} {old.version}" if old.version else old.name
        return f"{via or 'The recipe'} replaces the preinstalled {before} with {package.version}"
    return f"{via} brings {package.name} {package.version}" if via else ""
