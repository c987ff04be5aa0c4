"""Questions about a Stack that several rules and weights ask."""

from collections.abc import Callable, Iterable
from itertools import dropwhile

from cudamend import frameworks
from cudamend.catalog.messages import GPU_SEEN, JOB_FINISHED, NO_GPU_SEEN
from cudamend.findings.cure import Case
from cudamend.findings.messages.driver import STUB_NAMED
from cudamend.findings.messages.libraries import RUNTIME_NOT_LOADED
from cudamend.findings.messages.packages import NO_CUDA_JAXLIB
from cudamend.frameworks import Framework
from cudamend.model.message import Message
from cudamend.model.report import Confidence
from cudamend.model.stack import Build, Fact, Library, Origin, Stack, Symptom, Trait
from cudamend.model.version import Version

CONTAINED: tuple[Trait, ...] = ("container", "singularity", "kubernetes", "image-build")


def _first_spoken(symptoms: Iterable[Symptom], framework: str | None) -> Symptom | None:
    def speaks(symptom: Symptom) -> bool:
        return framework is None or symptom.raised_by == framework or symptom.raised_by not in frameworks.FRAMEWORKS

    return next(filter(speaks, symptoms), None)


def cuda_started(stack: Stack, framework: str | None = None) -> Symptom | None:
    """Return a message that only a program whose CUDA has started can print."""
    listed = _first_spoken(stack.all_seen(GPU_SEEN), framework)
    proves_nothing = listed and frameworks.FRAMEWORKS.get(listed.raised_by or "", Framework).lists_gpu_on_old_driver
    started = (symptom for symptom in stack.symptoms if symptom.message.proves == "cuda-started")
    return _first_spoken(started, framework) or (None if proves_nothing else listed)


def gpu_found(stack: Stack, framework: str | None = None) -> Symptom | None:
    """Return a message that only a program which has loaded its libraries and found a GPU can print."""
    return _first_spoken((symptom for symptom in stack.symptoms if symptom.message.proves), framework)


def driver_answers(stack: Stack) -> Origin | None:
    """Return proof that a driver is installed and running, on this machine or on its host."""
    if stack.driver.version and stack.driver.version.origin.basis == "observed":
        return stack.driver.version.origin
    return next((gpu.origin for gpu in stack.gpus if gpu.origin.basis == "observed"), None)


def needs_no_cuda(stack: Stack) -> bool:
    """Whether the job has the software for another maker's GPU, so that lacking CUDA is no fault."""
    return stack.other_gpu is not None and stack.other_gpu.progress in ("installed", "at-work")


def is_bystander(stack: Stack, name: str | None) -> bool:
    """Whether its CUDA is of no concern: a library imported it into another's job, or the GPU is not NVIDIA's."""
    if name in frameworks.FRAMEWORKS and needs_no_cuda(stack):
        return True
    framework = frameworks.FRAMEWORKS.get(name or "")
    if framework is None or not framework.imported_on_the_side:
        return False
    if stack.inspection:
        return all(fact.value != name for fact in stack.running)
    if any(copy.module.startswith(framework.name) for copy in stack.copies if "/cv2" not in copy.folder):
        return False
    own = framework.version(stack)
    other_at_work = frameworks.bundling(stack) or any(one.bundles_libraries for one in frameworks.in_question(stack))
    return bool(other_at_work) and not (own and own.origin.basis == "stated")


def is_moot(stack: Stack, symptom: Symptom) -> bool:
    """Whether the job outlived this complaint: its framework is not the one at work, or found its GPU after all."""
    if symptom.message.fatal or not symptom.message.suspects:
        return False
    if symptom.message in (NO_GPU_SEEN, NO_CUDA_JAXLIB) and needs_no_cuda(stack):
        return True
    # Some releases compared these two as text.
    if "wanted" in symptom.details and not Version(symptom.details["found"]).below(symptom.details["wanted"]):
        return True
    about_finding_gpus = symptom.message in (NO_GPU_SEEN, RUNTIME_NOT_LOADED, NO_CUDA_JAXLIB, STUB_NAMED)
    found = gpu_found(stack, symptom.raised_by) if about_finding_gpus else None
    was_asked = "asked" in symptom.details
    still_missed = symptom.message is NO_GPU_SEEN and found_earlier(stack, symptom) and not stack.seen(JOB_FINISHED)
    # Two tests that disagree ran in two places, and the text does not say which of them is the job's.
    still_missed = still_missed or (was_asked and _only_asked(stack))
    return bool(found and not still_missed) or (not was_asked and is_bystander(stack, symptom.raised_by))


def _only_asked(stack: Stack) -> bool:
    """Whether all proof of a GPU comes from a person's own tests, which say nothing of the program."""
    return all("asked" in one.details for one in stack.symptoms if one.message.proves)


def found_earlier(stack: Stack, complaint: Symptom) -> Symptom | None:
    """Return a test that found the GPU before this complaint, and may have run in another Python or library."""
    proofs = [one for one in stack.symptoms if one.message.proves]
    since = dropwhile(lambda one: one is not complaint, stack.symptoms)
    found_since = any(one.message.proves for one in since)
    apart = "own_test" in complaint.details or _only_asked(stack)  # no proof binds a program that tests for itself
    return proofs[0] if proofs and apart and not found_since else None


def trust(*origins: Origin) -> Confidence:
    """Return the confidence that this evidence allows. Only what programs printed is certain."""
    return "certain" if all(origin.basis == "observed" for origin in origins) else "likely"


def may_have_unmentioned_libraries(stack: Stack, build: Build) -> bool:
    """Whether conda, an image or pip may have brought libraries that nobody mentions."""
    return stack.trait("conda", "container") is not None or bool(build.cuda and build.cuda.value.major >= 12)


def also_seen(*messages: Message) -> Callable[[Stack, Symptom], Symptom | None]:
    """Return the condition that the log also shows one of these messages."""
    return lambda stack, _: stack.seen(*messages)


def under(*traits: Trait) -> Callable[[Stack, Symptom], Fact[Trait] | None]:
    """Return the condition that the machine has one of these traits."""
    return lambda stack, _: stack.trait(*traits)


def not_under(*traits: Trait) -> Callable[[Stack, Symptom], bool]:
    return lambda stack, _: not stack.trait(*traits)


def with_driver(below: str = "", at_least: str = "") -> Callable[[Stack, Symptom], Fact[Version] | None]:
    """Return the condition that the driver's version is known, and lies within these bounds."""

    def condition(stack: Stack, _: Symptom) -> Fact[Version] | None:
        driver = stack.driver.version
        outside = driver and ((below and not driver.value.below(below)) or (at_least and driver.value.below(at_least)))
        return None if outside else driver

    return condition


def blamed_load(case: Case) -> Library | None:
    """Return the predicted load that the diagnosis quotes first."""
    return next((load for load in case.stack.predicted() if load.origin in case.diagnosis.evidence[:1]), None)


def copies_of(stack: Stack, file: str, except_in: str | None = None) -> list[Library]:
    """Return the files of this name on the disk, the newest first."""
    found = [
        copy
        for copy in stack.libraries
        if copy.state == "on-disk" and copy.predicted and copy.file == file and copy.folder != except_in
    ]
    return sorted(found, key=lambda copy: copy.version.parts if copy.version else (), reverse=True)
