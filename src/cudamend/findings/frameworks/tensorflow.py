"""TensorFlow's own faults and cures."""

from collections.abc import Iterator

from cudamend import frameworks
from cudamend.findings.compilers.architecture import GPU_NEWER_THAN_BUILD, GPU_OLDER_THAN_BUILD, NO_CODE_FOR_GPU
from cudamend.findings.conditions import trust
from cudamend.findings.cure import Case, Cure, adapts, cures
from cudamend.findings.facts import MissingName
from cudamend.findings.fault import Diagnosis, Fault, rule
from cudamend.findings.messages.kernels import CONVOLUTION_FAILED, CUDNN_UNAVAILABLE
from cudamend.findings.packages.cpu_builds import builds_without_cuda, use_wsl
from cudamend.findings.packages.dependencies import (
    DEPENDENCY_ABSENT,
    DEPENDENCY_OF_OTHER_RELEASE,
    KERAS_OTHER_RELEASE,
    LIST_CONFLICTS,
)
from cudamend.model.actions import Install, SetVariable
from cudamend.model.goals import Default, Dependency, ExactRelease, OtherBuild
from cudamend.model.message import Message, wording
from cudamend.model.stack import Stack
from cudamend.model.version import Version

KERAS_3 = Message(
    "keras-3",
    wording(
        "is not supported in Keras 3", "is not supported with Keras 3", "Keras 3 only supports V3",
        "version of Keras is Keras 3, but this is not yet supported", "No module named 'tf_keras'",
        "A KerasTensor cannot be used as input to a TensorFlow function", "No module named 'keras.src.engine'",
        "No module named 'keras.engine", "Keras cannot be imported", "cannot import name 'estimator' from 'tensorflow",
        "module 'tensorflow' has no attribute 'estimator'", "is not available with Keras 3",
        "Only input tensors may be passed as positional arguments", "Only instances of `keras.Layer` can be added",
        "has never been called and thus has no defined", "Unrecognized keyword arguments passed to",
        "'Sequential' object has no attribute 'output_names'",
        framework="tensorflow",
    ),
    wording("keras._tf_keras.keras", after=r"[\w.]*' has no attribute", framework="tensorflow"),
    order=380,
)  # fmt: skip

TENSORFLOW = frameworks.FRAMEWORKS["tensorflow"]
TENSORFLOW_ON_NATIVE_WINDOWS = Fault(
    "tensorflow-on-native-windows", "cpu-only-build", "TensorFlow 2.11 and later cannot use a GPU on native Windows",
    "From 2.11 the Windows build has no CUDA code. It installs and runs without complaint, on the CPU. The Linux "
    "build under WSL2 does use the GPU.",
    example="TensorFlow 2.15.0, Windows 11, Python 3.10, RTX 3060",
    will_not_help="Installing CUDA or cuDNN for the TensorFlow that you have now",
)  # fmt: skip
CODE_NEEDS_KERAS_2 = Fault(
    "code-needs-keras-2", "dependency-mismatch",
    "The program was written for Keras 2, but TensorFlow now brings Keras 3",
    "From TensorFlow 2.16, tf.keras is Keras 3 and the estimator is gone. Keras 2 lives on as the tf-keras package.",
    example="AttributeError: module 'keras._tf_keras.keras.layers' has no attribute 'experimental'",
    messages=[KERAS_3],
)  # fmt: skip


@rule()
def native_windows(stack: Stack) -> Iterator[Diagnosis]:
    system = stack.platform.os if stack.on_windows else None
    for framework, version, origin in builds_without_cuda(stack) if system else ():
        if framework is TENSORFLOW and system and version and framework.dropped_windows(version.value):
            evidence = (origin, system.origin)
            summary = f"TensorFlow {version.value} cannot use a GPU on native Windows; 2.10 was the last that could"
            yield Diagnosis(TENSORFLOW_ON_NATIVE_WINDOWS, trust(*evidence), evidence, summary, subject=framework.name)


@cures(TENSORFLOW_ON_NATIVE_WINDOWS)
def _older_or_wsl(case: Case) -> Iterator[Cure]:
    options = [Cure("", OtherBuild()), use_wsl("tensorflow[and-cuda]")]
    # CUDA 11 has no code for these GPUs.
    too_new = any(gpu.capability and not gpu.capability.below("9.0") for gpu in case.stack.gpus)
    yield from reversed(options) if too_new else options


@cures(CODE_NEEDS_KERAS_2)
def _keras_2(case: Case) -> Iterator[Cure]:
    version = found.value if (found := TENSORFLOW.version(case.stack)) else None
    # tf-keras has to be of TensorFlow's own minor release.
    keras_2: Dependency | Install = Install(("tf-keras",), minor_of=TENSORFLOW.name)
    if version and not version.below("2.16"):
        keras_2 = Dependency(f"tf-keras=={version.series}.*", alone=True)
    selected = Default(TENSORFLOW.name, "TF_USE_LEGACY_KERAS", "1")
    if case.message_has("named 'keras."):  # the variable changes tf.keras, and `import keras` stays Keras 3
        if not (case.stack.ending and case.stack.ending.raised_in):
            summary = "Install Keras 2, and in that import write tf_keras.src.engine for the module"
            yield Cure(summary, keras_2, selected, note="In the program's other imports, write tf_keras for keras")
        if case.message_has("'keras.engine"):
            summary = "Go back to TensorFlow 2.12, the last whose Keras has that module. It needs Python 3.8 to 3.11"
            yield Cure(summary, ExactRelease(Version("2.12.1")))
            return
    elif not case.message_has("estimator"):
        yield Cure("Install Keras 2, and select it before TensorFlow is imported", keras_2, selected)
    summary = "Go back to TensorFlow 2.15, the last with Keras 2 and the estimator. It needs Python 3.9 to 3.11"
    yield Cure(summary, ExactRelease(Version("2.15.1")))


@adapts(DEPENDENCY_ABSENT)
def _other_backend(case: Case, general: list[Cure]) -> list[Cure]:
    missing = case.diagnosis.fact(MissingName).missing
    if not (case.diagnosis.subject == "keras" and missing and missing.path == TENSORFLOW.name):
        return general
    shown = next((name for name in ("jax", "torch") if case.stack.package(name)), None)
    summary = "Keras 3 runs on TensorFlow by default. If you have JAX or PyTorch, name it here: jax or torch"
    backend = Cure(summary, SetVariable("KERAS_BACKEND", shown or "jax"))
    return [backend, *general] if shown else [*general, backend]


@adapts(GPU_NEWER_THAN_BUILD, GPU_OLDER_THAN_BUILD, NO_CODE_FOR_GPU, framework=TENSORFLOW)
def _image_for_blackwell(case: Case, general: list[Cure]) -> list[Cure]:
    if case.stack.capability is None or case.stack.capability.below("10.0"):
        return general
    image = Cure(
        "No TensorFlow release has ready code for this GPU. Use the TensorFlow image from NVIDIA's NGC "
        "catalogue, 25.01 or later",
        fallback=True,
    )
    others = [cure for cure in general if not cure.goals and not cure.fallback]
    return [*(cure for cure in general if cure.goals), image, *others]


@adapts(DEPENDENCY_OF_OTHER_RELEASE)
def _own_ecosystem(case: Case, general: list[Cure]) -> list[Cure]:
    version = case.stack.version_of("tensorflow", "tensorflow-gpu")
    if general != [LIST_CONFLICTS]:
        return general
    if case.diagnosis.subject == "tensorflow-io":
        return [Cure("tensorflow-io has no wheel for this Python or system. Leave it out, or use Python 3.12 or older")]
    if case.diagnosis.subject == "tf-slim":
        summary = (
            "In tf_slim/data/tfexample_decoder.py, replace control_flow_ops.case and control_flow_ops.cond "
            "with tf.compat.v1.case and tf.compat.v1.cond"
        )
        return [Cure(summary)]
    if not version and case.message_has("metric"):  # Keras 2.7 came out before its TensorFlow did
        return [Cure("If TensorFlow is 2.6, install its own Keras", Dependency("keras==2.6.*")), *general]
    if version and version.within("2.6", "2.15") and case.stack.seen(KERAS_OTHER_RELEASE):
        return [Cure("Install the Keras of this TensorFlow", Dependency(f"keras=={version.series}.*"))]
    is_keras_3 = case.message_has("keras/api/") or (version and not version.below("2.16"))
    if is_keras_3 and case.message_has("cannot import name") and case.stack.seen(KERAS_OTHER_RELEASE):
        summary = (
            "That name went with Keras 3. Import it from tensorflow.keras, which keeps many of the old ones. If "
            "that lacks it too, install tf-keras and write tf_keras for keras"
        )
        return [Cure(summary), *general]
    return general


def memory_growth_dead_ends(case: Case) -> Iterator[str]:
    """Yield why memory growth, the usual advice for a failed convolution, is no use here."""
    stack, diagnosis = case
    growth = stack.setting("TF_FORCE_GPU_ALLOW_GROWTH")
    if growth and diagnosis.cause in ("cudnn-mismatch", "gpu-memory-reserved"):
        where = f"line {growth.origin.line}" if growth.origin.line else "in the environment"
        yield f"Memory growth: it is already on ({where})"
    elif (
        diagnosis.cause == "cudnn-mismatch"
        and not diagnosis.alternatives
        and stack.seen(CONVOLUTION_FAILED, CUDNN_UNAVAILABLE)
    ):
        yield "A smaller batch or TensorFlow's memory growth setting, the usual advice for this convolution error"


@adapts(GPU_NEWER_THAN_BUILD, NO_CODE_FOR_GPU, framework=TENSORFLOW)
def _stay_on_tensorflow_1(case: Case, general: list[Cure]) -> list[Cure]:
    """Source: the release notes of NVIDIA's TensorFlow images, of which 23.03 is the last with TensorFlow 1."""
    version, capability = TENSORFLOW.version(case.stack), case.stack.capability
    if not (version and version.value.major == 1 and capability and capability.within("8.0", "9.0")):
        return general
    summary = (
        "Stay on TensorFlow 1, since its code breaks on 2: NVIDIA builds 1.15 for this GPU. Run the job in the image "
        "tensorflow:23.03-tf1-py3 of its NGC catalogue, or install its nvidia-tensorflow for Linux and Python 3.8"
    )
    return [Cure(summary, note="On Windows, do that under WSL2" if case.stack.on_windows else ""), *general]
