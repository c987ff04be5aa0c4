"""The GPU of another maker than NVIDIA, from what its software prints and from the names that people write."""

import re

from cudamend.frameworks.records import Clue
from cudamend.model.stack import Fact, OperatingSystem, OtherGpu, Vendor
from cudamend.sources.log.paste import Paste
from cudamend.sources.log.statements import is_current

Clues = dict[Vendor, Clue]

# Only a program that runs on such a device prints these.
_AT_WORK: Clues = {
    "AMD": (
        r"\b(?:hip|rocm|rocblas|miopen) error\b|hip out of memory|\bhiperror(?!nodevice|_t)|hipblas_status_"
        r"|miopenstatus|miopen\(hip\)|by gpu node|hsa_status_error_(?!out_of)|\[zluda\]|hipipcgetmemhandle failed",
        ("hip", "rocm", "rocblas", "miopen", "gpu node", "hsa_", "zluda"),
    ),
    "Apple": (
        r"\bmps:0|(?<!apple )mps (?:backend|framework|tensor)\b|(?:the|on|for) mps device|'mps' backend"
        r"|metalperformanceshaders|mpsndarray|\[metal(?:::\w+)?\] |kiogpucommandbuffer|metal device set to"
        r"|ggml_metal_\w+:",
        ("mps", "metal", "kiogpu"),
    ),
    "Intel": (
        r"\bxpu:\d|xpu out of memory|\b(?:ur|ze)_result_error|\bpi_error_|native api failed|required aspect fp"
        r"|xpu available: true",
        ("xpu", "_error", "native api", "required aspect"),
    ),
    "DirectML": (r"privateuseone:\d|dml backend|gpu video memory available", ("privateuseone", "dml", "video memory")),
}
_BUILD: Clues = {
    "AMD": (
        r"\+rocm|/whl/(?:nightly/)?rocm|no hip gpus|rocm used to build pytorch ?: \d|tensorflow.rocm|\brocm/[a-z-]+:",
        ("rocm", "no hip"),
    ),
    "Apple": (r"tensorflow.metal|libmetal_plugin|jax.metal|-packages/mlx", ("metal", "mlx")),
    "Intel": (r"\+xpu|/whl/(?:nightly/)?xpu|xpu device count is zero|no xpu devices", "xpu"),
}
# Frameworks name ROCm and XPU in their start-up lines and tracebacks on every machine, so the bare word is no clue.
_SOFTWARE: Clues = {
    "AMD": (
        r"\brocm(?: version)?[ :v-]{0,3}[4-9]\.\d|zluda|/dev/kfd|rock module|/opt/rocm[\d.-]*/"
        r"|hsa_override_gfx(?!_version:(?: [a-z]|\]))"  # Ollama lists it without a value on every machine
        r"|libamdhip64|amdhip64\w*\.dll|hiperrornodevice|rocm-capable"
        r"|amdgpu[^ ]{0,2} [^|]{0,60}(?:timeout|gpu reset|fault)",
        ("rocm", "zluda", "/dev/kfd", "rock ", "hsa_", "hip", "amdgpu"),
    ),
    "Intel": (
        r"use-ipex|ipex.llm|compiled with xpu|openvino runtime|intel_gpu/|no device of requested type|libze_loader",
        ("ipex", "xpu", "openvino", "intel_gpu", "requested type", "libze"),
    ),
    "Apple": (r"support for mps devices|\bdevice[ =:'\"]{1,3}mps\b", "mps"),
    "DirectML": (r"torch.directml|(?:use-|--)directml", "directml"),
}
_CARDS: Clues = {
    "AMD": (
        r"(?:radeon(?:\(tm\))? )?\brx ?(?:[5679]\d[05]0|[45][6-9]0)(?: ?(?:xtx?|gre))?\b"
        r"|(?<!ryzen \d )\b[5679]\d[05]0 ?xtx?\b"
        r"|radeon(?:\(tm\))? (?:vii|(?:ai )?pro \w+|hd ?\d+)|(?:instinct )?\bmi(?:[1-3][0-5][058]|[56]0)[ax]?\b"
        r"|\bgfx(?:9[0-5][\da-cx]|1[0-2]\d[\dx])\b|\bamd (?:gpu|card|graphics card)\b(?! support)",
        ("rx", "0xt", "0 xt", "radeon", "mi1", "mi2", "mi3", "mi5", "mi6", "gfx", "amd "),
    ),
    "Intel": (
        r"(?:intel(?:\(r\))? )?\barc(?:\(tm\))? (?:pro )?[ab]\d{2,3}m?\b|data center gpu (?:max|flex)",
        ("arc ", "arc(", "data center gpu"),
    ),
}
# These are often beside an NVIDIA card, or in the laptop from which somebody reaches one.
_INTEGRATED: Clues = {
    "Apple": (r"\bapple (?:m\d(?: pro| max| ultra)?|silicon)\b", "apple"),
    # A processor's own name ends in "with Radeon Graphics".
    "AMD": (r"(?<!with )(?<!w/ )radeon(?:\(tm\))?(?: \d{3,4}[ms]\b)?|strix halo", ("radeon", "strix halo")),
    "Intel": (r"intel(?:\(r\))? (?:arc|iris|uhd|hd graphics|graphics)\b", "intel"),
}
_NVIDIA_NAMED = r"geforce|quadro|nvrm|\b[rg]tx\b|(?:\band|\bplus|\+|\bmy) (?:an? )?nvidia(?! driver)"
_CUDA_RAN = r"cuda out of memory|cuda error|cu(?:blas|dnn)_status|cuda available: true"
_CUDA_AT_WORK = rf"{_CUDA_RAN}|nvidia-smi has|cuda:\d|nvml|nvidia-container|nccl"


def read_other_gpu(paste: Paste, system: Fact[OperatingSystem] | None, hosted: bool) -> OtherGpu | None:
    """`hosted` says that the job runs in a notebook service, whatever its author's own computer has."""
    at_work, build, software = (_unless_cuda_ran(paste, clues) for clues in (_AT_WORK, _BUILD, _SOFTWARE))
    card = _first(paste, _CARDS)
    integrated = _first(paste, _INTEGRATED)
    if not (at_work or build or software or card or integrated or (system and system.value == "macos")):
        return None
    if not at_work and (hosted or paste.first(_NVIDIA_NAMED, ("geforce", "quadro", "tx", "nv"))):
        return None
    on_mac = system is not None and system.value == "macos"
    if not (at_work or build or software or card) and (
        not (integrated or on_mac) or paste.first(_CUDA_AT_WORK) or (integrated and _is_client(integrated[0], system))
    ):
        return None
    named = card or integrated
    clue = at_work or build or software or named
    if clue is None:
        return OtherGpu("Apple", system.origin) if system else None
    vendor = "Apple" if on_mac else named[0] if named and clue[0] == "DirectML" else clue[0]
    target = paste.first(r"(?:gpu arch ?:|gpu_type=|amd arch:) ?(gfx\w{3,4})\b", "gfx")
    return OtherGpu(
        vendor,
        paste.origin(clue[1].span(), "observed" if at_work else "stated"),
        name=paste.as_written(named[1]) if named and named[0] == vendor else None,
        target=target[1] if target else None,
        progress="at-work" if at_work else "installed" if build else "wanted" if software else None,
        through_zluda="zluda" in paste.lower,
    )


def other_gpu_is_at_work(paste: Paste) -> bool:
    return _unless_cuda_ran(paste, _AT_WORK) is not None


def _unless_cuda_ran(paste: Paste, clues: Clues) -> tuple[Vendor, re.Match[str]] | None:
    """Programs name other devices in their code and options. Only AMD's software prints CUDA's errors as its own."""
    found = _first(paste, clues)
    return None if found and found[0] != "AMD" and paste.first(_CUDA_RAN, ("cuda", "_status")) else found


def _is_client(vendor: Vendor, system: Fact[OperatingSystem] | None) -> bool:
    """Whether a Mac is named in a log that another system wrote."""
    return vendor == "Apple" and system is not None and system.value != "macos"


def _first(paste: Paste, clues: Clues) -> tuple[Vendor, re.Match[str]] | None:
    found = ((vendor, match) for vendor, clue in clues.items() for match in paste.find(*clue))
    return next((one for one in found if clues is _AT_WORK or is_current(paste, one[1].span())), None)
