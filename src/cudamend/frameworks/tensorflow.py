"""TensorFlow: it opens each library by its exact name, and lists no GPU if one is missing."""

from cudamend.frameworks.base import Framework
from cudamend.knowledge.releases import Release, Variant
from cudamend.model.stack import Fact, Stack
from cudamend.model.version import Version

LAST_FOR_WINDOWS = Version("2.10")
_FIRST_WITH_GPU_IN_PLAIN_NAME = Version("2.1")
_NEVER_CUDA = ("tensorflow-cpu", "tensorflow-intel", "tensorflow-cpu-aws", "tensorflow-macos")


class TensorFlow(Framework):
    name = "tensorflow"
    title = "TensorFlow"
    distributions = ("tensorflow", "tensorflow-gpu", "tf-nightly", "tf-nightly-gpu", *_NEVER_CUDA)
    components = ("cudart", "cublas", "cufft", "curand", "cusolver", "cusparse")
    reserves_memory = True
    probe = (
        "import tensorflow as tf; print(tf.__version__, tf.test.is_built_with_cuda(), "
        "tf.config.experimental.list_physical_devices('GPU'))"
    )

    def cpu_only(self, stack: Stack) -> Fact[bool] | None:
        # A CPU build never touches CUDA, so a log in which it does outranks any stated version.
        touched_cuda = any(library.wanted_by == self.name for library in stack.libraries) or any(
            symptom.raised_by == self.name
            for symptom in stack.all_seen("gpu-seen", "device-memory", "cudnn-version", "libraries-unnamed")
        )
        if touched_cuda:
            return None
        version = self.version(stack)
        if version and stack.os == "windows" and version.value.above(LAST_FOR_WINDOWS):
            return Fact(True, version.origin)
        if stack.package("tensorflow-gpu"):
            return None
        if (package := stack.package(*_NEVER_CUDA)) and package.origin.basis == "observed":
            return Fact(True, package.origin)
        if package and not stack.version_of("tensorflow"):
            return Fact(True, package.origin)
        # People write "tensorflow 1.14" for tensorflow-gpu, so only a listing counts. 1.15.0 alone was a CUDA build.
        old_plain = (
            version and version.value.below(_FIRST_WITH_GPU_IN_PLAIN_NAME) and not version.value.matches("1.15.0")
        )
        if (
            version
            and old_plain
            and version.origin.basis == "observed"
            and stack.seen("no-gpu-seen")
            and "tensorflow " in version.origin.text.replace("==", " ")
        ):
            return Fact(True, version.origin)
        return super().cpu_only(stack)

    def runs_on(self, stack: Stack, release: Release) -> bool:
        return stack.os != "macos" and not (stack.os == "windows" and release.version.above(LAST_FOR_WINDOWS))

    def distribution(self, release: Release, variant: Variant) -> tuple[str, str]:
        return "tensorflow-gpu" if release.version.below(_FIRST_WITH_GPU_IN_PLAIN_NAME) else "tensorflow", ""

    def requirement(self, stack: Stack, release: Release, variant: Variant) -> str:
        if self.brings_libraries(stack, release):
            return f"tensorflow[and-cuda]=={release.version}"
        return super().requirement(stack, release, variant)

    def brings_libraries(self, stack: Stack, release: Release) -> bool:
        # The extra of 2.14 pins a TensorRT that may not install.
        return not release.version.below("2.15") and not self.overlooks_wheels(release.version)

    def overlooks_wheels(self, version: Version) -> bool:
        return version.matches("2.16") or version.matches("2.21")
