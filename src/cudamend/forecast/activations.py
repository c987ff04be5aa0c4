"""The bytes that autograd keeps for one token, operation by operation, as transformers and PEFT write the layers."""

from cudamend.forecast.architecture import Architecture, Layer, Linear
from cudamend.forecast.job import Card, Job

_FP32 = 4
# The tensors that an activation function keeps beside its output. Some are written out as several operations.
_KEPT_BY = {"relu": 0, "gelu_new": 4, "gelu_fast": 7, "quick_gelu": 2}
_ADAPTED = {
    "default": ("query", "value", "qkv"),
    "attention": ("query", "key", "value", "qkv", "latent", "output"),
    "all-linear": ("query", "key", "value", "qkv", "latent", "output", "up", "down"),
}


def adapted(layer: Layer, job: Job) -> list[Linear]:
    """Return the matrices of a layer that get a LoRA adapter."""
    return [linear for linear in layer.linears if job.method != "full" and linear.role in _ADAPTED[job.targets]]


def adapts_experts(layer: Layer, job: Job) -> bool:
    return job.method != "full" and job.targets == "all-linear" and bool(layer.experts and layer.experts.are_linears)


def kept_by_layer(model: Architecture, layer: Layer, job: Job) -> float:
    norms = model.norms * _norm(model, model.hidden, job.weight_bytes, job)
    masks = model.dropouts * model.hidden
    return norms + masks + _inputs(model, layer, job) + _attention(model, layer, job) + _mlp(model, layer, job)


def kept_on_a_gpu(model: Architecture, layer: Layer, job: Job, card: Card | None) -> float:
    """`kept_by_layer`, which is the count on a CPU, and what CUDA's choice of kernels adds to it."""
    added = unfused_attention(model, layer, job, card) + promoted(model, layer, job)
    return kept_by_layer(model, layer, job) + added


def unfused_attention(model: Architecture, layer: Layer, job: Job, card: Card | None) -> float:
    """The extra bytes where sdpa has no fused kernel, and keeps its scores in fp32.

    Only the flash and cuDNN kernels take grouped keys, and they need half precision and Ampere or later.
    """
    attention = model.attention
    grouped = attention.kv_heads < attention.heads and not _is_masked(layer, job)
    if job.attention != "sdpa" or not grouped or not (job.precision == "fp32" or (card and card.before_ampere)):
        return 0
    fused = (attention.heads + attention.kv_heads) * (attention.key_size + attention.value_size) * job.compute_bytes
    output = attention.heads * attention.value_size * job.compute_bytes * (job.method == "full")
    scores = job.context * (2.25 if attention.dropout else 1)  # with the dropout's result and its mask
    return attention.heads * (scores + 2 * attention.key_size + attention.value_size) * _FP32 + output - fused


def promoted(model: Architecture, layer: Layer, job: Job) -> float:
    """The extra bytes of the steps that autocast runs in fp32. Trainer turns it on for half-precision weights too."""
    if job.weight_bytes != 2:
        return 0
    added = 6 * layer.width if model.activation == "gelu_new" else 0  # its cube, and the two steps after that
    if job.attention == "eager" and not model.attention.softmax_in_fp32:
        added += model.attention.heads * job.context * (2 if model.attention.dropout else 4)
    if model.norm != "layer":
        return added
    # Each trained matrix that follows a norm casts its output back for itself.
    casts = sum(linear.role in ("key", "value") for linear in layer.linears) if job.method == "full" else 0
    return added + 2 * model.hidden * (model.norms + casts)


def kept_outside_layers(model: Architecture, job: Job) -> float:
    """The last norm, the head's input, and the mask of the embedding's dropout."""
    head = model.hidden * job.compute_bytes if job.method == "full" else 0
    return _norm(model, model.hidden, job.weight_bytes, job) + head + (model.hidden if model.dropouts else 0)


def kept_logits(model: Architecture, job: Job) -> float:
    """The fp32 log-probabilities, and the tanh of capped logits."""
    return 0 if model.encoder else model.vocabulary * (_FP32 + job.compute_bytes * model.capped_logits)


def logits_at_loss(model: Architecture, job: Job) -> float:
    """Beside what is kept, two fp32 gradients are alive at once. Trainer has dropped the logits themselves by then."""
    return 0 if model.encoder else kept_logits(model, job) + model.vocabulary * 2 * _FP32


def backward_work(model: Architecture, layer: Layer, job: Job, card: Card | None) -> float:
    """The gradients that are alive at once while one layer is differentiated."""
    widest = max(layer.width, layer.experts.active * layer.experts.width if layer.experts else 0)
    mlp = 2 * widest * job.compute_bytes
    copies = 2 if job.attention == "eager" else 3 if unfused_attention(model, layer, job, card) else 0
    scores = copies * _FP32 * model.attention.heads * job.context
    return max(mlp, scores) + 2 * model.hidden * job.weight_bytes


def _norm(model: Architecture, width: int, size: int, job: Job) -> float:
    """A norm keeps its input, and, if its scale is trained, the normalised values."""
    kept, scaled = {
        "rms": (_FP32, size), "rms32": (_FP32, _FP32), "layer": (size, 0), "layer32": (2 * _FP32, _FP32),
        "bare32": (_FP32, 0),
    }[model.norm]  # fmt: skip
    return width * (kept + (scaled if job.method == "full" else 0))


def _inputs(model: Architecture, layer: Layer, job: Job) -> float:
    """A matrix that is trained keeps its input. Several share one, unless each has to cast it first."""
    full = job.method == "full"
    trained = list(layer.linears) if full else adapted(layer, job)
    adapters = 0 if full else len(trained) * job.rank * _FP32
    size = job.compute_bytes if full or job.precision == "mixed" else _FP32  # PEFT keeps its adapters in fp32
    if size == job.compute_bytes and job.attention != "eager" and not model.attention.copies_output:
        trained = [linear for linear in trained if linear.role != "output"]  # the fused kernel has kept that
    if size != job.weight_bytes:
        return adapters + size * sum(linear.inputs for linear in trained)
    return adapters + size * sum(inputs for _, inputs in {(_source(model, one), one.inputs) for one in trained})


def _source(model: Architecture, linear: Linear) -> str:
    if linear.role in ("output", "down"):
        return linear.role
    return "mlp" if linear.role == "up" and not model.parallel else "attention"


def _is_masked(layer: Layer, job: Job) -> bool:
    return job.attention == "sdpa" and layer.window is not None and job.context >= layer.window


def _attention(model: Architecture, layer: Layer, job: Job) -> float:
    attention, size = model.attention, job.compute_bytes
    masked = _is_masked(layer, job)
    # Only a fused kernel without a mask reads grouped keys and values as they are.
    kv_heads = attention.heads if masked or job.attention == "eager" else attention.kv_heads
    values = attention.heads * attention.key_size + kv_heads * (attention.key_size + attention.value_size)
    values += attention.beside_values if job.attention != "eager" and not masked else 0
    kept = values * size + _norm(model, attention.normed, size, job)
    if job.attention != "eager":
        return kept + attention.heads * (attention.value_size * size + _FP32) + masked * job.context * size
    softmax = _FP32 if attention.softmax_in_fp32 else job.weight_bytes
    cast = size + 1 if attention.dropout else size if size != softmax else 0
    return kept + attention.heads * job.context * (softmax + cast + attention.capped * size)


def _mlp(model: Architecture, layer: Layer, job: Job) -> float:
    # A gate's product keeps both its factors. ReLU keeps its output, which a trained matrix has kept already.
    tensors = _KEPT_BY.get(model.activation, 1) + (2 if model.gated else 0) or job.method != "full"
    # A matrix in 4 bits answers in the type of its input, whatever autocast says.
    kept = tensors * layer.width * (job.weight_bytes if job.method == "qlora" else job.compute_bytes)
    if experts := layer.experts:
        trained = job.method == "full" or adapts_experts(layer, job)
        each = (tensors + trained + 3 * experts.clamped) * experts.width + (2 + trained) * model.hidden
        router = _FP32 if experts.fp32_router else 0 if layer.width else job.compute_bytes
        kept += experts.active * each * job.weight_bytes  # autocast passes over the grouped product
        kept += experts.number * _FP32 + (job.method == "full") * model.hidden * router
    return kept
