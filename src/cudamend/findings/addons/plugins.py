"""A class for each add-on that needs cures of its own. `plugin(name)` returns the one for an add-on."""

import re

from cudamend import frameworks
from cudamend.catalog import addons, pairings
from cudamend.findings.cure import Case, Cure
from cudamend.model.actions import Install, SetVariable, Uninstall, UnsetVariable
from cudamend.model.message import Message

_FILE_CHOSEN = Message("bnb-file-chosen", "environment variable detected; loading libbitsandbytes", circumstantial=True)


class Plugin:
    """An ordinary add-on. Where a method returns nothing, the general cure applies."""

    name = ""
    called = ""  # the words by which its "built without CUDA" message is recognised
    optional = False  # programs fall back to PyTorch's own attention
    cpu_library = ""  # the file that it loads where it finds no CUDA
    way_around = ""  # how to run without it, if it is absent

    def __init__(self, name: str) -> None:
        self.name, self.host = name, frameworks.host_of(name)

    def first_install(self, case: Case) -> Cure | None:
        """Return the cure for its absence, if a plain install would not fit it to the framework."""
        if self.name not in pairings.BUILT_ON_INSTALL or case.stack.on_windows:
            return None
        summary = f"Install {self.name} for the installed {self.host.title}. If it has to be compiled, that needs nvcc"
        return Cure(summary, Install(("setuptools", "wheel", "ninja", "psutil")), Install((self.name,), isolated=False))

    def install_kernels(self) -> Cure:
        """Return the cure for a program that asks for this package's kernels."""
        summary = "Install the package with the kernels, in the release that was made for the installed framework"
        return Cure(summary, *([Install((self.name,), isolated=False)] if self.name else []))

    def refit(self, case: Case) -> list[Cure]:
        """Return the cures for a copy that does not fit its framework."""
        return []

    def with_cuda(self) -> Cure | None:
        """Return the cure for a copy that was built without CUDA."""
        return None

    def distribution(self, case: Case) -> str:
        """Return the name under which it is installed."""
        return self.name

    def range_asked_for(self, case: Case) -> str:
        """Return the versions that the error asks for, as a specifier."""
        return ""

    def matching_release(self, extra: str = "") -> Cure:
        """Return the cure that lets the resolver find the release which declares the installed framework."""
        summary = f"Install the {self.name} that was made for the installed {self.host.title}, which stays as it is"
        return Cure(summary, Install((self.name + extra,), upgrade=True, holding=(self.host.name,)))


class Apex(Plugin):
    name = "apex"

    def with_cuda(self) -> Cure:
        summary = "With nvcc on PATH, set these, and install apex from its source with --no-build-isolation"
        return Cure(summary, SetVariable("APEX_CPP_EXT", "1"), SetVariable("APEX_CUDA_EXT", "1"))


class Bitsandbytes(Plugin):
    name = called = "bitsandbytes"
    cpu_library = "bitsandbytes_cpu"

    def upgrade(self, why: str) -> Cure:
        """Upgrade it alone. Its newest release asks for a recent PyTorch, and pip would replace an older one."""
        return Cure(f"Upgrade bitsandbytes, {why}", Install((self.name,), upgrade=True, holding=(self.host.name,)))

    def refit(self, case: Case) -> list[Cure]:
        own_choice = Cure("Let bitsandbytes choose its own file", UnsetVariable("BNB_CUDA_VERSION"))
        is_set = case.stack.seen(_FILE_CHOSEN) or any(
            "BNB_CUDA_VERSION" in one.origin.text for one in case.stack.symptoms
        )
        newer = self.upgrade("whose newer wheels cover more CUDA versions")
        return [own_choice, newer] if is_set or case.message_has("cublaslt1") else [newer]

    def with_cuda(self) -> Cure:
        return self.upgrade("whose newer wheels hold CUDA code for Linux and Windows")


class Dgl(Plugin):
    name = called = "dgl"

    def with_cuda(self) -> Cure:
        summary = "Remove this DGL, and install the wheel for your PyTorch and CUDA, as DGL's installation page says"
        return Cure(summary, Uninstall((self.name,)))


class FlashAttention(Plugin):
    name = "flash-attn"
    optional = True
    way_around = "Load the model with attn_implementation='sdpa', which is PyTorch's own and needs no install"


class LightGbm(Plugin):
    name, called = "lightgbm", "Tree Learner"

    def with_cuda(self) -> Cure:
        return Cure(
            "Build LightGBM for the GPU: give pip --no-binary lightgbm and --config-settings=cmake.define.USE_CUDA=ON "
            "for device='cuda' (Linux, with nvcc), or USE_GPU=ON for device='gpu'"
        )


class Mmcv(Plugin):
    name = "mmcv"

    def first_install(self, case: Case) -> None:
        """Offer no cure: mmcv 1 and 2 are incompatible, and nothing says which the program needs."""

    def distribution(self, case: Case) -> str:
        """Before 2.0, the distribution with the kernels was mmcv-full."""
        before_2 = self.range_asked_for(case).startswith(">=1.")
        return "mmcv-full" if before_2 or case.stack.package("mmcv-full") else self.name

    def range_asked_for(self, case: Case) -> str:
        said = " ".join(symptom.origin.text for symptom in case.diagnosis.explains)
        said = re.sub(r"\[(\d+), (\d+), (\d+)\]", r"\1.\2.\3", said)  # as the first releases print them
        asked = re.search(r"install mmcv(>=[\w.]+), ?(<=?\d[\w.]*\w)", said)
        return ",".join(asked.groups()) if asked else ""


class Paddle(Plugin):
    name, called = "paddlepaddle", "Paddle"

    def with_cuda(self) -> Cure:
        summary = "Remove the CPU build, and install paddlepaddle-gpu as Paddle's installation page says for your CUDA"
        return Cure(summary, Uninstall((self.name,)))


class SageAttention(Plugin):
    name = "sageattention"
    optional = True


class Spconv(Plugin):
    name, called = "spconv", "don't compiled with cuda"

    def with_cuda(self) -> Cure:
        summary = "Remove the CPU builds, and then force a new install of spconv for your CUDA, such as spconv-cu120"
        return Cure(summary, Uninstall((self.name, "cumm")))


class Triton(Plugin):
    name = "triton"

    def made_for_host(self, case: Case) -> str | None:
        """Return the minor that the installed framework requires."""
        version = self.host.version(case.stack)
        return addons.TRITON_FOR_TORCH.get(str(version.value.series)) if version else None

    def put_back(self, note: str = "") -> Cure:
        return Cure(f"Put back the Triton that this {self.host.title} asks for", Install((self.host.name,)), note=note)

    def refit(self, case: Case) -> list[Cure]:
        note = "" if case.stack.os else "On Windows, install triton-windows instead"
        return [] if case.stack.on_windows else [self.put_back(note)]


class Vllm(Plugin):
    name = "vllm"

    def with_cuda(self) -> Cure:
        return Cure("Install vLLM's wheel, which is for Linux only, and start it from outside a copy of its source")


class Xformers(Plugin):
    name, called = "xformers", "xFormers"
    optional = True
    way_around = "Turn the program's xformers option off: PyTorch's own attention does the same work"

    def first_install(self, case: Case) -> Cure | None:
        return None if case.stack.on_windows else self.matching_release()

    def install_kernels(self) -> Cure:
        summary = "Install the xformers that was made for the installed PyTorch, which stays as it is"
        return Cure(summary, Install((self.name,), holding=(self.host.name,)))

    def with_cuda(self) -> Cure:
        summary = "Remove this xFormers. Go on without it, or install it from the same index as the installed PyTorch"
        return Cure(summary, Uninstall((self.name,)))


class Xgboost(Plugin):
    name, called = "xgboost", "XGBoost"

    def with_cuda(self) -> Cure:
        summary = "Install the ordinary wheel, which has CUDA on Linux and Windows"
        return Cure(summary, Uninstall((self.name, "xgboost-cpu")), Install((self.name,)))


_PLUGINS = {kind.name: kind for kind in Plugin.__subclasses__()}


def plugin(name: str) -> Plugin:
    return _PLUGINS.get(name, Plugin)(name)


def plugin_in(case: Case) -> Plugin:
    """Return the add-on that the case's messages name, or else the subject of its diagnosis."""
    named = (name for name, kind in _PLUGINS.items() if kind.called and case.message_has(kind.called))
    return plugin(next(named, case.diagnosis.subject or ""))


def owner_of_cpu_library(file: str) -> str | None:
    return next((name for name, kind in _PLUGINS.items() if kind.cpu_library and kind.cpu_library in file), None)


def upgrade_bitsandbytes(why: str) -> Cure:
    return Bitsandbytes(Bitsandbytes.name).upgrade(why)
