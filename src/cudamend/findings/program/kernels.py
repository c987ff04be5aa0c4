"""A kernel fails because of what the program gave it."""

from collections.abc import Iterator

from cudamend import frameworks
from cudamend.catalog.messages import cuda_error
from cudamend.findings.conditions import also_seen
from cudamend.findings.cure import Case, Cure, adapts, cures
from cudamend.findings.fault import Fault
from cudamend.findings.messages.driver import OTHER_XID, PROGRAM_XID
from cudamend.findings.messages.kernels import (
    CUBLAS_INVALID,
    CUBLAS_START,
    CUDNN_BAD_PARAMETER,
    CUDNN_INTERNAL,
    EXECUTION_FAILED,
    ILLEGAL_ACCESS,
    LAUNCH_FAILED,
    LAUNCH_WRAPPER,
    NO_ALGORITHM,
    NOT_A_NUMBER,
    UNKNOWN_ERROR,
)
from cudamend.findings.weights import Strength, Weight
from cudamend.model.actions import SetVariable
from cudamend.model.message import Message, unless, wording
from cudamend.model.stack import Stack, Symptom

WORKS_ON_CPU = Message(
    "works-on-cpu",
    wording(
        "on the CPU", "on CPU", "with CPU", "with the CPU", before=r"(?:works|worked|fine|runs|trains|OK)(?: \w+){0,3} "
    ),
    circumstantial=True,
)

_WORKS_ON_CPU = Weight(also_seen(WORKS_ON_CPU), Strength.AGAINST, "made-up-works-on-cpu")


def _never_asserts(stack: Stack, _: Symptom) -> bool:
    return any(not framework.asserts_indexes for framework in frameworks.in_question(stack)[:1])


INDEX_OUT_OF_RANGE = Fault(
    "index-out-of-range", "code-or-data", "A label or an index is out of range",
    "A kernel checked its input and stopped: mostly a class label that is not below the number of classes, or a token "
    "past the end of an embedding. Every later CUDA call then fails too, under other names.",
    example="Assertion `t >= 0 && t < n_classes` failed.\nRuntimeError: CUDA error: device-side assert triggered",
    messages=[
        Message(
            "index-assertion", "srcIndex < srcSelectDimSize", "t >= 0 && t < n_classes",
            "cur_target >= 0 && cur_target < n_classes",
            wording("index out of bounds", after="(?! in ConfigTokenizer)"),
            "which is outside the valid range of", "totalElements <= srcSize",
            "gather kernel index out of bounds", "idx_dim >= 0 && idx_dim < index_size", "index out of range in self",
            "Assertion `index >= -sizes", "indices element out of data bounds",
            wording("is not in", before=r"indices\[[\d,]+\] = -?\d+ ", after=r" \[0"),
            order=890, sure=True, proves="cuda-started",
        ),
        Message(
            "device-assert", "device-side assert triggered", "CUDA_ERROR_ASSERT", "cudaErrorAssert", cuda_error(710),
            order=900, follows=("code-or-data",), proves="cuda-started",
        ),
    ],
    suspect_in={CUBLAS_START: 2, EXECUTION_FAILED: 2.5},
    advice="Check that labels run from 0 to the number of classes less one, and that token ids and positions fit "
    "their embeddings",
    weights=[
        (
            Weight(_never_asserts, Strength.AGAINST, "a-008"),
            Weight(lambda _, seen: "ALLOC_FAILED" not in seen.origin.text, Strength.SLIGHTLY_FOR, "pt-067"),
        ),
        _WORKS_ON_CPU,
    ],
)  # fmt: skip
ILLEGAL_MEMORY_ACCESS = Fault(
    "illegal-memory-access", "code-or-data", "A kernel read or wrote outside its memory",
    "This is mostly a bad index, a tensor on the wrong device, or a bug in a custom kernel. It is reported at a later "
    "call than the one that caused it.",
    example="RuntimeError: CUDA error: an illegal memory access was encountered",
    suspect_in={
        OTHER_XID: 1, ILLEGAL_ACCESS: 6, PROGRAM_XID: 3, LAUNCH_FAILED: 3, UNKNOWN_ERROR: 1, CUDNN_INTERNAL: 1.5,
    },
)  # fmt: skip
BAD_SHAPE_OR_TYPE = Fault(
    "bad-shape-or-type", "code-or-data", "A tensor's shape or type does not suit the operation",
    "The GPU's libraries report an empty tensor, a wrong number of channels or an unsupported layout as their own "
    "failure. The CPU gives a clearer message for the same input.",
    example="InvalidArgumentError: input depth must be evenly divisible by filter depth: 4 vs 3",
    messages=[Message(
        "bad-shape", "could not convert BatchDescriptor", "Check failed: cudnnSetTensorNdDescriptor",
        "Check failed: cudnnSetFilterNdDescriptor", "does not support grouped convolutions",
        "input depth must be evenly divisible by filter depth", "Depth of input must be a multiple of depth of filter",
        "mat1 and mat2 shapes cannot be multiplied", "Incompatible shapes", "Dimensions must be equal",
        "ConcatOp : Dimension", "is incompatible with the layer", "incompatible shapes for broadcasting",
        "size mismatch, m1", "Sizes of tensors must match", "Matrix size-incompatible",
        "Tried to allocate more than 1EB memory", "invalid configuration argument",
        wording("out of resource: shared memory", before=r"(?<!Autotuning failed with )"),
        "logits and labels must have the same", "Input to reshape is a tensor with", "must match the size of tensor",
        "Given groups=1, weight of size", "mask that does not correspond to right-padded",
        "Got invalid dimensions for input", "no supported kernel for GPU devices is available",
        "not implemented for 'Half'", "not implemented for 'BFloat16'", "expected scalar type",
        "must have the same dtype", "Negative dimension size caused by", "work_element_count must be >= 0",
        "work_element_count > 0", "Expected input batch_size", "XLA compilation requires that operator arguments",
        "Detected unsupported operations when trying to compile graph", "A deterministic GPU implementation of",
        "Unexpected input data type", "too many resources requested for launch", "cudaErrorInvalidConfiguration",
        "cudnn RNN backward can only be called in training mode",
        "is invalid for input of size", "must match the existing size", "stack expects each tensor to be equal size",
        "Expected size for first two dimensions of batch2 tensor", "Given normalized_shape=",
        "must be the same as input size", "Kernel size can't be greater than actual input size",
        "Output size is too small", "Expected more than 1 value per channel when training",
        "cannot be broadcast to indexing result of shape", "doesn't match the broadcast shape",
        "cannot reshape tensor of 0 elements", "Dimension out of range (expected to be in range of",
        "Tensors must have same number of dimensions", "input.size(-1) must be equal to input_size",
        "0D or 1D target tensor expected", "only batches of spatial targets supported",
        "view size is not compatible with input tensor's size and stride", "canUse32BitIndexMath",
        "input tensor must fit into 32-bit index math", "requires contracting dimensions to have the same shape",
        "got inconsistent sizes for array axes to be mapped", "Arguments `target` and `output` must have the same",
        "Data cardinality is ambiguous", "Image features and image tokens do not match",
        "does not satisfy any optimization profiles",
        "is outside the TensorRT optimization profile", "required broadcastable shapes",
        "chunk expects at least a 1-dimensional tensor", "tf2xla conversion failed while converting",
        wording("assertion failed", after=unless("maximum box coordinate|Unable to decode bytes", 6) + r": ?\["),
        order=940,
    )],
    suspect_in={NO_ALGORITHM: 2, CUBLAS_INVALID: 2, CUDNN_BAD_PARAMETER: 5, LAUNCH_WRAPPER: 1},
    advice="Print the shapes and types that reach the failing layer: look for a size of 0, or a number of channels "
    "that the model does not expect",
    weights=[_WORKS_ON_CPU],
)  # fmt: skip
KERNEL_TIMED_OUT = Fault(
    "kernel-timed-out", "code-or-data", "A kernel ran longer than the display's watchdog allows",
    "On a GPU that also drives a screen, the system stops any kernel that runs for more than a few seconds.",
    example="RuntimeError: CUDA error: the launch timed out and was terminated",
    messages=[Message(
        "launch-timeout", "the launch timed out and was terminated", "CUDA_ERROR_LAUNCH_TIMEOUT",
        "cudaErrorLaunchTimeout",
        order=1080, follows=("gpu-fault",),
    )],
    advice="Give each step less work, or run on a GPU that drives no screen",
)  # fmt: skip
LOSS_NOT_A_NUMBER = Fault(
    "loss-not-a-number", "code-or-data", "The loss became NaN",
    "This mostly comes from the learning rate or the data: boxes outside 0 to 1 or with swapped corners, or labels "
    "past the number of classes. A CUDA 10 build on an RTX 30 or later card does it too.",
    example="InvalidArgumentError: Loss is inf or nan. : Tensor had NaN values",
    suspect_in={NOT_A_NUMBER: 4},
    advice="Lower the learning rate, and check the labels and inputs for values out of range",
    weights=[_WORKS_ON_CPU],
)  # fmt: skip


NOT_A_PROBABILITY = Fault(
    "not-a-probability", "code-or-data", "Binary cross-entropy was given a value that is not between 0 and 1",
    "BCELoss takes probabilities. Raw logits stop it at once, and so does a NaN from a model that has diverged.",
    example="Assertion `input_val >= zero && input_val <= one` failed.",
    messages=[Message(
        "probability-assertion", "input_val >= zero && input_val <= one", "all elements of input should be between 0",
        "target_val >= zero && target_val <= one", "all elements of target should be between 0",
        order=888, sure=True,
    )],
    advice="Give the raw logits to BCEWithLogitsLoss, with no sigmoid before it. If the job had trained for a while, "
    "the output became NaN: lower the learning rate, and check the inputs",
)  # fmt: skip
OUTPUT_NOT_A_NUMBER = Fault(
    "output-not-a-number", "code-or-data", "The model's output holds NaN or infinity, so no token can be drawn",
    "Most often a model that was trained in bfloat16 overflows in float16. Wrong padding does it too, and so do faulty "
    "transfers between the GPUs of a model that is spread over several.",
    example="RuntimeError: probability tensor contains either `inf`, `nan` or element < 0",
    messages=[Message("probabilities-invalid", "probability tensor contains either", order=889)],
    advice="Load the model in bfloat16, or in float32 on a GPU without that, and pad on the left. If it is spread over "
    "several GPUs, try it on one. If the job also trains the model and got through some steps, the training has "
    "diverged: lower the learning rate, and clip the gradients",
)  # fmt: skip


@adapts(NOT_A_PROBABILITY)
def _targets(case: Case, general: list[Cure]) -> list[Cure]:
    scale = Cure("The targets have to lie between 0 and 1. Divide a mask of 0 and 255 by 255, and turn -1 into 0")
    return [scale] if case.message_has("target") else general


@cures(INDEX_OUT_OF_RANGE, BAD_SHAPE_OR_TYPE, ILLEGAL_MEMORY_ACCESS)
def _locate(case: Case) -> Iterator[Cure]:
    summary = "Run once with this set, so that the traceback points at the call that really fails"
    yield Cure(summary, SetVariable("CUDA_LAUNCH_BLOCKING", "1"))
