"""Cures for a shortage of GPU memory in a program that is not known, from the settings that its own log names."""

from cudamend.findings.cure import Case, Cure, adapts
from cudamend.findings.memory.figures import stated_batch
from cudamend.findings.memory.gpu import MODEL_DOES_NOT_FIT
from cudamend.findings.memory.programs import server_in
from cudamend.findings.memory.stages import BATCH_INDEPENDENT_STAGES, stage_in
from cudamend.findings.messages.memory import CACHE_DOES_NOT_FIT
from cudamend.model.message import Message, wording
from cudamend.model.stack import Stack
from cudamend.model.words import all_of

# The allocators' settings are left out: their advice is printed with every shortage.
_SETTING = r"(?!\w*(?:alloc|split_size))(?:--[a-z][\w-]{1,40}|[a-z]{2,20}_\w{1,40}|[a-z]{3,20}(?==\d))(?:=\d{1,9})?"
OWN_ADVICE = Message(
    "own-memory-advice",
    wording(
        "need to decrease", "Try to set", "try to lower", "try to reduce", "try reducing", "try lowering",
        "try decreasing", "consider reducing", "consider lowering", "consider decreasing", "please reduce",
        "please decrease", after=rf" (?:the |your )?[`'\"]?(?P<setting>{_SETTING})",
    ),
    circumstantial=True, details={"setting": f"(?i:{_SETTING})"},
)  # fmt: skip


def _sizes_to_lower(stack: Stack) -> list[str]:
    least_batch = stated_batch(stack) == 1
    names = {name.lower(): name for failure in stack.failures for name in reversed(failure.sizes)}
    useless = ["batch"] * least_batch + ["max_new"] * (stage_in(stack) != "cache")  # the prompt comes before those
    return [name for key, name in reversed(names.items()) if not any(word in key for word in useless)][:3]


@adapts(MODEL_DOES_NOT_FIT)
def _by_own_settings(case: Case, general: list[Cure]) -> list[Cure]:
    stack = case.stack
    if stack.seen(CACHE_DOES_NOT_FIT) or stage_in(stack) in BATCH_INDEPENDENT_STAGES or not general:
        return general
    first, *rest = general
    if advice := stack.seen(OWN_ADVICE):
        setting = advice.details["setting"]
        lead = f"The program itself says to {'set' if '=' in setting else 'lower'} {setting}"
    elif not server_in(stack) and (names := _sizes_to_lower(stack)):
        lead = f"The code on the way to the error passes {all_of(names)}. Halve that first"
    else:
        return general
    return general if first.steps else [Cure(f"{lead}. {first.summary}", note=first.note), *rest]
