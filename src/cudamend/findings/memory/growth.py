"""Cures for a shortage of GPU memory that comes only after the same work has fitted several times."""

from cudamend.findings.cure import Cure
from cudamend.findings.memory.figures import TORCH_MEMORY
from cudamend.findings.messages.programs import programs_in
from cudamend.model.failure import Stage
from cudamend.model.stack import Stack

_KEEP_NO_TENSORS = (
    "Store loss.item() and output.detach().cpu(), never the tensors themselves, and run what you do not train under "
    "torch.no_grad()"
)
GROWS = Cure(f"Memory grows from step to step, so something keeps old tensors alive. {_KEEP_NO_TENSORS}")
_IN_A_PASS = (None, "forward", "attention", "loss", "backward")


def after_earlier_work(stack: Stack, stage: Stage | None) -> str | None:
    """Return what to try first, if the log shows steps or whole runs that came before the shortage."""
    earlier = {failure.came_after for failure in stack.failures if failure.role != "survived"}
    if "runs" in earlier:
        return (
            "Earlier runs fitted, so their models are probably still on the GPU. After each, keep only numbers, delete "
            "the model and its optimizer, and call gc.collect()"
        )
    if "steps" not in earlier or stage not in _IN_A_PASS:
        return None
    if "Trainer" in programs_in(stack):  # it keeps no tensors between steps
        return "Earlier steps fitted, so this batch may have larger samples. For text, lower max_length"
    if not stack.seen(TORCH_MEMORY):
        return None
    return (
        f"Earlier steps fitted, so either memory grows or this input is larger. {_KEEP_NO_TENSORS}. If inputs differ "
        "in size, truncate the longest"
    )
