"""The GPU's memory is taken by the framework's own pool, by others, or by a job that is too large."""

import re
from collections.abc import Iterator

from cudamend import frameworks
from cudamend.catalog.messages import DEVICE_MEMORY
from cudamend.findings.conditions import also_seen
from cudamend.findings.cure import Case, Cure, cures
from cudamend.findings.fault import FROM_FILES, FROM_MESSAGES, Diagnosis, Fault, rule
from cudamend.findings.memory.free import LITTLE_FREE_AT_LOAD, MUCH_IS_FREE
from cudamend.findings.messages.compilers import INVALID_KERNEL_IMAGE
from cudamend.findings.messages.driver import DEVICE_BUSY
from cudamend.findings.messages.kernels import (
    CONVOLUTION_FAILED,
    CUBLAS_START,
    CUDNN_BAD_PARAMETER,
    CUDNN_INTERNAL,
    CUDNN_NOT_INITIALISED,
    CUDNN_START_MEMORY,
    CUDNN_UNAVAILABLE,
    EXECUTION_FAILED,
    LAUNCH_WRAPPER,
    NO_ALGORITHM,
    NO_ENGINE,
    NO_TORCH_ALGORITHM,
)
from cudamend.findings.messages.memory import (
    CACHE_DOES_NOT_FIT,
    GPU_ALLOCATION_REFUSED,
    GPU_MEMORY_EXHAUSTED,
    GPU_SHORTAGE_IN_WORDS,
    PINNED_MEMORY_REFUSED,
    SHORTAGE_IN_WORDS,
)
from cudamend.findings.weights import Strength, Weight
from cudamend.frameworks import Framework
from cudamend.model.actions import Run
from cudamend.model.causes import MEMORY_CAUSES
from cudamend.model.goals import Default
from cudamend.model.message import Message, wording
from cudamend.model.stack import Gpu, Origin, Stack, Symptom
from cudamend.model.words import lowered

POOL_REFUSED = Message(
    "pool-refused", "from device: CUDA_ERROR_OUT_OF_MEMORY",
    order=1020, follows=MEMORY_CAUSES, fatal=False, survivable=True, check="occupancy", proves="gpu-found",
)  # fmt: skip
SECOND_FRAMEWORK = Message("second-framework", "tensorflow_datasets", "tfds", "tf.data", circumstantial=True)
SHARED_GPU = Message(
    "shared-gpu", "another process", "other processes", "another job", "another notebook", "second process",
    "second script", "second instance", "another user", "shared GPU", "shared server", "two processes",
    "another program", "another model", "two scripts", "two instances", "second notebook", "several processes",
    "multiple processes", "other users",
    circumstantial=True,
)  # fmt: skip

IN_PIECES = (
    "Work on less at a time: lower the batch size, the resolution or the number of frames, or cut one large image, "
    "recording or text into pieces"
)
LITTLE_MIB = 1024  # CUDA's context and cuDNN take about this much
_GPU_MEMORY_FAILURES = (
    GPU_MEMORY_EXHAUSTED,
    GPU_ALLOCATION_REFUSED,
    POOL_REFUSED,
    CUBLAS_START,
    CUDNN_START_MEMORY,
    CONVOLUTION_FAILED,
    LAUNCH_WRAPPER,
    NO_ALGORITHM,
    CUDNN_NOT_INITIALISED,
)


def _reserving(stack: Stack) -> list[Framework]:
    """Return the frameworks at work that take most of the GPU's memory when they start."""
    return [framework for framework in frameworks.in_question(stack) if framework.memory_growth]


def _nobody_reserves(stack: Stack, symptom: Symptom) -> bool:
    if frameworks.in_question(stack):
        return not _reserving(stack)
    text = symptom.origin.text
    return "when calling" in text or "RuntimeError: cu" in text.replace("CU", "cu")  # PyTorch's wording


def _shares_with_another(stack: Stack, _: Symptom) -> Symptom | bool:
    """Whether a second framework may have reserved the memory before one that leaves a part of it free."""
    reserving = _reserving(stack)
    if len(reserving) != 1 or reserving[0].reserves_all_memory:
        return len(reserving) > 1
    others = [name for name in frameworks.MEMORY_GROWTH if name != reserving[0].name]
    return stack.package(*others) is not None or stack.seen(SECOND_FRAMEWORK) or False


def _first_gpu(stack: Stack, full: bool) -> Gpu | None:
    for gpu in stack.gpus[:1]:
        if gpu.memory_mib and gpu.used_mib is not None and (gpu.used_mib > gpu.memory_mib * 0.8) == full:
            return gpu
    return None


MEMORY_TAKEN_AT_START = Fault(
    "memory-taken-at-start", "gpu-memory-reserved",
    "The framework reserved nearly all GPU memory, leaving cuDNN or cuBLAS none to start with",
    "TensorFlow takes almost all of the GPU's memory when it starts, and JAX three quarters. cuDNN, cuBLAS and any "
    "second framework allocate outside that pool, and report the failure in words that never mention memory.",
    example="E tensorflow/stream_executor/cuda/cuda_dnn.cc:334] Could not create cudnn handle: "
    "CUDNN_STATUS_INTERNAL_ERROR",
    suspect_in={
        PINNED_MEMORY_REFUSED: 1.5, GPU_MEMORY_EXHAUSTED: 0.3, CUDNN_START_MEMORY: 8, CUBLAS_START: 6, POOL_REFUSED: 3,
        GPU_ALLOCATION_REFUSED: 1, CUDNN_NOT_INITIALISED: 2, CUDNN_UNAVAILABLE: 2.5, CONVOLUTION_FAILED: 5,
        NO_ALGORITHM: 6, EXECUTION_FAILED: 2, CUDNN_INTERNAL: 3, LAUNCH_WRAPPER: 5,
    },
    weights=[MUCH_IS_FREE, (
        Weight(_nobody_reserves, Strength.STRONGLY_AGAINST, "a-052"),
        Weight(
            lambda stack, _: any(stack.setting(name) for name, _ in frameworks.MEMORY_GROWTH.values()),
            Strength.AGAINST, "b-036",
        ),
        Weight(_shares_with_another, Strength.FOR, "h-043"),
    )],
)  # fmt: skip
MEMORY_HELD_BY_OTHERS = Fault(
    "memory-held-by-others", "gpu-memory-reserved", "Another process or framework holds the GPU's memory",
    "An idle notebook, a crashed job or another user's job keeps its GPU memory until it exits.",
    example="CUDA out of memory. Tried to allocate 20.00 MiB (GPU 0; 10.76 GiB total capacity; 900.00 MiB already "
    "allocated; 8.00 MiB free; 950.00 MiB reserved in total by PyTorch)",
    messages=[Message(
        "gpu-full-at-start", "failed call to cuDevicePrimaryCtxRetain: CUDA_ERROR_OUT_OF_MEMORY",
        "failed call to cuCtxCreate: CUDA_ERROR_OUT_OF_MEMORY",
        "implicit initialization on GPU:0 failed. Status: out of memory",
        "cudaSetDevice() on GPU:0 failed. Status: out of memory",
        "on startup is less than desired GPU memory utilization", "CUDA ran out of memory outside PyTorch's allocator",
        "on startup is less than the engine's budget",
        "Error in memory profiling. Initial free memory",
        wording("The memory capacity is unbalanced", before=r"Error: "),  # SGLang can also only warn of it
        wording(
            "CUDA error: out of memory", before=r"(?:cudaMemGetInfo|mem_get_info|_cuda_init|_cuda_setDevice)\b.{0,100}",
        ),
        order=980, follows=("gpu-memory-reserved",),
    )],
    suspect_in={
        DEVICE_BUSY: 4, INVALID_KERNEL_IMAGE: 0.3, GPU_MEMORY_EXHAUSTED: 1.2, CUDNN_START_MEMORY: 2, CUBLAS_START: 2.5,
        POOL_REFUSED: 2.9, GPU_ALLOCATION_REFUSED: 3, CUDNN_NOT_INITIALISED: 1.9, NO_TORCH_ALGORITHM: 1.5,
        LAUNCH_WRAPPER: 2, GPU_SHORTAGE_IN_WORDS: 1, SHORTAGE_IN_WORDS: 1,
    },
    weights=[
        MUCH_IS_FREE,
        LITTLE_FREE_AT_LOAD,
        Weight(also_seen(SHARED_GPU), Strength.STRONGLY_FOR, "made-up-shared-gpu"),
        Weight(lambda stack, _: _first_gpu(stack, full=True), Strength.FOR, "made-up-full-gpu"),
        Weight(lambda stack, _: _first_gpu(stack, full=False), Strength.AGAINST, "made-up-empty-gpu"),
    ],
)  # fmt: skip
MODEL_DOES_NOT_FIT = Fault(
    "model-does-not-fit", "gpu-out-of-memory", "The model or the batch does not fit into the GPU's memory",
    "The stack works. Memory use grows with the batch size and the size of each input, and the Object Detection API's "
    "sample configurations are sized for TPU pods.",
    example="ResourceExhaustedError: OOM when allocating tensor with shape[64,256,160,160] and type float on "
    "/device:GPU:0 by allocator GPU_0_bfc",
    suspect_in={
        GPU_MEMORY_EXHAUSTED: 10, CUBLAS_START: 1.3, POOL_REFUSED: 2, GPU_ALLOCATION_REFUSED: 4, NO_ALGORITHM: 1,
        NO_TORCH_ALGORITHM: 6, NO_ENGINE: 1.5, CUDNN_BAD_PARAMETER: 1, EXECUTION_FAILED: 2, CUDNN_INTERNAL: 3,
        GPU_SHORTAGE_IN_WORDS: 6, SHORTAGE_IN_WORDS: 1.4,
    },
    messages=[CACHE_DOES_NOT_FIT],
    weights=[MUCH_IS_FREE],
    will_not_help="Reinstalling anything: the GPU works",
)  # fmt: skip


@rule(FROM_FILES)
def gpu_memory(stack: Stack) -> Iterator[Diagnosis]:
    """Judge the first GPU, which programs take unless they are told otherwise."""
    gpu = stack.gpus[0] if stack.gpus and stack.inspection else None
    if gpu is None or not gpu.memory_mib or not gpu.used_mib or gpu.used_mib < gpu.memory_mib * 3 / 4:
        return
    # The kernel manages a Grace superchip's GPU memory, and its file cache there counts as used until a job needs it.
    if re.search(r"\bG[HB]\d00\b", gpu.name or "") and not gpu.holders:
        return
    free = gpu.memory_mib - gpu.used_mib
    holders = tuple(Origin("driver", None, f"held by {holder}") for holder in gpu.holders[:3])
    left, evidence = f"Only {free} of the GPU's {gpu.memory_mib} MiB are free", (gpu.origin, *holders)
    sure = gpu.held_by_caller == "yes"
    if sure or (gpu.held_by_caller and stack.shell == "notebook"):
        # What the kernel holds, its own cells can still use.
        who = "this notebook's own kernel" if stack.shell == "notebook" else "the program that started this check"
        summary = f"{left}; {who} {'holds some or all of' if sure else 'may be what holds'} the rest"
        yield Diagnosis(MEMORY_HELD_BY_OTHERS, "certain" if sure else "likely", evidence, summary, "warning")
        return
    summary = f"{left}; other processes hold the rest"
    yield Diagnosis(MEMORY_HELD_BY_OTHERS, "certain", evidence, summary, "error" if free < LITTLE_MIB else "warning")


@rule(FROM_MESSAGES)
def little_left_at_start(stack: Stack) -> Iterator[Diagnosis]:
    """Judge the free memory that TensorFlow logs when it starts."""
    total = min((gpu.memory_mib for gpu in stack.gpus if gpu.memory_mib), default=None)
    device, failure = stack.seen(DEVICE_MEMORY), stack.seen(*_GPU_MEMORY_FAILURES)
    if (
        device
        and failure
        and (free := int(device.details["mib"])) < (total / 4 if total else 800)
        and not stack.trait("jetson")
    ):
        summary = f"Only {free} MB of the GPU's memory was free when TensorFlow started"
        yield Diagnosis(MEMORY_HELD_BY_OTHERS, "likely", (device.origin,), summary, subject=device.raised_by)


@cures(MEMORY_TAKEN_AT_START)
def _on_demand(case: Case) -> Iterator[Cure]:
    stack, at_work = case.stack, frameworks.in_question(case.stack)
    # One that reserves all may have been imported on the side, so it is suspected unless another is plainly alone.
    plainly_alone = len(at_work) == 1 and at_work[0].memory_growth and not stack.seen(SECOND_FRAMEWORK)
    goals = [
        Default(name, *framework.memory_growth)
        for name, framework in frameworks.FRAMEWORKS.items()
        if framework.memory_growth and not stack.setting(framework.memory_growth[0])
        if framework in at_work or stack.package(name) or (framework.reserves_all_memory and not plainly_alone)
    ]
    if goals:
        yield Cure("Have the framework take GPU memory as it needs it. Set this before it starts", *goals)
    yield from _free_gpu(case)


@cures(MEMORY_HELD_BY_OTHERS)
def _free_gpu(case: Case) -> Iterator[Cure]:
    listing = Run("nvidia-smi --query-compute-apps=pid,process_name,used_memory --format=csv")
    summary = "Close the notebooks and jobs of yours that this lists, or choose a free GPU with CUDA_VISIBLE_DEVICES"
    stack, others = case.stack, Cure(summary, listing)
    own = any(gpu.held_by_caller == "yes" for gpu in stack.gpus[:1])
    if stack.shell != "notebook":
        yield others
        return
    restart = Cure("This notebook's own kernel may be the holder, with the models of earlier cells. Restart it")
    # On Colab and Kaggle nobody else has the GPU.
    yield from (restart, others) if own or stack.trait("colab", "kaggle") else (others, restart)


def copies_whole_array(case: Case) -> bool:
    """Whether memory ran out as TensorFlow made a tensor of an array in RAM, as fit() does with all of its data."""
    ending = case.stack.ending.origin.text if case.stack.ending else ""
    return any(words in ending or case.message_has(words) for words in ("Dst tensor", "_EagerConst"))


@cures(MODEL_DOES_NOT_FIT)
def _smaller(case: Case) -> Iterator[Cure]:
    if copies_whole_array(case):
        yield Cure(
            "Feed the data in batches, from a generator or a tf.data pipeline: a whole array is copied to "
            "the GPU at once"
        )
    else:
        yield Cure(
            "In training, halve the batch size until it fits, and turn on gradient checkpointing. Otherwise, run "
            f"under torch.no_grad() if it is PyTorch, and {lowered(IN_PIECES)}. If that is not enough, use a "
            f"smaller, half-precision or quantised model"
        )
