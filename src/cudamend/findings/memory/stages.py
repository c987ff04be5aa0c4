"""The first cure for a shortage of GPU memory, by the frame in which it happened and the message's figures."""

import re
from collections.abc import Iterator

from cudamend.findings.cure import Case, Cure, adapts
from cudamend.findings.memory import figures
from cudamend.findings.memory.figures import MEMORY_GROWS, TORCH_MEMORY, WORKER_POOL
from cudamend.findings.memory.gpu import LITTLE_MIB, MEMORY_HELD_BY_OTHERS, MODEL_DOES_NOT_FIT
from cudamend.findings.memory.growth import GROWS, after_earlier_work
from cudamend.findings.memory.large_request import for_large_request
from cudamend.findings.memory.programs import server_in
from cudamend.findings.messages.memory import CACHE_DOES_NOT_FIT
from cudamend.findings.messages.programs import programs_in
from cudamend.frameworks import MEMORY_GROWTH
from cudamend.model.actions import SetVariable
from cudamend.model.failure import Stage
from cudamend.model.stack import Stack
from cudamend.model.words import lowered, memory_size

_IN_4_BITS = "quantization_config=BitsAndBytesConfig(load_in_4bit=True)"
_OFFLOAD = 'in zero_optimization, set "stage": 3 and "offload_optimizer": {"device": "cpu"}'
_STATE = "The optimizer's state does not fit, and a smaller batch does not shrink it"
# For each stage, the cure in the words of the first program that the log shows; "" is for any other.
_CURES: dict[Stage, dict[str, str]] = {
    "weights": {
        "vLLM": "The weights do not fit. Serve an AWQ, GPTQ or FP8 checkpoint, or spread the model over more GPUs with "
        "--tensor-parallel-size. If another model is still loaded on this GPU, stop it first",
        "SGLang": "The weights do not fit. Serve a quantised checkpoint, or spread the model over more GPUs with --tp",
        "DeepSpeed": "Each GPU gets the whole model. Use ZeRO stage 3, and create TrainingArguments before the "
        "model, so that it is sharded while it loads",
        "diffusers": "The weights do not fit. Load them in half precision, and call pipe.enable_model_cpu_offload() in "
        "place of .to('cuda')",
        "from_pretrained": "The weights alone do not fit, so the batch does not matter. Load them in half precision "
        f"(torch_dtype='auto'), or with {_IN_4_BITS}, or over several GPUs with device_map='auto'",
        "": "The weights alone do not fit, so the batch does not matter. Use a smaller or quantised model, load it in "
        "half precision, or turn on the program's option for offloading to the CPU. With transformers, pass "
        f"{_IN_4_BITS} or device_map='auto'",
    },
    "checkpoint": {"": "The checkpoint is read straight onto the GPU, beside the model. Give torch.load "
    "map_location='cpu'"},
    "optimizer": {
        "DeepSpeed": f"{_STATE}. In DeepSpeed's configuration, {_OFFLOAD}",
        "Trainer": f"{_STATE}. Train with LoRA, or set optim='paged_adamw_8bit'; on several GPUs, shard it with "
        "fsdp='full_shard auto_wrap'",
        "": f"{_STATE}. Train fewer parameters (freeze layers, or use LoRA), or take bitsandbytes's AdamW8bit",
    },
    "update": {"": "The optimizer's state fits, but not the scratch copy that its step makes. Give the optimizer "
    "fused=True; in Trainer, optim='adamw_torch_fused'. If that is not enough, use LoRA or bitsandbytes's AdamW8bit"},
    "upcast": {"": "prepare_model_for_kbit_training() casts every weight that is not quantised to fp32. Leave that "
    "call out, and call model.gradient_checkpointing_enable() and model.enable_input_require_grads()"},
    "wrapping": {
        "DeepSpeed": f"DeepSpeed's own copies of the model do not fit, so the batch does not matter: {_OFFLOAD}",
        "": "Memory runs out while the model is wrapped for several GPUs, so the batch does not matter. Give DDP "
        "gradient_as_bucket_view=True, or use FSDP with an auto_wrap_policy, or train fewer parameters with LoRA",
    },
    "predictions": {
        "": "The evaluation keeps all its logits on the GPU. Set eval_accumulation_steps=1, and give the Trainer a "
        "preprocess_logits_for_metrics that keeps only their argmax"
    },
    "evaluation": {
        "Trainer": "It is the evaluation that fails, and that has a batch of its own, by default 8. Set "
        "per_device_eval_batch_size=1 and eval_accumulation_steps=1",
        "Lightning": "It is the validation that fails. Lower its DataLoader's batch_size, and keep no outputs on the "
        "GPU",
        "": "It is the evaluation that fails. Run it under torch.no_grad(), with a smaller batch, and move what you "
        "collect to the CPU",
    },
    "cache": {"": "The cache of past tokens has outgrown the GPU. Shorten the prompts and max_new_tokens, and "
    "generate fewer at a time"},
    "decoding": {
        "ComfyUI": "The VAE runs out of memory. Use the node VAE Decode (Tiled), or a lower resolution",
        "": "The VAE runs out of memory. Decode in tiles, and fewer images or frames at once (in diffusers, "
        "vae.enable_tiling(), vae.enable_slicing() and decode_chunk_size), or lower the resolution",
    },
    "attention": {
        "": "The attention's matrix grows with the square of the input's length. Use a fused attention, in "
        "transformers attn_implementation='sdpa' and elsewhere F.scaled_dot_product_attention; or shorten the "
        "sequences, or lower the resolution"
    },
}  # fmt: skip
_BATCH_ONE = {
    "Trainer": "The batch is 1 already. Set gradient_checkpointing=True and a shorter max_length; then train with "
    f"LoRA on a model loaded with {_IN_4_BITS}",
    "DeepSpeed": f"The batch is 1 already. Turn gradient checkpointing on, shorten the sequences, and {_OFFLOAD}",
    "": "The batch is 1 already. Make each input smaller, or cut it into tiles or chunks, and use half precision; in "
    "training add gradient checkpointing, and otherwise torch.no_grad()",
}  # fmt: skip
_HALVED = {
    "Trainer": "Lower per_device_train_batch_size from {0} to {1}, double gradient_accumulation_steps, and set "
    "gradient_checkpointing=True. Halve it again until it fits",
    "Lightning": "Lower the batch_size from {0} to {1}, and double accumulate_grad_batches. Halve it again until it "
    "fits",
    "": "Lower the batch size from {0} to {1}, and halve it again until it fits. If that is not enough, use smaller "
    "inputs, half precision or a smaller model",
}  # fmt: skip
_ALL_ON_FIRST = Cure(
    "Several ranks have put their tensors on GPU 0. Call torch.cuda.set_device(local_rank) before anything else, and "
    "load with map_location='cpu', or with device_map={'': local_rank} in place of 'auto'"
)  # fmt: skip
_FEWER_WORKERS = Cure(
    "The job runs in a pool of processes, and each takes its own share of the GPU. Start fewer at once"
)
BATCH_INDEPENDENT_STAGES = ("weights", "checkpoint", "optimizer", "update", "upcast", "wrapping")
_ENGINES = ("vLLM", "SGLang", "LMDeploy", "TGI")  # servers that run PyTorch models
_SMALL_CARD_MIB = 4096
# Their own settings say more than a batch size does.
_OWN_CURES = (
    "Ultralytics", "RMM", "TensorRT", "ComfyUI", "diffusers", "generate", "verl", "sd-scripts", "faster-whisper",
    "Stable Diffusion web UI", "Isaac", "Faiss", "gaussian-splatting",
)  # fmt: skip


def stage_in(stack: Stack) -> Stage | None:
    """Return the stage of the shortage that ended the job, or of an earlier one if the job ended on something else."""
    fatal = [failure for failure in stack.failures if failure.role != "survived"]
    ended_on_gpu = any(failure.about_gpu for failure in fatal if failure.role == "own")
    failures = fatal if ended_on_gpu else [*fatal, *stack.failures]
    return next((failure.stage for failure in failures if failure.stage), None)


@adapts(MODEL_DOES_NOT_FIT, MEMORY_HELD_BY_OTHERS)
def _ranks_on_one_gpu(case: Case, general: list[Cure]) -> list[Cure]:
    """Each rank of a healthy job reports its own GPU. From rank 4 on, GPU 0 may be that of a further node."""
    on_first = (one.origin for one in case.stack.failures if re.search(r"\bGPU 0\b", one.origin.text))
    strays = any(origin.rank and origin.rank < 4 for origin in on_first)
    held = case.diagnosis.fault is MEMORY_HELD_BY_OTHERS
    return [_ALL_ON_FIRST, *general] if strays and held and not server_in(case.stack) else general


@adapts(MEMORY_HELD_BY_OTHERS)
def _held_by_the_job_itself(case: Case, general: list[Cure]) -> list[Cure]:
    """The holder may be a second library in the failing process, or another worker of its pool."""
    if server_in(case.stack):
        return general
    sizes = _sizes(case.stack)
    held = sizes["process"] - sizes["allocated"] - sizes["cached"] if "process" in sizes else 0
    if not held or held < sizes["total"] / 3:
        return [_FEWER_WORKERS, *general] if case.stack.seen(WORKER_POOL) else general
    summary = (
        f"Another library in this same process holds {memory_size(held)}. If it is JAX or TensorFlow, which reserve "
        "most of the GPU even if they only load data, have it take only what it needs"
    )
    other = Cure(
        "If it is another, such as ONNX Runtime, Faiss or CuPy, release its objects first, or keep it on the CPU"
    )
    return [Cure(summary, *(SetVariable(*setting) for setting in MEMORY_GROWTH.values())), other]


@adapts(MODEL_DOES_NOT_FIT)
def _by_stage(case: Case, general: list[Cure]) -> list[Cure]:
    if case.stack.seen(CACHE_DOES_NOT_FIT) or case.stack.other_gpu:
        return general
    first = list(_first_cures(case.stack))
    stage = stage_in(case.stack)
    if server := server_in(case.stack):  # a smaller share of the GPU is no use where the weights do not fit
        misleads = stage == "weights" and server in _CURES["weights"]
    else:  # nor is halving the batch where that is not at fault, or where a cure above names its size
        misleads = stage in BATCH_INDEPENDENT_STAGES or bool(figures.stated_batch(case.stack))
    rest = general[1:] if first and misleads else general
    found = [*first, *(cure for cure in rest if not (cure.steps and any(cure.steps == one.steps for one in first)))]
    has_own = server or programs_in(case.stack) & set(_OWN_CURES) or case.stack.seen(MEMORY_GROWS)
    if found and not found[0].steps and not has_own and (lead := after_earlier_work(case.stack, stage)):
        found[0] = Cure(f"{lead}. If that is not it: {lowered(found[0].summary)}", note=found[0].note)
    card = figures.card_mib(case.stack)
    if found and card and card <= _SMALL_CARD_MIB and not programs_in(case.stack) & {"training", "Trainer"}:
        note = f"With {memory_size(card)}, this GPU may be too small for the model at any setting; then run on the CPU"
        found[0] = Cure(found[0].summary, *found[0].steps, note=note)
    return found


def _first_cures(stack: Stack) -> Iterator[Cure]:
    stage, server, programs = stage_in(stack), server_in(stack), programs_in(stack)
    if stack.seen(MEMORY_GROWS) and not server and stage != "predictions":
        yield GROWS
    if stage in ("weights", "optimizer") and (named := figures.named_model(stack)):
        from cudamend.findings.memory._named_model import forecast_cure

        yield from forecast_cure(stack, *named, stage)
    if _has_room(sizes := _sizes(stack)) and not server:
        yield _refused_with_room(stack, sizes)
    if stage == "weights" and not server and (cure := for_large_request(stack, stage)):
        yield cure
    if stage and (words := _CURES.get(stage)) and (not server or server in words):
        yield Cure(_in_the_words(words, programs))
    elif server:
        if sizes and sizes.get("wanted", 0) > sizes["total"] and server in _ENGINES:
            yield Cure(
                f"One tensor of {memory_size(sizes['wanted'])} is more than the whole GPU, so no share of it helps. "
                "That is mostly attention over a long input or a large image without a fused kernel. Install "
                "flash-attn, or limit the size of the input and of its images"
            )
        return
    elif sizes and _is_fragmented(sizes) and not stack.on_windows:
        setting = figures.against_fragments(stack)
        summary = "Enough is reserved but unused, only in pieces that are too small. This prevents such pieces"
        yield from [Cure(summary, setting)] if setting else ()
    elif not programs & set(_OWN_CURES) and (cure := for_large_request(stack, stage)):
        yield cure
    if stage in _CURES or programs & set(_OWN_CURES) or not (batch := figures.stated_batch(stack)):
        return
    yield Cure(
        _in_the_words(_BATCH_ONE if batch == 1 else _HALVED, programs)
        .replace("{0}", str(batch))
        .replace("{1}", str(batch // 2))
    )


def _in_the_words(cures: dict[str, str], programs: set[str]) -> str:
    return next(cure for program, cure in cures.items() if program in programs or not program)


def _sizes(stack: Stack) -> dict[str, float]:
    symptom = stack.seen(TORCH_MEMORY)
    return figures.sizes_in(symptom) if symptom else {}


def _has_room(sizes: dict[str, float]) -> bool:
    """Whether the request was refused although the message shows many times as much free."""
    return "wanted" in sizes and sizes["free"] > max(8 * sizes["wanted"], LITTLE_MIB)


def _refused_with_room(stack: Stack, sizes: dict[str, float]) -> Cure:
    refused = f"{memory_size(sizes['wanted'])} were refused with {memory_size(sizes['free'])} free"
    if stack.on_windows or stack.trait("wsl"):
        return Cure(
            f"{refused}. If the program limits its share of the GPU, raise that. Otherwise RAM is short, with which "
            "Windows backs the GPU's memory: close other programs, use fewer data-loading workers, and enlarge the "
            "paging file"
        )
    return Cure(
        f"{refused}. Keep PyTorch's blocks whole, and remove any call of set_per_process_memory_fraction. If "
        "it stays, use a smaller batch or model",
        *filter(None, [figures.against_fragments(stack)]),
    )


def _is_fragmented(sizes: dict[str, float]) -> bool:
    """Whether what is reserved and unused is much, and the request would fit easily if that were free."""
    unused = sizes["reserved"] - sizes["allocated"] if "reserved" in sizes else sizes.get("cached", 0)
    wanted = sizes.get("wanted", sizes["total"])
    return unused > sizes["total"] / 5 and (unused > 2 * wanted or unused + sizes["free"] > 1.5 * wanted)
