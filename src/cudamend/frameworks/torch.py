"""PyTorch: each build brings its own CUDA and cuDNN, so only the driver and the GPU have to fit."""

import re

from cudamend.frameworks.base import Framework, inferred
from cudamend.frameworks.trial import Trial, fact, text_of
from cudamend.knowledge import companions
from cudamend.knowledge.releases import Release, Variant
from cudamend.loaders.cuda_code import architectures
from cudamend.model.stack import Build, Fact, Stack
from cudamend.model.version import Version


class PyTorch(Framework):
    name = "torch"
    title = "PyTorch"
    distributions = ("torch",)
    imports = ("typing-extensions",)
    add_ons = companions.COMPILED_AGAINST_TORCH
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

    def inspect(self, trial: Trial, version: Version | None) -> Build:
        version_file = trial.folder / "version.py"
        cuda = re.search(r"^cuda\b.*= ['\"](\d+\.\d+)", text_of(version_file), re.MULTILINE)
        _load_global_dependencies(trial, cuda[1].partition(".")[0] if cuda else "")
        trial.open(next(trial.folder.glob("_C.*so"), trial.folder / "_C.so"), "import")
        if cuda is None:
            said = re.search(r"^cuda\b.*= None", text_of(version_file), re.MULTILINE)
            return Build(self.name, cpu_only=fact(True, version_file, "cuda = None") if said else None)
        if (linear_algebra := trial.folder / "lib/libtorch_cuda_linalg.so").exists():
            trial.open(linear_algebra, "some-programs")
        trial.open_cudnn_parts("gpu")
        # The cuDNN that it requires can be newer than the one that it was built against, and only the latter binds.
        header = trial.folder / "include/caffe2/core/macros.h"
        cudnn = re.search(r'"CUDNN_VERSION", "(\d[\d.]*)"', text_of(header))
        kernels = (
            (binary, architectures(str(binary))) for binary in sorted(trial.folder.glob("lib/libtorch_cuda*.so"))
        )
        return Build(
            self.name,
            cuda=fact(Version(cuda[1]), version_file, f"built for CUDA {cuda[1]}"),
            cudnn=fact(Version(cudnn[1]), header, f"built against cuDNN {cudnn[1]}") if cudnn else None,
            architectures=next((fact(found, binary, " ".join(found)) for binary, found in kernels if found), None),
        )


def _load_global_dependencies(trial: Trial, cuda_major: str) -> None:
    """Each release lists, in its own source, the wheels' libraries that it preloads, and when."""
    library = trial.folder / "lib/libtorch_global_deps.so"
    if not library.exists():
        return
    source = text_of(trial.folder / "__init__.py")

    def preload(listing: str) -> None:
        for folder, pattern in dict.fromkeys(
            re.findall(r"""['"](\w+)['"][:,] ['"](lib[\w-]+\.so\.[*\[\]\d-]+)['"]""", listing)
        ):
            if path := trial.in_packages(
                f"nvidia/{folder}/lib/{pattern}", f"nvidia/cu{cuda_major}/lib/{pattern}", f"{folder}/lib/{pattern}"
            ):
                trial.preload(path)

    first_try = trial.process.open(str(library))
    if any(load.problem for load in first_try):
        preload(source)
        trial.open(library, "import")
        return
    trial.record(first_try, "import")
    after_success = source.partition('"libcudart.so" not in _maps')[2].partition("except Exception")[0]
    if cuda_major:
        preload(source if re.search(r"_preload_cuda_deps\((?:required=False)?\)", after_success) else after_success)
