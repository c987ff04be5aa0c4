"""The forecast: from a parsed config, a job and a card to the parts of the memory, the verdict and the changes."""

from msgspec import Struct
from msgspec.structs import replace

from cudamend.forecast import serving
from cudamend.forecast.assumptions import assumptions, not_counted
from cudamend.forecast.changes import Change, least_changes
from cudamend.forecast.config import Config
from cudamend.forecast.demand import Demand, demand_of, largest, room
from cudamend.forecast.job import Card, Job, Precision, Stored
from cudamend.forecast.weights import Model, model_of
from cudamend.model.report import InputError

_TRAINERS_BATCH, _TRLS_CONTEXT, _VLLMS_CONTEXT = 8, 1024, 2048
_MOST = {"batch": 1 << 20, "context": 1 << 27, "gpus": 1 << 16, "rank": 1 << 16}


class Part(Struct, frozen=True):
    name: str
    bytes: int  # when the GPU is fullest
    most_bytes: int  # at any point of the job


class Forecast(Struct, frozen=True, kw_only=True):
    """All sizes are for one GPU. `fits` is None without a card, and where what is not counted could decide it."""

    fits: bool | None
    peak_bytes: int  # allocated, as torch.cuda.max_memory_allocated() counts
    needed_bytes: int  # with CUDA's context and the allocator's reserve
    available_bytes: int | None
    parameters: int
    job: Job  # with its defaults filled in
    card: Card | None
    fullest_at: str
    parts: tuple[Part, ...]
    largest_batch: int | None  # at the job's context; 0 if none fits
    largest_context: int | None  # at the job's batch
    changes: tuple[Change, ...]
    assumptions: tuple[str, ...]
    not_counted: tuple[str, ...]


def forecast(config: Config, job: Job, card: Card | None = None, stored: Stored | None = None) -> Forecast:
    """Forecast a job's memory. `config` is a parsed config.json, and `stored` is needed if its family is not known.

    Raises InputError for a malformed config, or for a job that the model cannot do.
    """
    model = model_of(config, stored)
    job = _with_defaults(model, job, card)
    _validate(model, job, card)
    demand, gaps = demand_of(model, job, card), not_counted(model, job)
    too_large = card is not None and demand.needed > room(job, card)
    return Forecast(
        fits=False if too_large else None if gaps or card is None else True,
        peak_bytes=int(max(moment.allocated for moment in demand.moments)),
        needed_bytes=demand.needed,
        available_bytes=room(job, card) if card else None,
        parameters=model.parameters,
        job=job,
        card=card,
        fullest_at=demand.fullest.name,
        parts=_parts(demand),
        largest_batch=largest("batch", model, job, card) if card and not gaps else None,
        largest_context=largest("context", model, job, card) if card and not gaps else None,
        changes=tuple(least_changes(model, job, card)) if card and too_large else (),
        assumptions=tuple(assumptions(config, model, job, card)),
        not_counted=gaps,
    )


def _with_defaults(model: Model, job: Job, card: Card | None) -> Job:
    architecture, serves = model.architecture, job.method == "serve"
    longest = architecture.longest_context if architecture else None
    context = job.context or (longest or _VLLMS_CONTEXT if serves else min(longest or _TRLS_CONTEXT, _TRLS_CONTEXT))
    return replace(
        job,
        batch=job.batch or (1 if serves else _TRAINERS_BATCH),
        context=min(context, longest) if architecture and architecture.learned_positions and longest else context,
        precision=job.precision or _default_precision(model, job, card),
        attention=job.attention or ("eager" if architecture and not architecture.attention.has_sdpa else "sdpa"),
    )


def _default_precision(model: Model, job: Job, card: Card | None) -> Precision:
    if job.method == "serve" and model.precision == "fp32":
        return "fp16"  # vLLM halves it
    if job.method == "qlora":
        # PEFT's recipe casts all that is not quantised to fp32, unless the weights are to be sharded.
        return "bf16" if job.gpus > 1 and job.strategy in ("fsdp", "zero3") else "mixed"
    if card and card.before_ampere and model.precision != "fp32":
        return "mixed" if job.method == "full" else "fp16"  # it has no bf16, and weights in fp16 cannot be trained
    return model.precision


def _validate(model: Model, job: Job, card: Card | None) -> None:
    for name, most in _MOST.items():
        if not 0 < getattr(job, name) <= most:
            raise InputError(f"--{name} has to be from 1 to {most:,}")
    if not 0 < job.utilization <= 1:
        raise InputError("--utilization has to be above 0, and at most 1")
    if model.bits and job.method == "full":
        raise InputError("a quantised checkpoint cannot be trained in full; choose --method lora or --method serve")
    if job.quantization and (model.bits or job.method != "serve"):
        raise InputError("--quantization is for serving a checkpoint that is not quantised; to train, --method qlora")
    if job.method != "serve":
        if job.attention == "flash" and card and card.before_ampere:
            raise InputError(f"FlashAttention needs Ampere or later, and does not run on the {card.name}")
        return
    if job.precision == "mixed":
        raise InputError("--precision mixed is for training")
    if model.architecture and not serving.splits_over(model.architecture, job.gpus):
        attention = model.architecture.attention
        raise InputError(
            f"tensor parallelism cannot split {attention.heads} attention heads, with {attention.kv_heads} for keys "
            f"and values, over {job.gpus} GPUs"
        )


def _parts(demand: Demand) -> tuple[Part, ...]:
    fullest = demand.fullest
    names = dict.fromkeys(name for moment in reversed(demand.moments) for name in moment.parts)
    most = {name: max(moment.parts.get(name, 0) for moment in demand.moments) for name in names}
    parts = [Part(name, int(fullest.parts.get(name, 0)), int(size)) for name, size in most.items()]
    reserve = int(fullest.reserve)
    parts += [Part("CUDA's context", demand.outside, demand.outside), Part("allocator's reserve", reserve, reserve)]
    return tuple(part for part in parts if part.most_bytes)
