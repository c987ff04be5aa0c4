"""Is the cuDNN that loads one that the framework accepts?"""

from collections.abc import Iterator

from cudamend import frameworks
from cudamend.knowledge.symptoms import KINDS
from cudamend.model.diagnosis import FATAL, PREDICTED, Diagnosis
from cudamend.model.stack import Build, Stack
from cudamend.model.version import Version
from cudamend.rules.circumstances import may_have_unmentioned_libraries, trust


def accepts(built: Version, loaded: Version) -> bool:
    """The rule of XLA and PyTorch: the same major, and at least the same minor."""
    return loaded.major == built.major and not loaded.below(built.series)


def cudnn_version(stack: Stack) -> Iterator[Diagnosis]:
    message = stack.seen("cudnn-version")
    builds: list[tuple[str, Build]] = [(framework.title, build) for framework, build in frameworks.builds(stack)]
    for title, build in builds or [("framework", build) for build in stack.builds]:
        if build.cudnn is None or (message and build.cudnn.origin != message.origin):
            continue
        built = build.cudnn
        installed = [cudnn for cudnn in stack.cudnns if cudnn.value.major == built.value.major]
        fitting = [cudnn for cudnn in installed if accepts(built.value, cudnn.value)]
        # Without a message, only TensorFlow is known to take the system's cuDNN.
        predictable = build.framework == "tensorflow" and not frameworks.FRAMEWORKS["tensorflow"].has_own_libraries(
            stack
        )
        troubled = any(KINDS[symptom.kind].suspects for symptom in stack.symptoms)
        predictable = predictable and (troubled or not may_have_unmentioned_libraries(stack, build))
        loaded = stack.loaded_cudnn or (installed[0] if installed and not fitting and predictable else None)
        if loaded is None or (accepts(built.value, loaded.value) and not (message and len(built.value.parts) > 2)):
            continue
        if not message and stack.loaded_cudnn and built.origin.basis != "observed" and not stack.seen("cudnn-rejected"):
            continue  # the framework accepted it, so the table does not describe this build
        if loaded.value.major != built.value.major or accepts(built.value, loaded.value):
            code, relation = "cudnn-incompatible", "is not"
        else:
            code, relation = "cudnn-older-than-build", "is older than"
        diagnosis = Diagnosis(
            code,
            trust(loaded.origin, built.origin),
            (loaded.origin, built.origin),
            f"cuDNN {loaded.value} {relation} the {built.value} that this {title} was built against",
            subject=build.framework or None,
            needs=built.value,
            explains=tuple(stack.all_seen("cudnn-version", "cudnn-rejected", "cudnn-on-search-path")),
            impact=FATAL if message else PREDICTED,
        )
        right_copy = next(
            (
                cudnn.origin
                for cudnn in fitting
                if cudnn.origin.basis == "observed" and not cudnn.value.matches(loaded.value)
            ),
            None,
        )
        proof = right_copy or ((hint := stack.seen("cudnn-on-search-path")) and hint.origin)
        if proof:
            summary = (
                f"A fitting cuDNN is installed, but {loaded.value} loads before it; this {title} needs {built.value}"
            )
            yield Diagnosis(
                "other-copy-loads-first",
                "likely",
                (loaded.origin, proof),
                summary,
                subject=diagnosis.subject,
                needs=built.value,
                explains=diagnosis.explains,
                impact=diagnosis.impact,
            )
        else:
            yield diagnosis
