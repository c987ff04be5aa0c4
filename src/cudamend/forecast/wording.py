"""A forecast's job, verdict and measured error, in sentences."""

from cudamend.forecast.answer import Forecast
from cudamend.forecast.assumptions import STRATEGIES
from cudamend.forecast.job import MIB
from cudamend.model.words import all_of, counted, memory_size

_METHODS = {
    "full": "Training in full",
    "lora": "Training with LoRA",
    "qlora": "Training with QLoRA",
    "serve": "Serving",
}


def size(count: int) -> str:
    return memory_size(count / MIB)


def verdict(result: Forecast) -> str:
    job, card = result.job, result.card
    shared = "tensor parallelism" if job.method == "serve" else STRATEGIES[job.strategy]
    each = f" on each of {job.gpus} GPUs with {shared}" if job.gpus > 1 else ""
    needs = f"{_METHODS[job.method]} needs {'at least ' * bool(result.not_counted)}{size(result.needed_bytes)}{each}"
    if card is None or result.available_bytes is None:
        return needs
    available = size(result.available_bytes)
    if result.available_bytes < card.free_bytes:
        return f"{needs}, and may use {available} of the {card.name}"
    return f"{needs}, and the {card.name} has {available}{' free' * (card.free_bytes < card.total_bytes)}"


def workload(result: Forecast) -> str:
    job, parameters = result.job, result.parameters
    count = f"{parameters / 1e9:.2f} billion" if parameters >= 1e9 else f"{parameters / 1e6:.3g} million"
    if result.not_counted:
        return f"{count} parameters"
    each = " on each GPU" if job.gpus > 1 and job.method != "serve" else ""
    sequences = counted(job.batch, "request" if job.method == "serve" else "sequence")
    return f"{count} parameters; {sequences} of {counted(job.context, 'token')}{each}"


def is_narrow(result: Forecast) -> bool:
    """Whether the forecast's usual error could turn the verdict."""
    return result.available_bytes is not None and abs(result.needed_bytes / max(1, result.available_bytes) - 1) < 0.06


def measured_error(result: Forecast) -> str:
    """The figures are those of docs/measurements.md, from runs that the forecast was not built on."""
    if result.job.method == "serve":
        return "Against 46 published starts of vLLM, the median error was 5%, and the worst 30%"
    if result.job.gpus == 1:
        return "Against 56 runs on an H100, the peak's median error was under 1%, and its worst 39%"
    return "Against 37 published runs on A100s, the peak's median error was 9%, and its worst 31%"


def gap(result: Forecast) -> str:
    return f"cudamend does not know this architecture, so it has not counted {all_of(result.not_counted)}"
