"""Forecasts for the runs that were measured on real GPUs. The tests and `./dev bench fit` share them."""

import csv
import json
from pathlib import Path
from typing import NamedTuple

from cudamend.catalog.models import config_of
from cudamend.forecast.answer import Forecast, forecast
from cudamend.forecast.cards import card_named
from cudamend.forecast.job import GIB, Job
from cudamend.forecast.weights import model_of, weight_bytes

DATA = Path(__file__).parent.parent / "data" / "forecast"
LOOKED_AT = "mistralai/Mistral-7B-v0.1"  # the only model whose rows were read while the forecast was written
_CONFIGS = {
    "bigcode/gpt_bigcode-santacoder": {
        "model_type": "gpt_bigcode", "n_embd": 2048, "n_inner": 8192, "n_layer": 24, "n_head": 16, "n_positions": 2048,
        "vocab_size": 49280,
    },
    "ibm/PowerLM-3b": {
        "model_type": "granite", "hidden_size": 2304, "intermediate_size": 9216, "num_hidden_layers": 40,
        "num_attention_heads": 36, "vocab_size": 49152, "max_position_embeddings": 4096, "tie_word_embeddings": True,
    },
    "codellama/CodeLlama-7b-hf": {**config_of("Llama-2-7b"), "vocab_size": 32016},
    "moonshotai/Kimi-Dev-72B": config_of("Qwen2.5-72B"),
    "deepseek-ai/DeepSeek-V2-Lite-Chat": {
        "model_type": "deepseek_v2", "hidden_size": 2048, "intermediate_size": 10944, "num_hidden_layers": 27,
        "num_attention_heads": 16, "vocab_size": 102400, "kv_lora_rank": 512, "qk_nope_head_dim": 128,
        "qk_rope_head_dim": 64, "v_head_dim": 128, "n_routed_experts": 64, "n_shared_experts": 2,
        "num_experts_per_tok": 6, "moe_intermediate_size": 1408, "first_k_dense_replace": 1,
    },
    "Qwen/Qwen1.5-MoE-A2.7B": {
        "model_type": "qwen2_moe", "hidden_size": 2048, "intermediate_size": 5632, "num_hidden_layers": 24,
        "num_attention_heads": 16, "vocab_size": 151936, "num_experts": 60, "num_experts_per_tok": 4,
        "moe_intermediate_size": 1408, "shared_expert_intermediate_size": 5632,
    },
    "microsoft/phi-2": {
        "model_type": "phi", "hidden_size": 2560, "intermediate_size": 10240, "num_hidden_layers": 32,
        "num_attention_heads": 32, "vocab_size": 51200,
    },
    "ibm-granite/granite-3.1-8b-instruct": {
        "model_type": "granite", "hidden_size": 4096, "intermediate_size": 12800, "num_hidden_layers": 40,
        "num_attention_heads": 32, "num_key_value_heads": 8, "vocab_size": 49155, "tie_word_embeddings": True,
    },
    "google/gemma-3-27b-it": {
        "model_type": "gemma3",
        "text_config": {
            "model_type": "gemma3_text", "hidden_size": 5376, "intermediate_size": 21504, "num_hidden_layers": 62,
            "num_attention_heads": 32, "num_key_value_heads": 16, "head_dim": 128, "sliding_window": 1024,
        },
        "vision_config": {"hidden_size": 1152, "intermediate_size": 4304, "num_hidden_layers": 27},
    },
}  # fmt: skip


class Run(NamedTuple):
    row: dict[str, str]
    peak: int | None  # None if it ran out of memory
    forecast: Forecast
    rule_of_thumb: float  # one GPU's share of the weights, times 1.2


def training_runs():
    with (DATA / "training-peaks.csv").open(encoding="utf-8") as file:
        for row in csv.DictReader(file):
            config = _CONFIGS.get(row["model"]) or config_of(row["model"])
            job = Job(
                method=row["method"], gpus=int(row["gpus"]), batch=int(row["batch"]), context=4096, checkpointing=True,
                precision=None if row["variant"] == "baseline-peft-bnb" else "bf16", attention="flash",
                rank=16, targets="attention",
            )  # fmt: skip
            rule = 1.2 * weight_bytes(model_of(config), job) / job.gpus
            yield Run(row, int(row["peak_bytes"] or 0) or None, forecast(config, job, card_named("A100 80GB")), rule)


def own_runs():
    """The runs of scripts/gpu_test/in_target/training_peak.py on an H100."""
    for row in map(json.loads, (DATA / "h100-peaks.jsonl").read_text(encoding="utf-8").splitlines()):
        job, card = Job(**row["job"]), card_named("T4 80GB" if row["before_ampere"] else "H100 80GB")
        rule = 1.2 * weight_bytes(model_of(row["config"]), job)
        yield Run(row, row["peak"], forecast(row["config"], job, card), rule)


def server_starts():
    """The peak is that of the weights and the working memory. A model whose config is not at hand is left out."""
    with (DATA / "vllm-starts.csv").open(encoding="utf-8") as file:
        for row in csv.DictReader(file):
            if config := _CONFIGS.get(row["model"]) or config_of(row["model"]):
                job = Job(
                    method="serve", gpus=int(row["gpus"]), context=int(row["context"]), utilization=0.95,
                    precision="fp32" if row["dtype"] == "float32" else None, quantization=row["quantization"] or None,
                    fp8_cache=row["cache_dtype"] == "fp8",
                )  # fmt: skip
                result = forecast(config, job, card_named("H100 80GB"))
                peak = (float(row["weights_gib"]) + float(row["working_gib"])) * GIB
                yield Run(row, int(peak), result, 1.2 * weight_bytes(model_of(config), result.job) / job.gpus)
