"""A model's files are absent, damaged, or made for another model or machine.

Sources: PyTorch's serialization, safetensors, transformers, huggingface_hub, diffusers, accelerate, PEFT, Keras, h5py,
vLLM, llama.cpp, Ollama and ComfyUI. TensorRT's messages are from reports in NVIDIA/TensorRT, such as 1384 and 2176.
"""

from cudamend.findings.cure import Case, Cure, adapts
from cudamend.findings.fault import Fault
from cudamend.model.causes import GPU_WORK_CAUSES, MEMORY_CAUSES
from cudamend.model.message import Message, unless, wording

STARTS_NO_PICKLE = r"(?:118|123|60)\b"  # the first byte of a Git LFS pointer, of JSON and of a web page

WEIGHTS_DIFFER = Message(
    "weights-differ", "Error(s) in loading state_dict for", "There is no module or parameter named",
    "Following weights were not initialized from checkpoint", "wrong number of tensors; expected",
    "error loading model: missing tensor", "key not found in model", "Could not detect model type of",
    "objects could not be loaded. Example error message", "Layer count mismatch when loading weights",
    "loaded state dict contains a parameter group that doesn't match",
    "loaded state dict has a different number of parameter groups",
    order=934, follows=(*MEMORY_CAUSES, "dependency-mismatch"), check="packages",
)  # fmt: skip
LOAD_REFUSED = Message(
    "model-load-refused", "Failed to load model from file", "Error: unable to load model",
    wording("error loading model", before=r"llama_model_load: "),
    order=1284, follows=(*GPU_WORK_CAUSES, "dependency-mismatch"), check="packages",
)  # fmt: skip

MODEL_FILE_DAMAGED = Fault(
    "model-file-damaged", "code-or-data", "A model's file is damaged, or is not what its name says",
    "A download or a save was cut short, or what was fetched is a web page or a Git LFS pointer.",
    example="safetensors_rust.SafetensorError: Error while deserializing header: HeaderTooLarge",
    messages=[Message(
        "model-file-damaged", "Error while deserializing header", "PytorchStreamReader failed reading",
        "PytorchStreamReader failed locating file", "UnpicklingError: invalid load key",
        wording("pickle data was truncated", before=r"^(?!.*from_parent).*"),  # a spawned worker has lost its parent
        "Invalid magic number; corrupt file", "more bytes. The file might be corrupted",
        "The safetensors file is corrupt", "cloned a repository without having git-lfs installed",
        "data is not within the file bounds", "invalid magic characters", "invalid file magic",
        "digest mismatch, file must be downloaded again", "file signature not found",
        "truncated file: eof", "Protobuf parsing failed", "Consistency check failed: file should be of size",
        "Size specified in header does not match archive size",
        wording("EOFError: Ran out of input", before=r"serialization\.py.{0,200}"),  # a spawned worker says so too
        wording("Unsupported operand", after=f" {STARTS_NO_PICKLE}"),
        wording("is not a valid JSON file", before=r"config file at .{1,300}"),
        order=924,
    )],
    suspect_in={LOAD_REFUSED: 1.2},
    advice="Compare the file's size and checksum with those of its source, and download or write it again. For a model "
    "from the Hugging Face Hub, pass force_download=True once; in a Git clone, run `git lfs pull`",
    will_not_help="Reinstalling CUDA or the driver",
)  # fmt: skip
MODEL_NOT_FOUND = Fault(
    "model-not-found", "code-or-data", "The model's files are not where the program looks for them",
    "A path that does not exist is taken for the name of a repository, so a wrong folder is often reported as a "
    "problem with the Hugging Face Hub.",
    example="OSError: ./out does not appear to have a file named config.json.",
    messages=[Message(
        "model-not-found", "is not a local folder and is not a valid model",
        "Incorrect path_or_model_id", "Repo id must be in the form", "You are trying to access a gated repo",
        "Cannot access gated repo", "make sure you don't have a local directory with the same",
        "couldn't find them in the cached files", "couldn't find it in the cached files", "Model path does not exist",
        "Cannot find any model weights with", "Invalid repository ID or local directory specified",
        "Can't find 'adapter_config.json' at", "Should have a `model_type` key in its config.json",
        "pull model manifest: file does not exist",
        # diffusers logs these when it turns from one format of the weights to the next.
        wording(
            "does not appear to have a file named", "Error no file named",
            after=unless("Defaulting to unsafe serialization", 400),
        ),
        order=924,
    )],
    advice="Give the full path of the folder that holds the configuration and the weights, or the repository's exact "
    "name. A gated or private repository also needs its terms accepted, and a token in HF_TOKEN",
)  # fmt: skip
WHOLE_CHECKPOINT = Message(
    "whole-checkpoint",
    wording("Unexpected key(s) in state_dict", after=r': (?:"\w+", ){0,8}"(?P<key>model|(?:model_)?state_dict|net)"'),
    circumstantial=True, details={"key": r"\w+"},
)  # fmt: skip
WEIGHTS_OF_OTHER_MODEL = Fault(
    "weights-of-other-model", "code-or-data", "The weights do not belong to the model that loads them",
    "The names or shapes in the checkpoint differ from those of the model that the program built. Mostly the two are "
    "different variants, or the number of classes or tokens was changed.",
    example="RuntimeError: Error(s) in loading state_dict for Net: size mismatch for fc.weight: copying a param with "
    "shape torch.Size([10, 512]) from checkpoint, the shape in current model is torch.Size([2, 512]).",
    messages=[Message(
        "weight-shape-differs", "copying a param with shape", "Trying to set a tensor of shape",
        "If you want to instead overwrite randomly initialized weights", "Attempted to load weight",
        "You set `ignore_mismatched_sizes` to `False`", "file is invalid and does not contain a valid",
        "your checkpoint does not contain a valid", "This model is NOT forwards compatible with",
        wording("has wrong shape; expected", before=r"tensor '[\w.]+' "),
        order=924,
    )],
    suspect_in={WEIGHTS_DIFFER: 4},
    advice="Build the model with the configuration that the checkpoint was saved with, and load an adapter on its own "
    "base model. If the names differ only by a prefix such as 'module.' or '_orig_mod.', take that off",
)  # fmt: skip


@adapts(WEIGHTS_OF_OTHER_MODEL)
def _by_difference(case: Case, general: list[Cure]) -> list[Cure]:
    if whole := case.stack.seen(WHOLE_CHECKPOINT):
        return [Cure(f"The file holds more than the weights. Give load_state_dict its entry '{whole.details['key']}'")]
    if any("ignore_mismatched_sizes" in origin.text for origin in case.diagnosis.evidence):
        summary = "If you changed the number of labels in order to fine-tune, pass ignore_mismatched_sizes=True"
        return [Cure(summary, note="The layers that differ then start untrained"), *general]
    return general
