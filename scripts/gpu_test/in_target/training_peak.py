"""Trains models with random weights for three steps, and prints the most GPU memory that each run held.

Usage: training_peak.py CASES. The file has a JSON object on each line: a model's `config`, the `job` as `fit --json`
prints it, whether `trainer` runs it or a plain loop does, and rising `limits` in bytes for PyTorch's allocator.
`before_ampere` turns off the attention kernels that such a card lacks. For each case it prints a line of JSON with the
`peak` and the first `limit` that sufficed, which is 0 if none did, or with an `error`.
"""

import contextlib
import gc
import json
import multiprocessing
import sys
import tempfile
from pathlib import Path
from typing import Any

try:
    import torch
    import transformers
except ImportError as error:
    print(f"not offered: {error}")
    sys.exit()

DEVICE = "cuda"
STEPS = 3
WORKSPACES = 70 * 2**20  # cuBLAS keeps these
ENCODERS = ("bert", "roberta", "xlm-roberta", "distilbert")
TRAINERS_OPTIMIZERS = {"adamw": "adamw_torch", "adamw-fused": "adamw_torch_fused", "adamw-8bit": "adamw_bnb_8bit"}


def built(config: Any, job: Any, folder: str) -> Any:
    encoder = config.model_type in ENCODERS
    kind = transformers.AutoModelForSequenceClassification if encoder else transformers.AutoModelForCausalLM
    dtype = torch.bfloat16 if job["precision"] == "bf16" or job["method"] == "qlora" else torch.float32
    with torch.device(DEVICE):
        model = kind.from_config(config, dtype=dtype, attn_implementation=job["attention"])
    if job["method"] == "qlora":  # only a checkpoint can be quantised
        model.save_pretrained(folder)
        del model
        free_unused_memory()
        nf4 = transformers.BitsAndBytesConfig(
            load_in_4bit=True, bnb_4bit_quant_type="nf4", bnb_4bit_compute_dtype=dtype
        )
        options = {"quantization_config": nf4, "attn_implementation": job["attention"], "device_map": DEVICE}
        model = kind.from_pretrained(folder, dtype=dtype, **options)
    if job["checkpointing"]:
        model.gradient_checkpointing_enable()
    return model if job["method"] == "full" else with_adapters(model, job, "SEQ_CLS" if encoder else "CAUSAL_LM")


def with_adapters(model: Any, job: Any, task: str) -> Any:
    import peft

    if job["method"] == "qlora" and job["precision"] == "mixed":
        model = peft.prepare_model_for_kbit_training(model, use_gradient_checkpointing=job["checkpointing"])
    targets = None if job["targets"] == "default" else job["targets"]
    return peft.get_peft_model(model, peft.LoraConfig(r=job["rank"], target_modules=targets, task_type=task))


def optimizer_for(weights: Any, name: str) -> Any:
    if name == "adamw-8bit":
        import bitsandbytes

        return bitsandbytes.optim.AdamW8bit(weights, lr=1e-5)
    if name == "adafactor":
        return transformers.Adafactor(weights, lr=1e-5, scale_parameter=False, relative_step=False)
    if name == "sgd":
        return torch.optim.SGD(weights, lr=1e-5)
    return torch.optim.AdamW(weights, lr=1e-5, fused=name == "adamw-fused" or None)


def train_in_a_loop(model: Any, sample: Any, job: Any) -> None:
    optimizer = optimizer_for([one for one in model.parameters() if one.requires_grad], job["optimizer"])
    batch = {name: torch.stack([values] * job["batch"]).to(DEVICE) for name, values in sample.items()}
    model.train()
    for _ in range(STEPS):
        for _ in range(1 + job["accumulation"]):
            with torch.autocast(DEVICE, torch.bfloat16, enabled=job["precision"] == "mixed"):
                loss = model(**batch).loss
            loss.backward()
        optimizer.step()
        optimizer.zero_grad()


def train_with_trainer(model: Any, sample: Any, job: Any, folder: str) -> None:
    arguments = transformers.TrainingArguments(
        folder, max_steps=STEPS, per_device_train_batch_size=job["batch"], bf16=job["precision"] != "fp32",
        gradient_accumulation_steps=1 + job["accumulation"], save_strategy="no", report_to="none", disable_tqdm=True,
        optim=TRAINERS_OPTIMIZERS.get(job["optimizer"], job["optimizer"]),
    )  # fmt: skip
    transformers.Trainer(model, arguments, train_dataset=[sample] * (2 * STEPS * job["batch"])).train()


def free_unused_memory() -> None:
    gc.collect()
    torch.cuda.empty_cache()


def train(case: Any, limit: int) -> None:
    config, job = transformers.AutoConfig.for_model(**case["config"]), case["job"]
    config.use_cache = False
    torch.backends.cuda.enable_flash_sdp(not case.get("before_ampere"))
    torch.backends.cuda.enable_cudnn_sdp(not case.get("before_ampere"))
    tokens = torch.randint(4, config.vocab_size, (job["context"],))
    sample = {"input_ids": tokens, "labels": torch.tensor(1) if config.model_type in ENCODERS else tokens}
    with tempfile.TemporaryDirectory() as folder:
        torch.cuda.set_per_process_memory_fraction(1.0)
        model = built(config, job, folder)
        free_unused_memory()
        torch.cuda.set_per_process_memory_fraction(min(1.0, limit / torch.cuda.mem_get_info()[1]) or 1.0)
        torch.cuda.reset_peak_memory_stats()
        if case["trainer"]:
            train_with_trainer(model, sample, job, folder)
        else:
            train_in_a_loop(model, sample, job)


def attempt(case: Any, limit: int) -> Any:
    """Return the result, or None if the limit was too low."""
    torch.set_float32_matmul_precision("high")  # far quicker, in the same memory
    free_unused_memory()
    try:
        with contextlib.redirect_stdout(sys.stderr):
            train(case, limit)
    except torch.cuda.OutOfMemoryError:
        return None
    except Exception as error:  # time on a GPU is scarce, so the other cases still run
        return {"error": repr(error)}
    return {"peak": torch.cuda.max_memory_allocated(), "limit": limit}


def bytes_left_over() -> int:
    free_unused_memory()
    return int(torch.cuda.memory_allocated())


def main(path: str) -> None:
    spawning = multiprocessing.get_context("spawn")
    worker = spawning.Pool(1)
    for line in Path(path).read_text(encoding="utf-8").splitlines():
        case = json.loads(line)
        for limit in [*case["limits"], 0]:
            result = worker.apply(attempt, (case, limit))
            if worker.apply(bytes_left_over) > WORKSPACES:  # a failed pass can keep its tensors for good
                worker.terminate()
                worker = spawning.Pool(1)
            if result:
                break
        print(json.dumps(result or {"error": "it ran out of memory"}), flush=True)
    worker.terminate()


if __name__ == "__main__":
    main(sys.argv[1])
