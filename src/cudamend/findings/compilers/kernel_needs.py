"""A kernel, or the package that holds it, is for other GPUs than this one.

Kernel libraries say so in thousands of wordings, nearly all of which name an architecture as required or unsupported.
They log the same sentences when they merely choose another kernel, so that form counts only in what ended the job.

Sources: FlashAttention, xFormers, SageAttention, FlashInfer, vLLM, SGLang, Transformer Engine, torchao, DeepSpeed,
Triton, Numba and PyTorch; for TensorRT, Paddle and RAPIDS, the reports in their own trackers.
"""

import re
from collections.abc import Iterator

from cudamend.catalog import cuda, gpus
from cudamend.findings.addons.plugins import upgrade_bitsandbytes
from cudamend.findings.compilers.architecture import GPU_LACKS_FEATURE
from cudamend.findings.cure import Case, Cure, adapts, cures
from cudamend.findings.fault import DEGRADED, FATAL, FROM_MESSAGES, Diagnosis, Fault, rule
from cudamend.model.actions import Run, SetVariable, Uninstall
from cudamend.model.causes import IMPORT_CAUSES
from cudamend.model.message import VERSION, Message, unless, wording
from cudamend.model.report import Confidence
from cudamend.model.stack import Failure, Stack
from cudamend.model.version import Version

_GENERATIONS = {"volta": "7.0", "turing": "7.5", "ampere": "8.0", "hopper": "9.0", "blackwell": "10.0"}
_ARCHITECTURE = (
    rf"\b(?:sm[_ ]?(?:\d{{2,3}}(?!\d)|\d{{1,2}}x|[<>]=? ?\d)|(?:compute|cuda|device|gpu)[ _]?capabilit"
    rf"|capability\W{{1,6}}\d|(?:{'|'.join(_GENERATIONS)})\b|(?:gpu|cuda|sm) arch(?:itecture)?s?\b)"
)
_DEMAND = (
    r"\b(?:requires?|needs?|only (?:supports?|supported|works|available|runs)|(?:supported|available) only|unsupported"
    r"|(?:not|n't) (?:currently |yet )?support(?:ed)?|not available on|must have|please use)\b"
)
_REFUSAL = r"\b(?:required|(?:is|are) (?:not |un)supported|or (?:newer|higher|later|above))\b"
_NAMES_A_GPU = (
    rf"{_DEMAND}[^;]{{0,50}}?{_ARCHITECTURE}|{_ARCHITECTURE}[^;]{{0,30}}?{_REFUSAL}|\bonly sm_?\d|unsupported gpu:"
)
_GPU_WORDS = ("sm", "capabilit", " arch", "gpu:", *_GENERATIONS)  # each match holds one; compiling costs
_NUMBER = rf"\bsm[_ ]?(\d{{2,3}})|capability\D{{1,16}}(\d{{1,2}}\.\d)|\b({'|'.join(_GENERATIONS)})\b"
_OR_NEWER = r"\+|>=|≥|at least|(?:or|and) (?:newer|higher|later|above)"

PADDLE_DEVICE = Message(
    "paddle-device",
    wording(
        "Please NOTE: device",
        after=r": \d+, (?:GPU Compute|CUDA) Capability: (?P<capability>\d{1,2}\.\d), Driver API Version: [\d.]+, "
        r"Runtime API Version: (?P<runtime>\d{1,2}\.\d)",
    ),
    details={"capability": VERSION, "runtime": VERSION},
)
KERNEL_NEEDS_OTHER_GPU = Fault(
    "kernel-needs-other-gpu", "gpu-unsupported", "A kernel that the program chose does not run on this GPU",
    "Fast kernels for attention and quantization are written for certain GPU generations, and a package holds only "
    "those that it was built for. The GPU works for everything else.",
    example="RuntimeError: Device compute capability 8.9 or higher required for FP8 execution.",
    messages=[
        Message(
            "kernel-rejects-gpu", "is not supported by this TensorRT release", "Mismatched GPU Architecture",
            "Install the correct wheel package built for your GPU", "not compatible with Paddle installation with arch",
            "or newer architecture is required", "installation is missing the necessary PTX files",
            wording("kernel is not available", before=r"\bSM\d{2,3} "),
            wording("but was built for sm", before=r"is for sm\d+(?:-sm\d+)?, "),
            wording("to be true, but got false", before=r"Expected \(?is_sm\w+(?: \|\| is_sm\w+)*\)? "),
            order=653, follows=("gpu-unsupported",), sure=True,
        ),
        Message(
            "kernel-unfit-for-gpu", "no kernel found to launch", "cublasLt ran into an error",
            "Error named symbol not found at line", "No available kernel. Aborting execution",
            wording("named symbol not found", before="CUDA error: "),
            wording("launch_template.h", before=r"hopper[\\/]flash_\w+", after=r":\d+\): invalid argument"),
            # xFormers gives its reasons against every kernel, and some kernel is always for another GPU.
            wording(
                "but your GPU has capability", before=r"(?<!\(9, 0\) )(?<!\(10, 0\) )",
                after=r" \([\d, ]+\) \(too old\)" + unless("device=cpu", 600),
            ),
            wording("but your GPU has capability", after=r" \(1\d, \d\) \(too new\)" + unless("device=cpu", 600)),
            order=743, follows=("gpu-unsupported", "cpu-only-build", *IMPORT_CAUSES),
        ),
    ],
)  # fmt: skip


@rule(FROM_MESSAGES)
def architecture_named(stack: Stack) -> Iterator[Diagnosis]:
    """Diagnose an error that ended the job and names an architecture as required or unsupported."""
    ending = stack.ending
    if ending is None or ending.kind not in ("exception", "crash", "error"):
        return
    text = ending.origin.text.lower()
    if "out of resource: shared memory" in text:
        summary = "A Triton kernel asks for more shared memory than this GPU has for one block"
        said = tuple(one for one in stack.symptoms if one.kind in ending.messages)
        yield Diagnosis(KERNEL_NEEDS_OTHER_GPU, "likely", (ending.origin,), summary, explains=said, impact=FATAL)
    elif _has_known_message(stack, ending) or not any(word in text for word in _GPU_WORDS):
        return
    elif (named := re.search(_NAMES_A_GPU, text)) and not _is_met(text[named.start() :], stack.capability):
        evidence = (ending.origin, *(gpu.origin for gpu in stack.gpus[:1] if gpu.capability))
        # Servers log such a line as an error, and then go on with another kernel.
        confidence: Confidence = "possible" if ending.kind == "error" else "likely"
        yield Diagnosis(KERNEL_NEEDS_OTHER_GPU, confidence, evidence, impact=FATAL)


def _has_known_message(stack: Stack, failure: Failure) -> bool:
    return any(one.message.suspects and one.message.fatal for one in stack.symptoms if one.kind in failure.messages)


def _is_met(demand: str, capability: Version | None) -> bool:
    """Whether the GPU is one that the sentence asks for, so that another of its conditions must have failed."""
    number = re.search(_NUMBER, demand)
    if capability is None or number is None or re.search(r"unsupported|(?:not|n't) (?:\w+ )?support", demand):
        return False
    needed = gpus.target_capability(f"sm_{number[1]}") if number[1] else Version(number[2] or _GENERATIONS[number[3]])
    return capability == needed or (capability.above(needed) and bool(re.search(_OR_NEWER, demand)))


@rule(FROM_MESSAGES)
def paddle_runtime(stack: Stack) -> Iterator[Diagnosis]:
    """Compare the GPU and the CUDA that Paddle prints. With too old a CUDA, it gives empty results without an error."""
    if said := stack.seen(PADDLE_DEVICE):
        capability, runtime = Version(said.details["capability"]), Version(said.details["runtime"])
        if runtime.below(first := cuda.first_cuda(capability)):
            summary = f"This Paddle is for CUDA {runtime}, and compute capability {capability} needs {first} or later"
            yield Diagnosis(KERNEL_NEEDS_OTHER_GPU, "likely", (said.origin,), summary, impact=DEGRADED)


_SDPA = "PyTorch's own attention, which runs on every GPU"
# The first row whose pattern is in the evidence, or is the package that raised it, gives the cures.
_WAYS_ROUND = (
    ("tensorrt", [Cure(
        "Install a TensorRT whose support matrix lists this GPU: a later one for a new GPU, an earlier one for Volta "
        "and older. Then build the engine again"
    )]),
    ("paddle|please note: device", [Cure(
        "Install the paddlepaddle-gpu wheel that Paddle's installation page gives for this GPU. The RTX 50 series "
        "needs one for CUDA 12.9 or later"
    )]),
    (r"\bcu(?:df|ml|graph)\b|rapids", [Cure(
        "Use a RAPIDS release that lists this GPU. The last for Pascal is 23.12, and none runs on an older GPU"
    )]),
    (r"sage_?at|\bsm\d+ kernel is not", [
        Cure(f"Turn SageAttention off (in ComfyUI, drop --use-sage-attention), and use {_SDPA}"),
        Cure("On compute capability 8.0 or later, build SageAttention again on this machine, so that it has this GPU"),
    ]),
    ("xformers|your gpu has capability|but was built for sm", [
        Cure(f"Remove xFormers. Most programs then use {_SDPA}", Uninstall(("xformers",))),
        Cure("If the error's inputs are bfloat16 and the GPU is older than Ampere, use float16"),
    ]),
    ("no available kernel", [Cure(
        "Let PyTorch choose its attention kernel: remove the sdp_kernel or sdpa_kernel block around the call, or allow "
        "the math and memory-efficient kernels in it"
    )]),
    ("shared memory", [Cure(
        "Lower the kernel's num_stages or block sizes, or choose another attention or quantization backend"
    )]),
    (r"fp[48]|float8|\bf8e", [Cure(
        "Use weights and a cache in 16 bits, or in an integer format such as AWQ or GPTQ. FP8 needs compute capability "
        "8.9, and FP4 needs 10.0"
    )]),
    ("bf16|bfloat16|no kernel found to launch", [Cure(
        "Use float16 or float32 in place of bfloat16: --dtype half for a server, fp16=True and bf16=False for a trainer"
    )]),
    ("bitsandbytes|cublaslt ran|csrc/ops", [
        upgrade_bitsandbytes("whose newer wheels cover more GPUs"),
    ]),
    (r"flash|\bfa[234]\b|is_sm", [Cure(
        "Choose another attention backend: attn_implementation='sdpa' in Transformers, or a server's "
        "--attention-backend. If the program has no such option, uninstall flash-attn"
    )]),
    ("quantiz|marlin", [Cure("Use a copy of the model that is quantized by another method, or not at all")]),
    ("triton gpu compiler", [Cure("Run without torch.compile", SetVariable("TORCHDYNAMO_DISABLE", "1"))]),
)  # fmt: skip


def _ways_round(case: Case) -> list[Cure]:
    raised_in = case.stack.ending.raised_in if case.stack.ending else None
    text = " ".join([*(origin.text for origin in case.diagnosis.evidence), raised_in or ""]).lower()
    return next((found for pattern, found in _WAYS_ROUND if re.search(pattern, text)), [])


@cures(KERNEL_NEEDS_OTHER_GPU)
def _other_kernel(case: Case) -> list[Cure]:
    summary = (
        "Turn off the option that selects this kernel, or install a release of its package that lists the GPU's "
        "compute capability"
    )
    listing = [] if case.stack.capability else [Run("nvidia-smi --query-gpu=name,compute_cap --format=csv")]
    return _ways_round(case) or [Cure(summary, *listing)]


@adapts(GPU_LACKS_FEATURE)
def _for_that_feature(case: Case, general: list[Cure]) -> list[Cure]:
    return _ways_round(case) or general
