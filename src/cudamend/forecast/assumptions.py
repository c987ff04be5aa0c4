"""What a forecast takes for granted and what it leaves out, in sentences."""

from collections.abc import Iterator

from msgspec.structs import replace

from cudamend.forecast.activations import promoted, unfused_attention
from cudamend.forecast.config import Config, has_other_towers
from cudamend.forecast.demand import demand_of
from cudamend.forecast.job import MIB, Card, Job
from cudamend.forecast.training import trained_parameters
from cudamend.forecast.weights import NF4_BITS, Model, expert_weights
from cudamend.model.words import memory_size

_PRECISIONS = {
    "fp32": "The model is in fp32",
    "bf16": "The model is loaded in bf16, without an fp32 copy",
    "fp16": "The model is loaded in fp16, without an fp32 copy",
    "mixed": "The weights that are not quantised stay in fp32, and autocast computes in half precision",
}
_OPTIMIZERS = {
    "adamw": "PyTorch's default AdamW", "adamw-fused": "the fused AdamW", "adamw-8bit": "bitsandbytes's 8-bit AdamW",
    "adafactor": "Adafactor", "sgd": "SGD without momentum",
}  # fmt: skip
_TARGETS = {"default": "the queries and values", "attention": "the attention", "all-linear": "all linear layers"}
STRATEGIES = {"fsdp": "FSDP", "ddp": "DDP", "zero1": "ZeRO-1", "zero2": "ZeRO-2", "zero3": "ZeRO-3"}


def assumptions(config: Config, model: Model, job: Job, card: Card | None) -> Iterator[str]:
    architecture = model.architecture
    if card and card.larger_variants:
        yield f"The GPU is the smallest of that name. For another, add its size, as in {card.larger_variants[-1]}GB"
    if card and card.before_ampere and job.precision == "bf16":
        yield "This GPU has no bf16, so use fp16, which takes the same memory"
    if card and card.before_ampere and job.method == "full" and job.weight_bytes == 2:
        yield "Weights in fp16 mostly diverge when they are trained themselves. That takes --precision mixed"
    if card and card.before_ampere and (job.fp8_cache or job.quantization == "fp8"):
        yield "Your vLLM has fp8 kernels for this GPU, which most releases lack before Ampere"
    if model.bits:
        yield f"The checkpoint is quantised, to {model.bits:.2g} bits for a weight"
    if architecture and has_other_towers(config):
        yield "The input is text. Images and sound need more"
    if architecture and architecture.longest_context and job.context > architecture.longest_context:
        yield f"The model is stretched beyond the {architecture.longest_context:,} tokens of its config"
    if architecture and architecture.learned_positions and job.context == architecture.longest_context:
        yield f"Sequences are cut at {job.context:,} tokens, since the model has no more positions"
    yield from _serving(job, card) if job.method == "serve" else _training(model, job, card)


def _serving(job: Job, card: Card | None) -> Iterator[str]:
    weights = f"the weights in {job.quantization}, " if job.quantization else ""
    cache = "fp8" if job.fp8_cache else job.precision
    yield f"vLLM serves it, with {weights}the cache in {cache}, and every request full"
    if card and card.free_bytes < card.total_bytes * job.utilization:
        share = int(100 * card.free_bytes / card.total_bytes) / 100
        yield f"It gets --gpu-memory-utilization {share:g}, since it will not start with more than is free"
    else:
        yield f"It may use {job.utilization:.0%} of the GPU (--gpu-memory-utilization), and fills that with cache"
    if job.utilization > Job().utilization:
        yield "The rest has room for CUDA graphs and the sampler's warm-up. If the start fails, lower --max-num-seqs"


def _training(model: Model, job: Job, card: Card | None) -> Iterator[str]:
    architecture = model.architecture
    yield f"{_PRECISIONS[job.precision or 'fp32']}, and the optimizer is {_OPTIMIZERS[job.optimizer]}"
    if job.method == "qlora":
        prepared = "is" if job.precision == "mixed" else "is not"
        yield f"The layers' matrices are in 4 bits, and prepare_model_for_kbit_training() {prepared} called"
    if architecture:
        kernel = "FlashAttention" if job.attention == "flash" else job.attention
        yield (
            f"Attention is {kernel}, checkpointing is {'on' if job.checkpointing else 'off'}, and gradients are "
            f"{'' if job.accumulation else 'not '}accumulated"
        )
        if any(unfused_attention(architecture, layer, job, card) for layer in architecture.layers):
            where = "in fp32" if job.precision == "fp32" else "on this GPU"
            yield f"A batch has no padding. Then sdpa has no fused kernel for this model {where}, and keeps all scores"
        if any(promoted(architecture, layer, job) for layer in architecture.layers):
            yield "Autocast is on, as under Trainer's bf16=True or fp16=True. Without it the activations are smaller"
    if architecture and job.method != "full":
        yield f"LoRA of rank {job.rank} on {_TARGETS[job.targets]} trains {trained_parameters(model, job):,} parameters"
    if job.method == "qlora" and not model.bits and (experts := expert_weights(model, are_linears=True)):
        more = memory_size(experts * (job.weight_bytes - NF4_BITS / 8) / MIB)
        yield f"transformers 4 loads the model. In 5, bitsandbytes leaves the experts whole, which adds {more}"
    if architecture and architecture.encoder:
        yield "The head is a small classifier"
    if job.gpus > 1 and job.strategy == "fsdp":
        plain = memory_size(demand_of(model, replace(job, strategy="ddp"), card).needed / MIB)
        yield f"FSDP shards each layer. With DDP, which Trainer uses unless told otherwise, each GPU needs {plain}"


def not_counted(model: Model, job: Job) -> tuple[str, ...]:
    if model.architecture:
        return ()
    if job.method == "serve":
        return "the KV cache", "the working memory"
    return ("the activations", "the logits", *(() if job.method == "full" else ("the adapters",)))
