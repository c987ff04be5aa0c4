"""An add-on was built for another release of its framework, or for another CUDA."""

import re
from collections.abc import Iterator

from cudamend import frameworks
from cudamend.catalog import addons, pairings
from cudamend.findings.addons.matching import without_table
from cudamend.findings.conditions import trust
from cudamend.findings.cure import Case, Cure, cures, on_that_machine
from cudamend.findings.facts import UnmetRequirement
from cudamend.findings.fault import Diagnosis, Fault, rule
from cudamend.findings.messages.compilers import INVALID_DEVICE_FUNCTION
from cudamend.findings.messages.libraries import DLL_LOAD_FAILED
from cudamend.findings.messages.packages import BITSANDBYTES_SETUP, PROCEDURE_NOT_FOUND
from cudamend.findings.weights import Strength, Weight
from cudamend.frameworks.base import cuda_of_label
from cudamend.model.actions import Uninstall
from cudamend.model.causes import DRIVER_CAUSES, IMPORT_CAUSES, LIBRARY_CAUSES
from cudamend.model.goals import MatchingAddOn
from cudamend.model.message import Message, unless, wording
from cudamend.model.report import Cause
from cudamend.model.stack import Stack, Symptom

_TORCH_IN_MSVC = r"@(?:c10|at|torch)@@"  # its namespaces, as that compiler writes them in a symbol
_NOT_A_NAME = re.compile(r"[^a-z0-9-]|^-")
_LOAD_CAUSES: tuple[Cause, ...] = (*IMPORT_CAUSES, *LIBRARY_CAUSES, *DRIVER_CAUSES, "cpu-only-build")


def _procedure_lacking_outside_frameworks(stack: Stack, symptom: Symptom) -> bool:
    """Whether a package other than a framework missed a function in a DLL, which is then mostly the framework's."""
    asker = stack.ending and stack.ending.raised_in
    outside = bool(asker) and asker not in frameworks.FRAMEWORKS
    return symptom.message is PROCEDURE_NOT_FOUND and (outside or bool(re.search(_TORCH_IN_MSVC, symptom.origin.text)))


TORCHCODEC_NOT_LOADED = Message(
    "torchcodec-not-loaded",
    wording(
        "Could not load libtorchcodec", "end of libtorchcodec loading traceback", framework="torch",
        companion="torchcodec",
    ),
    order=423, follows=(*IMPORT_CAUSES, *LIBRARY_CAUSES),
)  # fmt: skip

COMPANION_BUILT_FOR_OTHER_RELEASE = Fault(
    "companion-built-for-other-release", "companion-mismatch",
    "A compiled add-on was built for another release of the framework",
    "Add-ons such as torchvision, xformers and tensorflow-text link to the framework's C++ code, which changes with "
    "each release. Installing one package often moves the framework and leaves the others behind.",
    of_add_on="The installed {add_on} was built for another release of {framework}",
    example="RuntimeError: operator torchvision::nms does not exist\ntorch 2.4.0+cu121, torchvision 0.20.1+cu121",
    messages=[
        Message(
            "companion-rejected",
            wording(
                "operator torchvision::nms does not exist", "Could not find the operator torchvision::",
                "Couldn't load custom C++ ops", "No such operator torchvision::",
                "register a meta kernel directly to the operator 'torchvision::",
                "PyTorch and torchvision were compiled with different CUDA",
                "partially initialized module 'torchvision' has no attribute 'extension'",
                "'torchvision' object has no attribute 'nms'", framework="torch", companion="torchvision",
            ),
            wording(
                "PyTorch and TorchAudio were compiled with different CUDA", framework="torch", companion="torchaudio",
            ),
            wording(
                "were compiled with different CUDA versions", before=r"PyTorch and (?P<companion>torch_\w+) ",
                framework="torch",
            ),
            wording(
                "xFormers can't load C++/CUDA extensions", "xFormers was built for", framework="torch",
                after=unless(r"you have [\w.]+\+cpu"), companion="xformers",
            ),
            wording("Transformer Engine package version mismatch", companion="transformer-engine"),
            wording(
                "version mismatch! DeepSpeed ops were compiled", framework="torch", companion="deepspeed",
            ),
            wording(
                "cannot import name 'triton_key'", "cannot import name 'AttrsDescriptor'", framework="torch",
                companion="triton",
            ),
            wording(
                "is not compatible with the installed jaxlib version", "Mismatched PJRT plugin PJRT API version",
                "Unexpected PJRT_", framework="jax", companion="the CUDA plugin",
            ),
            wording(
                "but this version of jax requires version", "is newer than and incompatible with jax version",
                framework="jax", companion="jaxlib",
            ),
            order=410, follows=("companion-mismatch",), sure=True,
        ),
        TORCHCODEC_NOT_LOADED,
        # Windows does not name the symbol. The framework, which is imported first, has loaded its own libraries.
        Message(
            "kernel-dll-not-loaded",
            wording("DLL load failed while importing flash_attn", framework="torch", companion="flash-attn"),
            wording(
                "DLL load failed while importing", after=r" _(?:fused|qattn_sm\d+)\b", framework="torch",
                companion="sageattention",
            ),
            wording("DLL load failed while importing", after=r" _ext\b", framework="torch", companion="mmcv"),
            wording(
                "DLL load failed while importing", after=r" (?P<companion>[a-z]\w+?)_(?:ext|cuda)\b", framework="torch",
            ),
            order=563, follows=_LOAD_CAUSES,
        ),
        Message(
            "kernels-not-loaded",
            wording(  # the paste ends before the symbol
                "undefined symbol", before=r"flash_attn_2_cuda\.[\w.-]{0,60}so: ", after=r"(?!:? ?\w{3})",
                framework="torch", companion="flash-attn",
            ),
            wording("Cannot load Graphbolt C++ library", "Cannot find DGL C++ graphbolt library",
                    "Cannot find DGL C++ sparse library", framework="torch", companion="dgl"),
            wording("Could not load any common_ops library", framework="torch", companion="sgl-kernel"),
            wording(
                "_OpNamespace", after=r"' '_(?:moe_|vllm_fa\d_)?C\w*' object has no attribute", framework="torch",
                companion="vllm",
            ),
            wording(
                "OSError: Could not load this library", after=r": \S{0,300}-packages[\\/](?P<companion>(?!torch\W)\w+)",
                framework="torch",
            ),
            order=1273, follows=(*_LOAD_CAUSES, "gpu-unsupported"),
        ),
        Message(
            "companion-warning",
            wording(
                "Failed to load image Python extension", "Couldn't load the image extension", framework="torch",
                companion="torchvision",
            ),
            wording(
                "is not supported. Some things might work, some things might not", "trying to load a custom op",
                framework="tensorflow", companion="tensorflow-addons",
            ),
            wording("unable to load libtensorflow_io", framework="tensorflow", companion="tensorflow-io"),
            order=420, follows=IMPORT_CAUSES, sure=True, fatal=False, severity="warning",
        ),
    ],
    suspect_in={PROCEDURE_NOT_FOUND: 2.9, DLL_LOAD_FAILED: 1},
    weights=[Weight(_procedure_lacking_outside_frameworks, Strength.FOR, "aa-064")],
)  # fmt: skip
COMPANION_BUILT_FOR_OTHER_CUDA = Fault(
    "companion-built-for-other-cuda", "companion-mismatch",
    "A compiled add-on was built for another CUDA than the framework",
    "The framework and its add-ons have to be builds for the same CUDA. They differ when they were installed from "
    "different indexes.",
    example="NotImplementedError: Could not run 'torchvision::nms' with arguments from the 'CUDA' backend.",
    suspect_in={BITSANDBYTES_SETUP: 3, INVALID_DEVICE_FUNCTION: 2},
)  # fmt: skip

MMCV_REFUSED = Fault(
    "mmcv-release-refused", "dependency-mismatch", "An OpenMMLab package refuses the installed release of mmcv",
    "mmdet, mmseg and their kin each accept a narrow range of mmcv, which they name. mmcv is compiled for one PyTorch.",
    example="AssertionError: MMCV==2.2.0 is used but incompatible. Please install mmcv>=2.0.0rc4, <2.2.0.",
    messages=[Message(
        "mmcv-refused", wording("is used but incompatible. Please install mmcv", framework="torch"),
        order=411, sure=True,
    )],
)  # fmt: skip


@rule()
def add_on_versions(stack: Stack) -> Iterator[Diagnosis]:
    """Compare each add-on's version and CUDA with those that the release table gives for its framework."""
    if stack.inspection:  # the packages' own requirements outrank the table
        return
    for framework in frameworks.in_question(stack):
        package, release = framework.package(stack), framework.release(stack)
        if package is None or release is None:
            continue
        for name, wanted in release.add_ons.items():
            known, add_on = addons.compiled(name), stack.package(name)
            if known is None or add_on is None or add_on.version is None:
                continue
            origins = (add_on.origin, package.origin)
            cudas = {cuda.major for label in (add_on.variant, package.variant) if (cuda := cuda_of_label(label))}
            if not add_on.version.matches(wanted) and not (
                wanted == known.fits_later_from and add_on.version.above(wanted)
            ):
                fault, summary = (
                    COMPANION_BUILT_FOR_OTHER_RELEASE,
                    f"{framework.title} {package.version} needs {name} {wanted}, not {add_on.version}",
                )
            elif len(cudas) > 1 or (cudas and add_on.variant == "cpu"):
                fault, summary = (
                    COMPANION_BUILT_FOR_OTHER_CUDA,
                    f"{name} is the {add_on.variant} build, but {framework.title} is {package.variant}",
                )
            else:
                continue
            # It only hurts a program that imports it.
            used = any(known.module in symptom.origin.text for symptom in stack.symptoms)
            yield Diagnosis(fault, trust(*origins), origins, summary, "error" if used else "warning", subject=name)


@cures(COMPANION_BUILT_FOR_OTHER_RELEASE, COMPANION_BUILT_FOR_OTHER_CUDA)
def _matching_release(case: Case) -> Iterator[Cure]:
    name, unmet = case.diagnosis.subject or "", case.diagnosis.fact(UnmetRequirement)
    host = frameworks.host_of(name)
    if name in addons.ADD_ONS and addons.ADD_ONS[name].same_index and not host.package(case.stack):
        yield from on_that_machine(case, f"the release of {host.title}", "fix")  # a reinstall would move it
    yield Cure("", MatchingAddOn(name, f"{unmet.name}{unmet.specifier}" or None))
    named = name and name not in frameworks.FRAMEWORKS and not _NOT_A_NAME.search(name)
    for cure in without_table(case, name if named else _add_on_in_evidence(case)):
        yield Cure(cure.summary, *cure.steps, fallback=True)


@cures(MMCV_REFUSED)
def _accepted_mmcv(case: Case) -> Iterator[Cure]:
    for cure in without_table(case, "mmcv"):
        # The message does not say which of the two is installed, and they share their files.
        yield Cure(cure.summary, *([Uninstall(("mmcv", "mmcv-full"))] if cure.steps else []), *cure.steps)


def _add_on_in_evidence(case: Case) -> str:
    """Return the known add-on whose file an error names without its folder."""
    files = re.findall(r"\b(\w+)\.(?:cpython|abi3|cp3)", " ".join(origin.text for origin in case.diagnosis.evidence))
    return next((name for name in map(addons.distribution_of, files) if name in pairings.BUILT_ON_INSTALL), "")
