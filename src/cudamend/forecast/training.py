"""What one GPU holds at each point of a training step, once the optimizer has its state.

Sources: torch.optim, DistributedDataParallel, FSDP, PEFT, bitsandbytes, and DeepSpeed's ZeRO with its defaults.
"""

from msgspec.structs import replace

from cudamend.forecast import activations
from cudamend.forecast.architecture import Architecture
from cudamend.forecast.job import MIB, Card, Job, Moment
from cudamend.forecast.weights import Model, weight_bytes

ACTIVATIONS, LOGITS, OPTIMIZER_STATE = "activations", "logits", "optimizer's state"
_WEIGHTS, _GRADIENTS, _COPIES, _BUFFERS = "weights", "gradients", "copies of weights", "buffers between GPUs"
_FP32 = 4
_WORKSPACES = 66 * MIB  # cuBLAS has one for the forward pass and one for the backward pass; these are Hopper's
_ZERO_BUCKET = 500_000_000  # values
# Tensors of many sizes come and go in a pass, and leave gaps in the allocator's blocks. Weights and states stay put.
_LEAST_GAPS, _GAPS_IN_ALL, _GAPS_IN_A_PASS = 256 * MIB, 0.05, 0.2


def trained_parameters(model: Model, job: Job) -> int:
    if job.method == "full":
        return model.parameters
    edges, architecture = 0, model.architecture
    for layer in architecture.layers if architecture else ():
        edges += layer.repeats * sum(linear.inputs + linear.outputs for linear in activations.adapted(layer, job))
        if architecture and layer.experts and activations.adapts_experts(layer, job):
            edges += layer.repeats * layer.experts.number * 3 * (architecture.hidden + layer.experts.width)
    return edges * job.rank


def moments(model: Model, job: Job, card: Card | None) -> list[Moment]:
    strategy = job.strategy if job.gpus > 1 else None
    shards_weights, is_zero = strategy in ("fsdp", "zero3"), strategy in ("zero1", "zero2", "zero3")
    trained, full = trained_parameters(model, job), job.method == "full"
    share = trained / (job.gpus if strategy not in (None, "ddp") else 1)  # of which this GPU holds the state
    # FSDP and DeepSpeed cast the whole model, and so compute without autocast.
    inner = replace(job, precision="bf16") if job.precision == "mixed" and strategy not in (None, "ddp") else job
    held = inner if is_zero else job
    size = held.weight_bytes if full else _FP32
    weights = (weight_bytes(model, held) + (0 if full else trained * size)) / (job.gpus if shards_weights else 1)
    gradients = size * (trained if strategy == "zero1" else share)
    state, scratch = _optimizer(model, job, share, _FP32 if is_zero else size)
    if is_zero:  # it steps on an fp32 copy of its share, with fp32 gradients
        state, scratch = state + _FP32 * share, scratch + _FP32 * share
    # DDP reduces in buckets that copy all gradients, and ZeRO in one bucket.
    buckets = gradients if strategy == "ddp" else min(trained, _ZERO_BUCKET) * size if is_zero else 0
    always = {_WEIGHTS: weights + _WORKSPACES, OPTIMIZER_STATE: state, _BUFFERS: buckets}
    step = _moment("the optimizer's step", {**always, _GRADIENTS: gradients, "optimizer's scratch": scratch})
    if model.architecture is None:
        return [step]
    always[_GRADIENTS] = gradients if job.accumulation or strategy == "zero3" else 0
    passes = _passes(model, model.architecture, inner, card, always, gradients, shards_weights)
    gaps = _gaps_among_states(model.architecture, job, state + gradients) if full else 0
    return [moment._replace(reserve=moment.reserve + gaps) for moment in (*passes, step)]


def _gaps_among_states(architecture: Architecture, job: Job, size: float) -> float:
    """The first gradients and states are cut out of the blocks that the logits left, which no logits then fit."""
    logits = 0 if architecture.encoder else job.batch * job.context * architecture.vocabulary * _FP32
    return _GAPS_IN_ALL * size + min(size, logits)


def _optimizer(model: Model, job: Job, count: float, size: int) -> tuple[float, float]:
    """Return the bytes of its state, and of what it allocates during a step."""
    largest = min(count, model.architecture.embedding if model.architecture else 0)
    embedding = largest * count / model.parameters if job.method == "full" else 0
    return {
        "adamw": (2 * size * count, size * count),  # its foreach kernels take the root of every second moment at once
        "adamw-fused": (2 * size * count, 0),
        "adamw-8bit": ((2 + 8 / 256) * count + 6 * embedding, 0),  # Trainer keeps the embedding's state in fp32
        "adafactor": (0.004 * count, 4 * _FP32 * largest),  # a row and a column for a matrix; one tensor at a time
        "sgd": (0, 0),
    }[job.optimizer]


def _passes(
    model: Model, architecture: Architecture, job: Job, card: Card | None, always: dict[str, float],
    gradients: float, gathers: bool,
) -> list[Moment]:  # fmt: skip
    tokens, full, layers = job.batch * job.context, job.method == "full", architecture.layers
    kept = {layer: activations.kept_on_a_gpu(architecture, layer, job, card) for layer in layers}
    one_layer = tokens * max(kept[one] + activations.backward_work(architecture, one, job, card) for one in layers)
    inputs: float = tokens * architecture.depth * architecture.hidden * job.weight_bytes
    if job.checkpointing:
        stack, at_top = inputs, inputs + one_layer
    else:
        stack = tokens * sum(layer.repeats * kept[layer] for layer in layers)
        at_top = stack + one_layer - tokens * max(kept.values())
    outside = tokens * activations.kept_outside_layers(architecture, job)
    head = 0 if architecture.encoder or not full else architecture.embedding * job.weight_bytes
    largest_layer = max(map(architecture.matrices, layers))
    copies, copies_in_backward = _copies(model, architecture, job, largest_layer)
    forward = backward = always[_BUFFERS]
    if gathers:  # the embedding and the head stay whole, and the next layer is fetched while one computes
        whole = weight_bytes(model, job) - (model.parameters - architecture.quantisable) * job.weight_bytes
        layer_bytes, root = whole * largest_layer / architecture.quantisable, architecture.outside_layers
        forward += root * job.weight_bytes + layer_bytes
        backward = forward + layer_bytes + (root + 2 * largest_layer) * job.weight_bytes * full
    loss = {ACTIVATIONS: stack + outside, LOGITS: tokens * activations.logits_at_loss(architecture, job)}
    start = {ACTIVATIONS: at_top, _GRADIENTS: always[_GRADIENTS] + head, _COPIES: copies_in_backward}
    # The embedding's gradient is made anew, and is then added to the head's, or to that of the last batch.
    second = 2 * head if architecture.tied else head * job.accumulation
    end = {ACTIVATIONS: one_layer, _GRADIENTS: gradients}
    if gathers and job.strategy == "fsdp" and not full:
        # To reshard frozen weights, FSDP hooks each layer's input, which keeps it and its gradient until the end.
        end[ACTIVATIONS] += 2 * inputs
    if second > one_layer:
        end |= {ACTIVATIONS: 0, _GRADIENTS: gradients + second}
    return [
        _moment("the loss", {**always, **loss, _COPIES: copies, _BUFFERS: forward}),
        _moment("the start of the backward pass", {**always, **start, _BUFFERS: backward}),
        _moment("the end of the backward pass", {**always, **end, _BUFFERS: backward}),
    ]


def _copies(model: Model, architecture: Architecture, job: Job, largest_layer: int) -> tuple[float, float]:
    """Return the bytes of the weights that are cast or dequantised, at the loss and in the backward pass."""
    head = 0 if architecture.encoder else architecture.embedding
    if job.method == "qlora" or model.bits:
        matrix = max(linear.size for layer in architecture.layers for linear in layer.linears)
        return 2 * head * (job.precision == "mixed"), matrix * job.compute_bytes
    merged, merged_in_backward = _merged_experts(architecture, job)
    if job.precision != "mixed":
        return merged, merged_in_backward
    if not job.checkpointing:
        return merged + 2 * (architecture.quantisable + head), merged_in_backward + 2 * architecture.quantisable
    # Autocast caches the casts of trained weights until the forward pass ends.
    return 2 * (architecture.quantisable * (job.method == "full") + head), merged_in_backward + 2 * largest_layer


def _merged_experts(architecture: Architecture, job: Job) -> tuple[float, float]:
    """transformers 5 holds a layer's experts in one tensor, and PEFT adapts that by adding to a copy of it."""
    adapted = [layer for layer in architecture.layers if activations.adapts_experts(layer, job)]
    one = max(map(architecture.expert_weights, adapted), default=0) * job.weight_bytes
    kept = 0 if job.checkpointing else sum(layer.repeats for layer in adapted) * one
    return kept, kept + one


def _moment(name: str, parts: dict[str, float]) -> Moment:
    passing = parts.get(ACTIVATIONS, 0) + parts.get(LOGITS, 0)
    return Moment(name, parts, _LEAST_GAPS + _GAPS_IN_ALL * sum(parts.values()) + _GAPS_IN_A_PASS * passing)
