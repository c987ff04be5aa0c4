"""The program breaks one of its framework's rules on types, gradients, tracing or CUDA graphs.

Sources: the Python files and binaries of PyTorch, JAX, Keras and flash-attention, and CUDA's own error strings.
"""

from collections.abc import Iterator

from cudamend.findings.cure import Case, Cure, cures
from cudamend.findings.fault import Fault
from cudamend.findings.program.devices import ON_GPU
from cudamend.findings.program.job_inputs import advice_for
from cudamend.model.causes import MEMORY_CAUSES
from cudamend.model.message import Message, unless, wording

# The name of a header that comes with neither CUDA nor a library that compiles through NVRTC.
OTHER_HEADER = r"\"(?!cu|nv|crt/|thrust/|cooperative|mma|sm_|vector_|device_|driver_|builtin_|host_|math_c|library_t)"
# Such as position ids, or the statistics of a batch norm. No operation made it.
_A_BUFFER = r": \[torch\.cuda\.(?:LongTensor \[[\d, ]+|\w+Tensor \[\d+)\]\] is at version"

FRAMEWORK_MISUSED = Fault(
    "framework-misused", "code-or-data", "The program asks its framework for something that it does not allow",
    "The framework checked a call and refused it. Such errors often mention CUDA, but the GPU and its libraries work.",
    example="RuntimeError: element 0 of tensors does not require grad and does not have a grad_fn",
    messages=[Message(
        "framework-misused",
        wording(
            "expected mat1 and mat2 to have the same dtype", "expected m1 and m2 to have the same dtype",
            "Expected query, key, and value to have the same dtype", "Index put requires the source and destination",
            "can't be cast to the desired output type", "fp16 and bf16 data type",
            "Got unsupported ScalarType",
            "requires arguments to have the same dtypes", mistake="types",
        ),
        wording("to have one of the following scalar types", after=r"(?!: Long)", mistake="types"),
        wording("to have one of the following scalar types", after=": Long", mistake="indices"),
        wording("should be the same", before=r"and bias type \([\w:. ]+\) ", mistake="types"),
        wording("and weight type", before=f"{ON_GPU} ", after=f" {ON_GPU}", mistake="types"),
        wording("Q must be fp16/bf16", mistake="types"),
        wording("Must flatten tensors with uniform dtype", mistake="one-type"),
        wording("not implemented for", after=r" '(?:Long|Int|Short|Byte|Char|Bool)'", mistake="integers"),
        wording("cuFFT only supports dimensions whose sizes are powers of two", mistake="half-fft"),
        wording("unscale_() has already been called on this optimizer", mistake="unscaled"),
        # With warn_only=True the same words are only a warning.
        wording("does not have a deterministic implementation, but you set", after=unless("warn_only=True\\)'", 60),
                mistake="determinism"),
        wording("No backend type associated with device type cpu", mistake="collective"),
        wording("Bad address", before=r"gloo/transport/.{0,60}(?:writev|read).{0,60}", mistake="gloo"),
        wording("failed to find a local CPU device to place the inputs on", mistake="platforms"),
        wording("not implemented for", before=r"nll_loss\w+\W{1,3}", after=r" '(?:Float|Double)'", mistake="labels"),
        wording("without overflow", before=r"cannot be converted to type (?:\w+::)?Half ", mistake="overflow"),
        wording("Attempted step but _scale is None", "Attempted unscale_ but _scale is None", mistake="unscaled-loss"),
        wording("does not allow for gradient clipping because it performs unscaling", mistake="fused"),
        wording("Double backwards is not supported for CuDNN RNNs", mistake="rnn"),
        wording("param_groups' capturable is False", mistake="capturable"),
        wording("got mixed torch.Tensor and DTensor", mistake="unsharded"),
        wording(
            "Tensors must be contiguous", "more than one element of the written-to tensor refers to a single memory",
            mistake="layout",
        ),
        wording("RNG state must be a torch.ByteTensor", mistake="generator"),
        wording("Array has been deleted with shape", mistake="donated"),
        wording("arange's range must be a power of 2", mistake="block"),
        wording(
            "Index out of bounds in ConfigTokenizer", "Unrecognized CachingAllocator option",
            "Error parsing CachingAllocator settings", mistake="allocator",
        ),
        wording("Unrecognized key", after=r" '\w+' in \w+ allocator config", mistake="allocator"),
        wording("is not deterministic because it uses CuBLAS", before=r"Error: .{0,250}", mistake="workspace"),
        wording("but expected", before=r"Found dtype \w+ ", mistake="types"),
        wording("Attempting to unscale FP16 gradients", mistake="half-weights"),
        wording("are unsafe to autocast", mistake="sigmoid"),
        wording(
            "does not require grad and does not have a grad_fn", "No inf checks were recorded for this optimizer",
            "optimizer got an empty parameter list", "No gradients provided for any variable", mistake="no-gradient",
        ),
        wording("Trying to backward through the graph a second time", mistake="twice"),
        wording(
            "is being used in an in-place operation", "is a view and is being modified inplace", mistake="in-place",
        ),
        wording("has been modified by an inplace operation", after=f"(?!{_A_BUFFER})", mistake="in-place"),
        wording("has been modified by an inplace operation", after=_A_BUFFER, mistake="buffer"),
        wording("grad can be implicitly created only for scalar", "Gradient only defined for scalar-output",
                mistake="scalar"),
        wording("Can't call numpy() on Tensor that requires grad", mistake="detach"),
        wording("Inference tensors cannot be saved for backward", "Inplace update to inference tensor outside",
                mistake="inference"),
        wording("only dense CPU tensors can be pinned", mistake="pinning"),
        wording("'lengths' argument should be a 1D CPU int64 tensor", mistake="lengths"),
        wording("Pointer argument", after=r".{0,20}cannot be accessed from Triton", mistake="device"),
        wording("Expected all tensors to be on", after=r" (?:a )?(?:GPU|CUDA)", mistake="device"),
        wording("requires CUDA", "requires a CUDA", "requires NVIDIA CUDA", after=r" "
        r"(?:\w+ )?tensors?\b", mistake="device"),
        wording("is not on the expected device", "must be a CUDA tensor", "must be on CUDA", mistake="device"),
        wording(
            "operation not permitted when stream is capturing", "failed due to a previous error during capture",
            "during CUDA graph capture unless the CPU tensor is pinned", mistake="capture",
        ),
        wording("output of CUDAGraphs that has been overwritten by a subsequent run", mistake="replay"),
        wording(
            "Attempted boolean conversion of traced array", "Abstract tracer value encountered where concrete value",
            "was called on traced array", "Array boolean indices must be concrete",
            "Shapes must be 1D sequences of concrete values", "Slice entries must be static integers",
            "Non-hashable static arguments are not supported", mistake="tracing",
        ),
        wording("Encountered an unexpected tracer", mistake="leak"),
        wording("JAX arrays are immutable", mistake="immutable"),
        wording("carry input and carry output must have", mistake="carry"),
        wording("A KerasTensor cannot be used as input to a", mistake="symbolic"),
        wording("are decorated with `@keras.saving.register_keras_serializable", mistake="custom"),
        order=1244, follows=(*MEMORY_CAUSES, "gpu-unsupported", "cpu-only-build"),
    ), Message(
        "host-header-in-kernel",
        wording("catastrophic error: cannot open source file", after=f" {OTHER_HEADER}", mistake="header"),
        order=679,
    )],
)  # fmt: skip
_ADVICE = {
    "types": "Give the model and its inputs the types that the line expects, with .to(dtype), or run under autocast",
    "indices": "Indices have to be integers. Pass .long() to the embedding, and do not cast token ids to a float type",
    "one-type": "Cast all the parameters to one type before FSDP wraps the model, adapters included",
    "integers": "That operation has no kernel for integers. Give it .float() inputs; class labels alone are .long()",
    "half-fft": "Cast the signal to float32 before the FFT, outside autocast",
    "unscaled": "Unscale or clip the gradients once for each optimizer step. With accumulation in Accelerate, do it "
    "under `if accelerator.sync_gradients:`",
    "determinism": "Call torch.use_deterministic_algorithms(True, warn_only=True); in Lightning, deterministic='warn'",
    "collective": "NCCL takes only tensors on the GPU. Move this one there before the collective call",
    "gloo": "Gloo sends and receives only tensors in RAM. Pass it .cpu() tensors, or use NCCL",
    "platforms": "Callbacks run on the CPU. Set JAX_PLATFORMS=cuda,cpu, or leave that variable out",
    "header": "NVRTC has no headers of C or C++. Remove that #include from the kernel, or take its twin from "
    "<cuda/std/...>. For a header of your own, pass its folder as an -I option. If the kernel is a package's, "
    "upgrade that package",
    "labels": "Class labels have to be integers. Pass target.long()",
    "overflow": "A constant such as -1e9 is too large for float16. Use torch.finfo(tensor.dtype).min, or bfloat16",
    "unscaled-loss": "Call scaler.scale(loss).backward(), or in Accelerate accelerator.backward(loss)",
    "fused": "Take fused=True off the optimizer, or train in bf16",
    "rnn": "Run that layer's forward pass under torch.backends.cudnn.flags(enabled=False)",
    "capturable": "Give the optimizer capturable=True",
    "unsharded": "Some tensors are sharded and some are not. Call fully_shard on the whole model too, after its "
    "layers, and make the optimizer after that",
    "layout": "Pass that call a .contiguous() tensor, and not a slice or the result of expand()",
    "generator": "The saved random state was loaded onto the GPU. Load the checkpoint with map_location='cpu'",
    "donated": "The array was donated to a jitted function. Use that function's result, or copy the array before",
    "block": "Round the block size up with triton.next_power_of_2, and mask the rest",
    "allocator": "Correct PYTORCH_CUDA_ALLOC_CONF, or remove it. It holds name:value pairs with commas between them, "
    "and expandable_segments needs PyTorch 2.1",
    "workspace": "Set the variable CUBLAS_WORKSPACE_CONFIG=:4096:8 before Python starts",
    "half-weights": "Mixed precision needs the trained weights in float32. Load or cast them so, or train in bf16",
    "sigmoid": "Drop the last sigmoid, and use BCEWithLogitsLoss",
    "no-gradient": "No trainable weight leads to the loss. Look for frozen weights, no_grad, detach or argmax. With "
    "adapters and gradient checkpointing, call model.enable_input_require_grads()",
    "twice": "Detach what is carried from one step to the next, and call backward once for each forward pass",
    "in-place": "Replace the in-place operation, such as += or inplace=True. "
    "torch.autograd.set_detect_anomaly(True) shows which tensor it changes",
    "buffer": "Under DistributedDataParallel, each forward pass rewrites the model's buffers: if there are two before "
    "backward, pass broadcast_buffers=False. Otherwise clone the tensor that is changed in place, which "
    "torch.autograd.set_detect_anomaly(True) shows",
    "scalar": "Reduce the loss to one number, with mean or sum",
    "detach": "Call .detach().cpu() before .numpy()",
    "inference": "Use no_grad in place of inference_mode there, or clone the tensor outside it",
    "pinning": "Have the dataset return CPU tensors, or set pin_memory=False",
    "lengths": "Pass lengths.cpu()",
    "device": "Move the model and every input to the GPU before this call, and offload no layer to the CPU",
    "capture": "Something synchronised, or failed, while a CUDA graph was recorded. Run once without graphs "
    "(--enforce-eager in vLLM), and keep .item(), .cpu() and printing out of the recorded code",
    "replay": "Clone the compiled function's output, or call torch.compiler.cudagraph_mark_step_begin() before each",
    "tracing": "Under jit, a value cannot steer Python or set a shape. Use jnp.where or lax.cond, or mark a hashable "
    "argument with static_argnums",
    "leak": "Return the value from the transformed function, and do not store it outside",
    "immutable": "Write x = x.at[index].set(value)",
    "carry": "Have the loop's body return the shapes and types that it is given",
    "symbolic": "Use keras.ops there, or put the call into a layer",
    "custom": "Import the model's own classes before loading it, or pass them in custom_objects",
}


@cures(FRAMEWORK_MISUSED)
def _correct(case: Case) -> Iterator[Cure]:
    yield Cure(advice_for(case, _ADVICE))
