"""Guessing the cause of an unknown error from its topic, such as memory or the driver. It is at most `possible`."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from cudamend.catalog.failures import PLAIN_EXCEPTIONS
from cudamend.findings.addons.cpu_builds import EXTENSION_BUILT_WITHOUT_CUDA
from cudamend.findings.addons.mismatch import COMPANION_BUILT_FOR_OTHER_RELEASE
from cudamend.findings.compilers.failed_build import BUILD_FAILED
from cudamend.findings.compilers.kernel_needs import KERNEL_NEEDS_OTHER_GPU
from cudamend.findings.compilers.nvcc import NVCC_MISSING, NVCC_OF_OTHER_CUDA
from cudamend.findings.distributed.launch import TOO_FEW_GPUS
from cudamend.findings.distributed.network import FABRIC_FAILED, RANKS_UNREACHABLE
from cudamend.findings.driver.absent import DRIVER_NOT_INSTALLED
from cudamend.findings.driver.hidden_gpu import GPU_MASKED
from cudamend.findings.driver.too_old import DRIVER_OLDER_THAN_CUDA
from cudamend.findings.fault import FATAL, Diagnosis, Fault
from cudamend.findings.libraries.missing import LIBRARY_NOT_INSTALLED, LIBRARY_OF_OTHER_SERIES
from cudamend.findings.libraries.search_path import LIBRARY_OUTSIDE_SEARCH_PATH
from cudamend.findings.libraries.shadowed import OTHER_COPY_LOADS_FIRST
from cudamend.findings.memory.gpu import MEMORY_HELD_BY_OTHERS, MODEL_DOES_NOT_FIT
from cudamend.findings.memory.host import RAM_EXHAUSTED, SHARED_MEMORY_TOO_SMALL
from cudamend.findings.messages.noise import NOISE
from cudamend.findings.packages.cpu_builds import CPU_ONLY_PACKAGE
from cudamend.findings.packages.dependencies import DEPENDENCY_ABSENT, DEPENDENCY_OF_OTHER_RELEASE
from cudamend.findings.packages.mixed_files import LEFTOVER_FILES
from cudamend.findings.program.devices import TENSORS_ON_DIFFERENT_DEVICES
from cudamend.findings.program.kernels import BAD_SHAPE_OR_TYPE
from cudamend.model.message import Check
from cudamend.model.stack import Stack


class Topic(NamedTuple):
    """An error is about `title` if it matches both patterns. The first fault is the likeliest."""

    title: str
    thing: str
    trouble: str
    faults: tuple[Fault, ...]
    check: Check | None = None


_ABSENT = (
    r"\bno\b|not (?:been |be )?(?:found|available|detected|installed|loaded|present)|unavailable|missing|unknown"
    r"|(?:not|n't|cannot|unable to|failed to) (?:find|detect|locate|load|open)"
)
_TOO_LITTLE = (
    r"insufficient|not? enough|out of|exhausted|exceed|too (?:small|little|low|large)|no (?:space|available|free)"
    r"|(?:not|n't|cannot|unable to|fail(?:ed|ure)? to) (?:\w+ )?(?:alloc|reserve|fit)|alloc\w* .{0,40}fail"
)
_TOO_OLD = r"at least|minimum|too old|or (?:higher|newer|later|above|greater)|and above|>=|older than|upgrade|update"
_REFUSED = rf"support|requir|\bonly\b|\bmust\b|compatible|{_TOO_OLD}"

# A folder's name says nothing, and these things of CUDA's are not the GPU.
_NO_SUBJECT = r"(?!/dev/shm|cuda/|gpu/)(?<!\S)\S*[\\/]|\bcuda[ -](?:graphs?|ipc|streams?|python|tile)\b"
_NO_ENDING = r"\b(?:i|we|my)\b|retry|fall(?:ing)? ?back|warn"  # a person's account, or a program that goes on

# The first topic that fits counts.
TOPICS = (
    Topic("shared memory", r"/dev/shm|\bshm\b", _TOO_LITTLE, (SHARED_MEMORY_TOO_SMALL,), "host-memory"),
    Topic(
        "a bus error, which writing to a full /dev/shm gives",
        r"\bsignal[ :=]+7\b|sigbus|bus error +\(core|exit ?code[ :=]+-7\b", "",
        (SHARED_MEMORY_TOO_SMALL, RAM_EXHAUSTED), "host-memory",
    ),
    Topic(
        "a library that does not fit into the address space", r"failed to map segment", "", (RAM_EXHAUSTED,),
        "host-memory",
    ),
    Topic(
        "the computer's own memory", r"\b(?:host|cpu|system|pinned|page.locked)[ _](?:mem|ram|buffer)|\bram\b",
        _TOO_LITTLE, (RAM_EXHAUSTED,), "host-memory",
    ),
    Topic(
        "the GPU's memory", r"\b(?:gpu|cuda|device|video|graphics)\d?[ _](?:mem|buffer)|\bvram\b|kv.?cache",
        _TOO_LITTLE, (MODEL_DOES_NOT_FIT, MEMORY_HELD_BY_OTHERS), "occupancy",
    ),
    Topic("memory", r"(?<!cuda )(?:out of|not? enough) memory", "", (MODEL_DOES_NOT_FIT, RAM_EXHAUSTED), "occupancy"),
    Topic(
        "a build without GPU support", r"\b(?:gpus?|cuda|cudnn|nccl)\b",
        r"(?:not|n't)(?: been)? (?:compiled|built|linked) (?:with|for|against)|(?:compiled|built) without|cpu.only"
        r"|(?:install|needs?|requires?) (?:an? |the )?(?:gpu|cuda)[ -](?:version of|build|extension)|(?:gpu"
        r"|cuda) version of \S+ is not|invalid (?:value|choice):? '(?:cuda|gpu)'",
        (EXTENSION_BUILT_WITHOUT_CUDA, CPU_ONLY_PACKAGE), "build",
    ),
    Topic(
        "the number of GPUs", r"\bgpus\b|\b(?:cuda|gpu) device\(?s",
        r"(?:only (?:has |found )?|but )[1-9]\d* (?:gpus|cuda|(?:are |is )?(?:visible|available))"
        r"|(?:exceeds?|larger than|more than) the (?:number of )?(?:available|visible)", (TOO_FEW_GPUS,),
    ),
    Topic("the driver's version", r"\bdriver\b", _TOO_OLD, (DRIVER_OLDER_THAN_CUDA,), "driver"),
    Topic(
        "the version of CUDA", r"\b(?:cuda|nvcc|toolkit)[ _](?:toolkit |runtime )?(?:version|>=? ?\d|\d\d\.\d)",
        rf"{_REFUSED}|match", (NVCC_OF_OTHER_CUDA, LIBRARY_OF_OTHER_SERIES, DRIVER_OLDER_THAN_CUDA), "build",
    ),
    Topic("a library that the linker needs", r"\bld(?:\.\w+)?: ", r"cannot find", (BUILD_FAILED,)),
    Topic("CUDA's compiler", r"\bnvcc\b|cuda.(?:toolkit|home|path|compiler|installation)", _ABSENT, (NVCC_MISSING,)),
    Topic(
        "a library of CUDA's", r"\b(?:lib)?(?:cu(?:dnn|blas|dart|fft|rand|solver|sparse|pti)|nvrtc|nvinfer|nccl)[\w .]*"
        r"(?:\.so|\.dll|librar)|cuda (?:runtime )?librar|\bcudnn is not", _ABSENT,
        (LIBRARY_NOT_INSTALLED, LIBRARY_OUTSIDE_SEARCH_PATH, LIBRARY_OF_OTHER_SERIES), "libraries",
    ),
    Topic(
        "a compiled part that does not fit", r"symbol|entry point|\babi\b", r"undefined|unresolved|mismatch",
        (COMPANION_BUILT_FOR_OTHER_RELEASE, OTHER_COPY_LOADS_FIRST, LEFTOVER_FILES), "packages",
    ),
    Topic(
        "flash attention", r"flash.?att", r"\brequires flash|could not find (?:any|the)",
        (KERNEL_NEEDS_OTHER_GPU, DEPENDENCY_ABSENT), "packages",
    ),
    Topic(
        "where a tensor lies", r"\b(?:tensors?|parameters|weights)\b",
        r"(?:must|should|needs? to|ha(?:s|ve) to) be (?:on (?:the |a )?(?:same )?(?:cpu|gpu|cuda|device)|of type cuda)"
        r"|unexpectedly .{0,30}on (?:cpu|cuda|meta)",
        (TENSORS_ON_DIFFERENT_DEVICES,),
    ),
    Topic(
        "a GPU that is not found",
        r"\bno (?:\w+[ -]){0,2}(?:gpus?|cuda|accelerators?)\b|\b(?:gpus?|cuda)(?: \w+){0,2} (?:not|unavailable)"
        r"|(?:find|detect|unknown|requires?|needs?) (?:\w+ ){0,4}\W?(?:gpus?|cuda)\b|torch\.cuda\.is_available"
        r"|only (?:works|available|supported) (?:on|for|with) (?:an? )?(?:nvidia|gpus?|cuda)\b|cuda must be available"
        r"|\b(?:gpu|cuda) is required"
        r"|(?:gpus?|cuda)\b.{0,20} requested,? but (?:none|unavailable|cuda is not)",
        rf"{_ABSENT}|requir|need|false|assert|only|must|requested",
        (CPU_ONLY_PACKAGE, GPU_MASKED, DRIVER_NOT_INSTALLED), "build",
    ),
    Topic(
        "the connection between processes",
        r"nccl|nvshmem|gloo|\bucx\b|\bmpi\b|rendezvous|\brdma\b|infiniband|(?<!reset by )\bpeers?\b",
        r"connect|unreachable|socket|resolve|no route|interface", (RANKS_UNREACHABLE,),
    ),
    Topic(
        "an RDMA adapter", r"\bibverbs|\bib(?:v_|_roce|: )|\bmlx5|\bqp\b|\brdma\b|infiniband|\broce\b", r"error|fail",
        (FABRIC_FAILED,),
    ),
    Topic(
        "the version of a package", r"\bversions?\b", rf"compatible|mismatch|not match|new enough|{_TOO_OLD}",
        (DEPENDENCY_OF_OTHER_RELEASE,), "packages",
    ),
    Topic(
        "something that a release removed", r"\bv?\d+\.\d+|version|release", r"(?:was|been|and) removed|no longer",
        (DEPENDENCY_OF_OTHER_RELEASE,), "packages",
    ),
    Topic(
        "a node of an ONNX model", r"status code returned while running \w+ node", "", (BAD_SHAPE_OR_TYPE,),
    ),
    Topic(
        "a tensor's shape or type", r"\bshapes?\b|\bdim(?:ension)?s?\b|\bstrides?\b|\bdtypes?\b|contiguous|\bsizes?\b",
        r"match|expected|\bmust\b|invalid|divisible|multiple of|compatible|\bsame\b|out of range", (BAD_SHAPE_OR_TYPE,),
    ),
)  # fmt: skip


def by_topic(stack: Stack) -> Iterator[Diagnosis]:
    """Diagnose what ended the job from the topic of its message."""
    ending = stack.ending
    if ending is None or ending.kind in ("build", "exit") or ending.role != "own":
        return
    text = re.sub(_NO_SUBJECT, " ", ending.origin.text.lower())
    if ending.kind == "complaint":
        known = any(symptom.message.suspects or symptom.message is NOISE for symptom in stack.symptoms)
        if known or re.search(_NO_ENDING, text):
            return
    topic = next((one for one in TOPICS if re.search(one.thing, text) and re.search(one.trouble, text)), None)
    if topic is None or (BAD_SHAPE_OR_TYPE in topic.faults and ending.name in PLAIN_EXCEPTIONS):  # a program's error
        return
    (fault, *others), evidence = topic.faults, (ending.origin,)
    summary = f"{fault.headline}. The error is not a known one, but it speaks of {topic.title}"
    rivals = tuple(Diagnosis(other, "possible", evidence, impact=FATAL) for other in others)
    yield Diagnosis(fault, "possible", evidence, summary, alternatives=rivals, next_check=topic.check, impact=FATAL)
