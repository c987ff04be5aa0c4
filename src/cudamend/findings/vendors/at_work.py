"""What goes wrong once a job runs on an AMD, Apple or Intel GPU.

Sources: PyTorch's HIP, MPS and XPU back ends, ROCm's runtime, MIOpen, RCCL, MLX, Intel's Unified Runtime,
torch-directml and ZLUDA, and their bug reports.
"""

from collections.abc import Iterator

from msgspec import structs

from cudamend.findings.cure import Case, Cure, cures, cures_for
from cudamend.findings.fault import FATAL, FROM_FILES, Diagnosis, Fault, rule
from cudamend.findings.memory.gpu import MODEL_DOES_NOT_FIT
from cudamend.findings.messages.kernels import CUBLAS_INVALID, CUDNN_INTERNAL, EXECUTION_FAILED, NO_ENGINE
from cudamend.findings.vendors.advice import ANY_VENDOR
from cudamend.model.actions import Run, SetVariable
from cudamend.model.message import Message, wording
from cudamend.model.stack import Stack

MPS_LACKS_OPERATOR = Message(
    "mps-lacks-operator", "is not currently implemented for the MPS device", "is not implemented for the MPS device",
    wording("not supported at the MPS device", before=r"(?<!65536 )"), "with arguments from the 'SparseMPS' backend",
    order=335, sure=True,
)  # fmt: skip
MPS_CHANNEL_LIMIT = Message("mps-channel-limit", "Output channels > 65536 not supported at the MPS", order=337)
LACKS_NUMBER_TYPE = Message(
    "gpu-lacks-type", "MPS framework doesn't support float64", "BFloat16 is not supported on MPS",
    "to the MPS backend but it does not have support for that dtype", "Required aspect fp64 is not supported",
    "float64 is not supported on the GPU",
    order=336, sure=True,
)  # fmt: skip
GPU_ADDRESS_FAULT = Message(
    "other-gpu-address-fault", "Memory access fault by GPU node", "hipErrorIllegalAddress",
    "HIP error: an illegal memory access", "ROCm error: an illegal memory access",
    "HSA_STATUS_ERROR_MEMORY_APERTURE_VIOLATION", "HSA_STATUS_ERROR_EXCEPTION", "VM_L2_PROTECTION_FAULT_STATUS",
    "Faulty UTCL2 client ID",
    order=1085,
)  # fmt: skip

OTHER_GPU_OUT_OF_MEMORY = Fault(
    "other-gpu-out-of-memory", "gpu-out-of-memory", "The job does not fit into the GPU's memory",
    "An AMD, Apple or Intel GPU ran out of memory. A Mac and an integrated GPU share the computer's memory with "
    "every other program, and may use only a part of it.",
    example="RuntimeError: MPS backend out of memory (MPS allocated: 17.5 GB, max allowed: 18.1 GB)",
    messages=[Message(
        "other-gpu-memory-exhausted", "HIP out of memory", "HIP error: out of memory", "hipErrorOutOfMemory",
        "ROCm error: out of memory", "HIPBLAS_STATUS_ALLOC_FAILED", "MPS backend out of memory",
        "kIOGPUCommandBufferCallbackErrorOutOfMemory", "greater than the maximum allowed buffer size",
        "Command buffer execution failed: Insufficient Memory", "XPU out of memory",
        "RESULT_ERROR_OUT_OF_DEVICE_MEMORY", "UR_RESULT_ERROR_OUT_OF_RESOURCES", "PI_ERROR_OUT_OF_RESOURCES",
        "There is not enough GPU video memory available", "[malloc_or_wait] Unable to allocate",
        wording("bytes for USM", before=r"Can not allocate \d+ "),
        wording("RuntimeError: Invalid buffer size", after=r": [\d.]+ Gi?B"),
        order=985, follows=("gpu-out-of-memory",), survivable=True,
    )],
)  # fmt: skip
OTHER_GPU_LACKS_FEATURE = Fault(
    "other-gpu-lacks-feature", "gpu-unsupported", "This GPU lacks an operation or a number type that the program uses",
    "Apple's GPUs and many of Intel's have no 64-bit floating point, and not every operation has been written for "
    "them.",
    example="NotImplementedError: The operator 'aten::_ctc_loss' is not currently implemented for the MPS device.",
    messages=[MPS_LACKS_OPERATOR, MPS_CHANNEL_LIMIT, LACKS_NUMBER_TYPE],
)  # fmt: skip
ZLUDA_LACKS_CALL = Fault(
    "zluda-lacks-call", "gpu-unsupported", "ZLUDA does not carry out a call that the program makes",
    "ZLUDA stands in for CUDA's libraries on an AMD GPU. It has only a part of them, and only while its own files "
    "lie in the place of the framework's.",
    example="Device: AMD Radeon RX 6800 [ZLUDA]\nRuntimeError: CUDA error: CUBLAS_STATUS_NOT_SUPPORTED",
    advice="Run the program's ZLUDA set-up again, since updating the framework undoes it, and set "
    "torch.backends.cudnn.enabled = False. If ROCm supports the card, its own build needs no ZLUDA",
)  # fmt: skip
TENSOR_NOT_ON_MPS = Fault(
    "tensor-not-on-mps", "code-or-data", "The program mixes data on the CPU with data on the Mac's GPU",
    "The GPU works. The model and each of its inputs have to be moved to the same device.",
    example="RuntimeError: Placeholder storage has not been allocated on MPS device!",
    messages=[Message(
        "tensor-not-on-mps", "Placeholder storage has not been allocated on MPS device",
        "Placeholder tensor is empty", "can't convert mps:0 device type tensor",
        order=905,
    )],
    advice="Call .to('mps') on the model and on each input, and .cpu() on a tensor before NumPy gets it",
)  # fmt: skip
METAL_REJECTS_OPERATION = Fault(
    "metal-rejects-operation", "known-bug", "Apple's GPU library stopped on an operation that the framework gave it",
    "The framework should have refused the operation, or carried it out. These aborts are mostly defects of its MPS "
    "back end, and sometimes a wrong shape or type that the CPU would name.",
    example="MPSNDArray.mm:782: failed assertion `[MPSNDArray, initWithBuffer:descriptor:] Error: buffer is not "
    "large enough.",
    messages=[Message(
        "metal-assertion",
        wording("MetalPerformanceShaders", after=r"[\w/]{0,160}\.mm:\d+.{0,12}(?:failed assertion|error)"),
        "failed assertion `[MPSNDArray", "Failed to infer result type(s)", "Unable to build metal library from source",
        order=935,
    )],
    advice="Update the framework and macOS. If it stays, run once on the CPU: an error there names the program's "
    "mistake, and if there is none, keep that step on the CPU",
)  # fmt: skip
AMD_KERNEL_FAULTED = Fault(
    "amd-kernel-faulted", "code-or-data", "A kernel on the AMD GPU read or wrote outside its memory",
    "This is a bad index or a defect in a kernel. Code that was compiled for another chip does it too.",
    example="Memory access fault by GPU node-1 (Agent handle: 0x55d0) on address 0x7f00. Reason: Page not present",
    messages=[GPU_ADDRESS_FAULT],
)  # fmt: skip
OTHER_GPU_RESET = Fault(
    "other-gpu-reset", "gpu-fault", "The GPU hung, and its driver reset it",
    "The driver of an AMD, Apple or Intel GPU gave up on the job's work. A defect in the driver, too long a step, "
    "a full memory and unstable clocks all end so.",
    example="HW Exception by GPU node-1 (Agent handle: 0x55d0) reason :GPU Hang",
    messages=[Message(
        "other-gpu-lost", "HW Exception by GPU node", "HIP error: unspecified launch failure", "hipErrorLaunchFailure",
        "ROCm error: unspecified launch failure", "amdgpu: GPU reset begin", "RESULT_ERROR_DEVICE_LOST",
        "context reset due to GPU hang", "GPU HANG: ecode",
        "The GPU device instance has been suspended", "The GPU will not respond to more commands",
        "kIOGPUCommandBufferCallbackErrorHang", "kIOGPUCommandBufferCallbackErrorTimeout",
        "kIOGPUCommandBufferCallbackErrorInnocentVictim", "kIOGPUCommandBufferCallbackErrorImpactingInteractivity",
        order=1075, follows=("gpu-out-of-memory",),
    )],
    advice="Restart the machine, update the system and its graphics software, and undo any overclocking. If it "
    "returns, give each step less work",
)  # fmt: skip
MIOPEN_CACHE_UNUSABLE = Fault(
    "miopen-cache-unusable", "code-or-data", "MIOpen cannot use its cache",
    "AMD's library for convolutions keeps a database in the home folder. That fails where the folder is read-only, "
    "on a network file system, or shared by several nodes.",
    example="MIOpen Error: sqlite_db.cpp:229: Internal error while accessing SQLite database: locking protocol",
    messages=[Message("miopen-cache", "Internal error while accessing SQLite database", "open memvfs", order=945)],
)  # fmt: skip
AMD_PEERS_UNREACHABLE = Fault(
    "amd-peers-unreachable", "interconnect", "The AMD GPUs cannot share memory with each other",
    "RCCL passes memory between the processes of one machine. Consumer cards, an integrated GPU among the ranks and "
    "separate containers can all prevent that.",
    example="NCCL WARN hipIpcGetMemHandle failed : invalid argument",
    messages=[Message("hip-ipc-failed", "hipIpcGetMemHandle failed", order=875, sure=True)],
)  # fmt: skip
ANY_VENDOR.update((OTHER_GPU_LACKS_FEATURE, ZLUDA_LACKS_CALL, METAL_REJECTS_OPERATION, OTHER_GPU_RESET))


@rule(FROM_FILES)
def zluda_calls(stack: Stack) -> Iterator[Diagnosis]:
    refused = tuple(stack.all_seen(CUBLAS_INVALID, CUDNN_INTERNAL, EXECUTION_FAILED, NO_ENGINE))
    if refused and stack.other_gpu and stack.other_gpu.through_zluda:
        evidence = (refused[0].origin, stack.other_gpu.origin)
        yield Diagnosis(ZLUDA_LACKS_CALL, "likely", evidence, explains=refused, impact=FATAL)


@cures(OTHER_GPU_OUT_OF_MEMORY)
def _smaller(case: Case) -> Iterator[Cure]:
    yield from cures_for(Case(case.stack, structs.replace(case.diagnosis, fault=MODEL_DOES_NOT_FIT)))
    if case.stack.other_gpu and case.stack.other_gpu.vendor == "Apple":
        yield Cure("Close other programs: a Mac's GPU shares its memory with them")
    if case.message_has("MPS backend out of memory"):
        summary = (
            "If little is lacking, raise PyTorch's limit from 1.7 times Metal's advice. The Mac then swaps, slowly"
        )
        yield Cure(summary, SetVariable("PYTORCH_MPS_HIGH_WATERMARK_RATIO", "2.0"))


@cures(OTHER_GPU_LACKS_FEATURE)
def _lacking(case: Case) -> Iterator[Cure]:
    if case.stack.seen(MPS_CHANNEL_LIMIT):
        yield Cure("Update macOS to 15.1 or later, which lifts that limit, and PyTorch with it")
    elif case.stack.seen(MPS_LACKS_OPERATOR):
        summary = "Set this before Python starts, so that the missing operations run on the CPU"
        yield Cure(summary, SetVariable("PYTORCH_ENABLE_MPS_FALLBACK", "1"))
    else:
        yield Cure("Convert the data and the model to float32 before they move to the GPU; NumPy's default is float64")
    yield Cure("Update the framework, or run on the CPU")


@cures(AMD_KERNEL_FAULTED)
def _faulted(case: Case) -> Iterator[Cure]:
    summary = "Run once with this set, so that the job stops at the call that really fails, and check its indices"
    yield Cure(summary, SetVariable("AMD_SERIALIZE_KERNEL", "3"))
    yield Cure("If that call is a library's, choose another attention back end or update the ROCm build")


@cures(MIOPEN_CACHE_UNUSABLE)
def _local_cache(case: Case) -> Iterator[Cure]:
    folder = 'd="$(mktemp -d)"; export MIOPEN_USER_DB_PATH="$d" MIOPEN_CUSTOM_CACHE_DIR="$d"'
    summary = "On each node, point MIOPEN_USER_DB_PATH and MIOPEN_CUSTOM_CACHE_DIR at a local, writable folder"
    yield Cure(summary, *([Run(folder)] if case.stack.shell == "posix" else []))


@cures(AMD_PEERS_UNREACHABLE)
def _without_peers(case: Case) -> Iterator[Cure]:
    yield Cure("Have RCCL pass the data through the computer's memory", SetVariable("NCCL_P2P_DISABLE", "1"))
    yield Cure("Leave an integrated GPU out of HIP_VISIBLE_DEVICES, and start a container with --ipc=host")
