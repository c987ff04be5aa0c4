"""PyTorch: each build brings its own CUDA and cuDNN, so only the driver and the GPU have to fit."""

from cudamend.frameworks.base import Framework, inferred
from cudamend.knowledge.releases import Release, Variant
from cudamend.model.stack import Fact, Stack
from cudamend.model.version import Version


class PyTorch(Framework):
    name = "torch"
    title = "PyTorch"
    distributions = ("torch",)
    bundles_libraries = True
    probe = (
        "import torch; print(torch.__version__, torch.version.cuda, torch.cuda.is_available(), "
        "torch.cuda.get_arch_list())"
    )

    def cpu_only(self, stack: Stack) -> Fact[bool] | None:
        if marker := stack.package("cpuonly"):
            return Fact(True, marker.origin)
        return super().cpu_only(stack)

    def cuda(self, stack: Stack) -> Fact[Version] | None:
        if known := super().cuda(stack):
            return known
        package, release = self.package(stack), self.release(stack)
        # Only the default index serves a build without a label; conda's builds have none either.
        if (
            package
            and release
            and not package.variant
            and package.origin.basis == "observed"
            and stack.os == "linux"
            and not stack.trait("conda", "container", "jetson")
        ):
            return Fact(release.variants[0].cuda, inferred(package.origin))
        return None

    def same_cuda(self, variant: Version, seen: Version) -> bool:
        return variant.matches(seen)

    def distribution(self, release: Release, variant: Variant) -> tuple[str, str]:
        return "torch", "cu" + str(variant.cuda).replace(".", "")
