"""Cures for a shortage of GPU memory, in the arguments of the program that the log shows.

Sources: the argument parsers and configuration classes of each program that is named here.
"""

from collections.abc import Iterator

from cudamend.findings.cure import Case, Cure, adapts
from cudamend.findings.distributed.messages import RANK_EXITED
from cudamend.findings.memory.gpu import IN_PIECES, MEMORY_HELD_BY_OTHERS, MODEL_DOES_NOT_FIT, copies_whole_array
from cudamend.findings.memory.host import LOAD_IN_BATCHES, RAM_EXHAUSTED
from cudamend.findings.messages.memory import CACHE_DOES_NOT_FIT
from cudamend.findings.messages.programs import programs_in
from cudamend.model.message import Message, wording
from cudamend.model.stack import Stack

STARTING_SHARE = Message(
    "starting-share",
    wording("GiB) on startup is less than", before=r"\((?P<free>\d{1,4}(?:\.\d+)?)/(?P<total>[1-9]\d{0,3}(?:\.\d+)?) "),
    circumstantial=True, details={"free": r"\d{1,4}(?:\.\d+)?", "total": r"[1-9]\d{0,3}(?:\.\d+)?"},
)  # fmt: skip
CAPTURING_GRAPHS = Message(
    "capturing-graphs", "Capture cuda graph failed", "in capture_model", circumstantial=True,
)  # fmt: skip

_LEAST_USEFUL_SHARE = 30  # per cent of the GPU
_SMALLER_MODEL = Cure("If the weights alone fill the GPU, use a quantised or smaller model")
_SERVERS = {
    "TGI": "Lower --max-batch-prefill-tokens, --max-input-tokens and --max-total-tokens, or spread the model over more "
    "GPUs with --num-shard",
    "SGLang": "Leave SGLang more working memory: lower --mem-fraction-static, to 0.7 for example, and "
    "--chunked-prefill-size and --max-running-requests",
    "vLLM": "Leave vLLM more working memory: lower --gpu-memory-utilization, to 0.8 for example, and --max-num-seqs "
    "and --max-model-len, and add --enforce-eager. With several GPUs, spread the model with --tensor-parallel-size. "
    "In Python these are arguments of LLM()",
    "LMDeploy": "Lower --cache-max-entry-count, to 0.2 for example, and --session-len, and spread the model over more "
    "GPUs with --tp",
    "Ollama": "Lower the model's num_ctx, or start the server with a smaller OLLAMA_CONTEXT_LENGTH and "
    "OLLAMA_NUM_PARALLEL=1. If you set num_gpu, take it out, so that Ollama chooses how many layers fit",
    "llama-cpp-python": "Give Llama() a lower n_gpu_layers and a smaller n_ctx",
    "llama.cpp": "Put fewer layers on the GPU with --n-gpu-layers, and shorten the context with --ctx-size",
    "ComfyUI": "Lower the workflow's resolution, number of frames and batch_size, and use VAE Decode (Tiled). Then "
    "start ComfyUI with --reserve-vram 2 or --lowvram",
}
_LIBRARIES = {
    "verl": "Lower ppo_micro_batch_size_per_gpu and log_prob_micro_batch_size_per_gpu, lower "
    "rollout.gpu_memory_utilization to 0.5, and set the actor's param_offload and optimizer_offload to True",
    "sd-scripts": "Use a batch of 1 and a lower resolution, with --gradient_checkpointing, --cache_latents and an "
    "8-bit optimizer. For FLUX and video models, add --fp8_base and raise --blocks_to_swap. Train a LoRA, and not the "
    "whole model",
    "Stable Diffusion web UI": "Lower the image's size and the batch size, and start the web UI with --medvram and "
    "--xformers; if --medvram is set already, change it to --lowvram. For upscaling, turn on Tiled VAE. In Forge, "
    "lower GPU Weights instead",
    "faster-whisper": "Pass compute_type='int8' and a lower batch_size, or choose a smaller Whisper model",
    "Isaac": "Simulate fewer environments at once: halve --num_envs until it fits",
    "gaussian-splatting": "Keep the images in RAM with --data_device cpu, and scale them down with -r 2 or -r 4",
    "Megatron": "Set --micro-batch-size 1, --recompute-granularity full and --use-distributed-optimizer. Then raise "
    "the tensor-parallel or pipeline-parallel size",
    "Ultralytics": "Lower batch= and then imgsz=. In training on one GPU, batch=-1 finds a size that fits",
    "Trainer": "Halve per_device_train_batch_size and double gradient_accumulation_steps, set "
    "gradient_checkpointing=True, and shorten the sequences. If the batch is 1 already, train fewer parameters, with "
    "LoRA on a 4-bit model. If evaluation fails, lower per_device_eval_batch_size and set eval_accumulation_steps",
    "DeepSpeed": "In DeepSpeed's configuration, lower train_micro_batch_size_per_gpu. Then raise zero_optimization's "
    'stage, and give it "offload_optimizer": {"device": "cpu"} if RAM allows',
    "Lightning": "Halve the DataLoader's batch_size, and give the Trainer accumulate_grad_batches=2 and "
    'precision="16-mixed"',
    "Keras": "Halve the batch_size of fit() or of the dataset until it fits. Then use smaller inputs, and "
    "keras.mixed_precision.set_global_policy('mixed_float16')",
    "diffusers": "Load the pipeline in half precision, call pipe.enable_model_cpu_offload() in place of .to('cuda'), "
    "and call pipe.vae.enable_tiling(). If that is not enough, use enable_sequential_cpu_offload(), and lower the "
    "height, width and number of frames",
    "from_pretrained": "The weights do not fit. Give from_pretrained a half-precision type, or "
    "quantization_config=BitsAndBytesConfig(load_in_4bit=True), or choose a smaller model",
    "generate": "Give generate() fewer and shorter prompts at a time, and a lower max_new_tokens and num_beams",
    "RMM": "Work on the data in smaller parts. For cuDF, CUDF_SPILL=on moves idle columns to RAM; if you set a "
    "maximum_pool_size, raise it",
    "Faiss": "Keep the index on the CPU, shard it over several GPUs, or use a compressed one such as IVFPQ. Add and "
    "search in smaller batches",
    "Paddle": "Set FLAGS_allocator_strategy=auto_growth, and lower the batch size or the size of the images",
    "TensorRT": "Build the engine with smaller maximum shapes in its optimization profile, or in half precision",
    "XLA": "Halve the batch size, or the size of the input, until it fits. If the model is too large, "
    "give jit donate_argnums for the parameters and the optimizer's state, train with LoRA, or shard it",
    "training": "Halve the batch size until it fits, and accumulate gradients to make up for it. Turn on gradient "
    "checkpointing and mixed precision. If the batch is 1 already, use smaller inputs, train with LoRA, or "
    "make the model smaller",
    "inference": f"{IN_PIECES}. Run the model in half precision and under torch.no_grad(), and turn on the program's "
    "offloading to the CPU. If that is not enough, choose a smaller or quantised model",
}


def server_in(stack: Stack) -> str | None:
    return next((name for name in _SERVERS if name in programs_in(stack)), None)


@adapts(MODEL_DOES_NOT_FIT)
def _in_its_arguments(case: Case, general: list[Cure]) -> Iterator[Cure]:
    programs = programs_in(case.stack)
    server = server_in(case.stack)
    library = next((name for name in _LIBRARIES if name in programs), None)
    if case.stack.seen(CACHE_DOES_NOT_FIT) or case.message_has("cache blocks"):
        yield from _larger_cache(case, server)
    elif server:
        # The general cures are for training, and a server sets up its own allocator.
        if case.stack.seen(CAPTURING_GRAPHS) and server == "vLLM":
            yield Cure(
                "Memory ran out while CUDA graphs were recorded. --enforce-eager does without them, but is slower"
            )
        if library in ("verl", "Trainer"):  # reinforcement learning runs a server inside the trainer
            yield Cure(_LIBRARIES[library])
        yield Cure(_SERVERS[server], note=_SMALLER_MODEL.summary)
    elif library and not copies_whole_array(case):
        yield Cure(_LIBRARIES[library])
        if library == "Trainer" and "DeepSpeed" in programs:
            yield Cure(_LIBRARIES["DeepSpeed"])
        yield from (cure for cure in general if cure.steps)
    else:
        yield from general


def _larger_cache(case: Case, server: str | None) -> Iterator[Cure]:
    """Here the server's share of the GPU has to grow, which is the opposite of the cure for any other shortage."""
    if server == "SGLang":
        yield Cure("Raise --mem-fraction-static, to 0.9 for example, or lower --max-running-requests")
    elif server == "vLLM":
        tokens = next(iter(case.details("tokens")), None)
        yield Cure(
            f"Start vLLM with --max-model-len {tokens}, which is what fits" if tokens else
            "Give vLLM's cache more room: add --max-num-seqs 8, raise --gpu-memory-utilization to 0.95 if nothing "
            "else uses the GPU, and halve --max-model-len until it starts"
        )  # fmt: skip
        if tokens:
            yield Cure("If nothing else uses the GPU, raise --gpu-memory-utilization, to 0.95 for example")
    else:
        yield Cure("Shorten the context, and serve fewer requests at a time")
    yield _SMALLER_MODEL


@adapts(MEMORY_HELD_BY_OTHERS)
def _smaller_share(case: Case, general: list[Cure]) -> Iterator[Cure]:
    if figures := case.stack.seen(STARTING_SHARE):
        share = int(100 * float(figures.details["free"]) / float(figures.details["total"])) - 2
        if _LEAST_USEFUL_SHARE <= share < 100:
            yield Cure(f"Start vLLM with --gpu-memory-utilization 0.{share}, which asks only for what is free")
    yield from general


@adapts(RAM_EXHAUSTED)
def _while_loading(case: Case, general: list[Cure]) -> list[Cure]:
    """Large models need most RAM while their weights are read, and one that is only run has no data loader."""
    programs = programs_in(case.stack)
    if programs & {"Trainer", "DeepSpeed", "verl"} or case.stack.job or case.stack.seen(RANK_EXITED):
        summary = (
            "Give the job more RAM or swap, or need less: each process on a node loads its own copy of the model and "
            "the data. Start fewer of them and fewer data-loading workers, and offload less to the CPU"
        )
        return [Cure(summary) if cure is LOAD_IN_BATCHES else cure for cure in general]
    if not programs & {*_SERVERS, "from_pretrained", "diffusers"}:
        return general
    summary = "The weights pass through RAM. Use a smaller or quantised model, or add RAM or swap"
    smaller = Cure(summary, note="ComfyUI keeps fewer models with --cache-none" if "ComfyUI" in programs else "")
    return [smaller if cure is LOAD_IN_BATCHES else cure for cure in general]
