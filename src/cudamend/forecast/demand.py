"""What a job needs of one GPU in all, and the largest batch and context that a card has room for."""

from bisect import bisect_left
from typing import Literal, NamedTuple

from msgspec.structs import replace

from cudamend.forecast import serving, training
from cudamend.forecast.job import MIB, Card, Job, Moment
from cudamend.forecast.weights import Model

_CONTEXT, _NCCL = 800 * MIB, 1500 * MIB  # outside PyTorch's allocator
_LARGEST = {"batch": 1 << 16, "context": 1 << 20}


class Demand(NamedTuple):
    moments: list[Moment]
    outside: int  # CUDA's context, and NCCL's buffers

    @property
    def fullest(self) -> Moment:
        return max(self.moments, key=lambda moment: moment.allocated + moment.reserve)

    @property
    def needed(self) -> int:
        return int(self.fullest.allocated + self.fullest.reserve + self.outside)


def demand_of(model: Model, job: Job, card: Card | None) -> Demand:
    moments = serving.moments(model, job, card) if job.method == "serve" else training.moments(model, job, card)
    return Demand(moments, _CONTEXT + _NCCL * (job.gpus > 1))


def room(job: Job, card: Card) -> int:
    """Return the bytes that the job may use. vLLM keeps to its share of the card, and leaves the rest for graphs."""
    return min(card.free_bytes, int(card.total_bytes * job.utilization)) if job.method == "serve" else card.free_bytes


def fits(model: Model, job: Job, card: Card) -> bool:
    return demand_of(model, job, card).needed <= room(job, card)


def largest(size: Literal["batch", "context"], model: Model, job: Job, card: Card) -> int:
    """Return the largest batch or context that fits while all else stays as it is, or 0."""
    longest = model.architecture.longest_context if model.architecture and size == "context" else None
    sizes = range(1, max(longest or _LARGEST[size], getattr(job, size)) + 1)
    return bisect_left(sizes, True, key=lambda number: not fits(model, replace(job, **{size: number}), card))
