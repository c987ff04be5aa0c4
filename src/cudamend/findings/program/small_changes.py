"""Cures for errors in the program whose message says more than their fault does. Source: PyTorch's checks."""

import re

from cudamend.findings.cure import Case, Cure, adapts
from cudamend.findings.program.devices import TENSORS_ON_DIFFERENT_DEVICES
from cudamend.findings.program.kernels import BAD_SHAPE_OR_TYPE, INDEX_OUT_OF_RANGE
from cudamend.model.actions import SetVariable

# The first row whose pattern is in the message gives the cure.
_BY_MESSAGE = (
    (r"unscale\w*\W+not implemented for", "Loss scaling is for float16. Train with bf16=True and fp16=False, or, on a "
     "GPU before Ampere, load the model in float16 or float32"),
    (r"(?:_cpu\w*|impl_|kernelimpl)\W+not implemented for 'half'", "That step runs on the CPU, which lacks it in half "
     "precision. Move the model to the GPU, or load it in float32 (--no-half in Stable Diffusion WebUI)"),
    (r"not implemented for '(?:half|bfloat16)'", "Give that operation float32, with .float() on its input, or load the "
     "model in float32. A later PyTorch has more operations in half precision"),
    (r"expected scalar type|must have the same dtype", "Give the input the type of the model's weights, with "
     ".to(model.dtype), or run under torch.autocast. Class labels and indices must be .long()"),
    (r"non-contiguous input", "Pass the layer a .contiguous() input, and split a very long sequence or a large batch "
     "into parts. If it stays, set torch.backends.cudnn.enabled = False"),
    (r"more than 1 value per channel", "A batch of one reaches batch normalisation. Give the DataLoader drop_last=True "
     "and a batch size of 2 or more, or call model.eval() when not training"),
    (r"rnn backward can only", "Call model.train() before the forward pass whose gradient is taken"),
    (r"to have 1 channels", "The layer expects one channel. Convert each image to greyscale, or give the layer as many "
     "input channels as the data has"),
    (r"given groups=1|input depth must|depth of input must", "Give the input the number of channels that the layer "
     "expects; for images, convert each to RGB"),
    (r"stack expects each tensor", "Pad or resize the samples to one size before they are put into a batch"),
)  # fmt: skip
_BY_DEVICES = (
    (r"device type for generator", "The default device is the GPU, and the random generator is the CPU's. Give the "
     "DataLoader generator=torch.Generator('cuda'), or do not set a default device"),
    (r"can't convert cuda", "Call .detach().cpu() on the tensor before NumPy, scikit-learn or a plot gets it"),
    (r"output_device arguments only work", "Move the model to this rank's GPU before DistributedDataParallel wraps it"),
    (r"has cpu parameters or buffers", "Give FSDP device_id=torch.cuda.current_device()"),
    (r"for jitted computation", "Put all the arguments on one device, with jax.device_put"),
)  # fmt: skip


def _said(case: Case) -> str:
    return " ".join(origin.text for origin in case.diagnosis.evidence).lower()


def _advice(case: Case, rows: tuple[tuple[str, str], ...]) -> str | None:
    return next((advice for pattern, advice in rows if re.search(pattern, _said(case))), None)


@adapts(BAD_SHAPE_OR_TYPE)
def _by_message(case: Case, general: list[Cure]) -> list[Cure]:
    advice = _advice(case, _BY_MESSAGE)
    return [Cure(advice), *general[1:]] if advice else general


@adapts(INDEX_OUT_OF_RANGE)
def _too_few_values(case: Case, general: list[Cure]) -> list[Cure]:
    if not case.message_has("totalElements <= srcSize"):
        return general
    summary = (
        "masked_scatter has more places to fill than values. In a model for images or sound, the prompt has more "
        "placeholders than there are inputs: look for such a token in the text, and use the model's own processor"
    )
    return [Cure(summary)]


@adapts(TENSORS_ON_DIFFERENT_DEVICES)
def _by_devices(case: Case, general: list[Cure]) -> list[Cure]:
    if re.search(r"input type \(torch\.cuda\.\w+\) and weight type \(torch\.(?!cuda)", _said(case)):
        summary = (
            "The input is on the GPU, and the model's weights are on the CPU. Call model.to('cuda') before it runs"
        )
        return [Cure(summary, note="In a program that is not yours, turn its offloading off, or update it")]
    if case.stack.ending and case.stack.ending.stage == "optimizer":
        return [Cure("Move the model to the GPU before the optimizer is made and before its state is loaded"), *general]
    if advice := _advice(case, _BY_DEVICES):
        return [Cure(advice), *general]
    if len(set(re.findall(r"cuda:\d+", _said(case)))) < 2:
        return general
    summary = (
        "The model is spread over several GPUs. If it fits on one, run it there. If not, move the tensor in the "
        "traceback's last line of model code to the other's device, with .to(other.device)"
    )
    return [Cure(summary, *([] if case.stack.trait("slurm") else [SetVariable("CUDA_VISIBLE_DEVICES", "0")])), *general]
