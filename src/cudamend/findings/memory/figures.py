"""The figures that a log gives around a shortage of GPU memory: sizes, the batch, the progress and the model."""

import re
from typing import Any

from cudamend.catalog.models import config_of
from cudamend.model.actions import SetVariable
from cudamend.model.message import Message, wording
from cudamend.model.stack import Stack, Symptom

_MIB = {"bytes": 2**-20, "kib": 2**-10, "mib": 1, "gib": 2**10, "tib": 2**20}


def _size(name: str) -> str:
    return rf"(?P<{name}>\d{{1,12}}(?:\.\d{{1,4}})? ?(?:[KMGT]iB|bytes))"


_SIZE = r"\d{1,12}(\.\d+)? ?([kmgt]ib|bytes)"

TORCH_MEMORY = Message(
    "torch-memory",
    wording(
        "total capacity", before=rf"(?:{_size('wanted')} )?\(GPU \d+; {_size('total')} ",
        after=rf"; {_size('allocated')} already allocated; {_size('free')} free; (?:[\d.]+ \w+ allowed; )?"
        rf"(?:{_size('reserved')} reserved|{_size('cached')} cached)",
    ),
    wording(
        "has a total capacity of", "has a total capacty of", before=rf"(?:{_size('wanted')}\. GPU \d+ )?",
        after=rf" {_size('total')} of which {_size('free')} is free\."
        rf"(?: Including non-PyTorch memory, this process has {_size('process')})?.{{0,600}}?"
        rf"Of the allocated memory {_size('allocated')} is allocated by PyTorch"
        rf".{{0,120}}? {_size('cached')} is reserved",
    ),
    survivable=True, proves="cuda-started", details=dict.fromkeys(("total", "allocated", "free"), _SIZE),
    other_details=_SIZE,
)  # fmt: skip

REQUEST_SIZE = Message(
    "request-size",
    wording("memory while trying to allocate", "ran out of memory trying to allocate", after=rf" {_size('size')}"),
    circumstantial=True, details={"size": _SIZE},
)  # fmt: skip
BATCH_SIZE = Message(
    "batch-size",
    wording(
        "batch_size", "batch size per device", "per_device_train_batch_size", "train_micro_batch_size_per_gpu",
        before=r"(?<!total.)(?<!eval.)(?<!global.)(?<!max.)", after=r"[\"']?(?: ?[=:] ?| is | of | to | )"
        r"(?P<size>[1-9]\d{0,4})\b(?!\.\d)",
    ),
    circumstantial=True, details={"size": r"[1-9]\d{0,4}"},
)  # fmt: skip
MEMORY_GROWS = Message(
    "memory-grows",
    wording(
        "keeps increasing", "keeps growing", "keep increasing", "increases gradually", "gradually increases",
        "increases with each", "increases after each", "increases every", "increasing with each", "increases over time",
        "grows with each", "continuously increases", "increases continuously", "increases steadily",
        before=r"(?:memory|VRAM)\b[^.]{0,40}",
    ),
    "GPU memory leak", "CUDA memory leak", "VRAM leak",
    circumstantial=True,
)  # fmt: skip
WORKER_POOL = Message(
    "worker-pool", "concurrent/futures/process.py", "multiprocessing/pool.py", "loky/process_executor.py",
    circumstantial=True,
)  # fmt: skip
MODEL_NAMED = Message(
    "model-named",
    wording(
        "meta-llama/", "Qwen/Qwen", "mistralai/", "google/gemma", "microsoft/phi-4", "openai/gpt-oss", "R1-Distill",
        "Llama-2", "Llama-3", "Qwen2.5", "Qwen3", "Mistral-7B", "Mixtral-8x7B", "unsloth/",
        after=r"(?=[\w.-]{0,60}?\d(?:b\b|\b))",
    ),
    circumstantial=True,
)  # fmt: skip


def sizes_in(symptom: Symptom) -> dict[str, float]:
    """Return the MiB of each figure in PyTorch's message."""
    units = {name: size.lstrip("0123456789.") for name, size in symptom.details.items()}
    return {
        name: float(symptom.details[name].removesuffix(unit)) * _MIB[unit.strip().lower()]
        for name, unit in units.items()
    }


def wanted_mib(stack: Stack) -> float | None:
    """Return the size of the request that was refused."""
    if figures := stack.seen(TORCH_MEMORY):
        return sizes_in(figures).get("wanted")
    return max((sizes_in(symptom)["size"] for symptom in stack.all_seen(REQUEST_SIZE)), default=None)


def stated_batch(stack: Stack) -> int | None:
    """Return the batch that was tried last, or else a tensor's first size.

    That is the smallest which the text states, unless it shows a sweep over rising sizes.
    """
    shapes = (re.search(r"with shape ?\[(\d{1,3})(?:,\d+){3,4}\]", one.origin.text) for one in stack.failures)
    stated = stack.all_seen(BATCH_SIZE)
    sizes = [int(one.details["size"]) for one in stated]
    same_words = len({re.sub(r"[^a-z]", "", one.origin.text)[:12] for one in stated}) == 1
    if len({one.origin.line for one in stated}) > 2 and sizes == sorted(sizes) and same_words:
        return sizes[-1]
    return min(sizes or [int(shape[1]) for shape in shapes if shape and int(shape[1]) > 7], default=None)


def named_model(stack: Stack) -> tuple[str, dict[str, Any]] | None:
    words = (
        word for one in stack.all_seen(MODEL_NAMED) for word in re.findall(r"(?:[\w-]+/)?[\w.-]*\w", one.origin.text)
    )
    return next(((word, config) for word in words if (config := config_of(word))), None)


def card_mib(stack: Stack) -> float | None:
    figures = stack.seen(TORCH_MEMORY)
    return sizes_in(figures)["total"] if figures else next((gpu.memory_mib for gpu in stack.gpus), None)


def against_fragments(stack: Stack) -> SetVariable | None:
    """Return the setting that this PyTorch knows, unless the job has it already."""
    setting = _known_against_fragments(stack)
    present = filter(None, map(stack.setting, ("PYTORCH_CUDA_ALLOC_CONF", "PYTORCH_ALLOC_CONF")))
    return None if setting and any(setting.value.lower() in one.value.lower() for one in present) else setting


def _known_against_fragments(stack: Stack) -> SetVariable | None:
    """Before 2.1, as its older wording shows, the newer setting is an error."""
    figures = stack.seen(TORCH_MEMORY)
    if figures and "reserved" in figures.details:
        return SetVariable("PYTORCH_CUDA_ALLOC_CONF", "max_split_size_mb:128")
    if figures and "total capacity;" in figures.origin.text:  # older than either setting
        return None
    if stack.trait("jetson") or any("NVML_SUCCESS" in failure.origin.text for failure in stack.failures):
        return None  # there it can fail at every allocation
    return SetVariable("PYTORCH_CUDA_ALLOC_CONF", "expandable_segments:True")
