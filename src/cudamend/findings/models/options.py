"""The options given to a trainer, a server or a model do not fit it, or each other.

Sources: transformers, PEFT, TRL, accelerate, DeepSpeed, diffusers, Ultralytics, PyTorch, vLLM, SGLang, llama.cpp and
llama-cpp-python.
"""

from collections.abc import Iterator

from cudamend.findings.cure import Case, Cure, cures
from cudamend.findings.fault import Fault
from cudamend.findings.models.files import STARTS_NO_PICKLE
from cudamend.findings.program.job_inputs import advice_for
from cudamend.model.message import Message, unless, wording

# A server refuses that one request and goes on, so this does not account for a later crash.
PROMPT_TOO_LONG = Message(
    "prompt-too-long",
    wording(
        "This model's maximum context length is", "is longer than the maximum model length of",
        "is longer than the model's context length", "exceeds the available context size", "exceed context window of",
        mistake="prompt",
    ),
    order=954, fatal=False,
)  # fmt: skip

MODEL_OPTION_WRONG = Fault(
    "model-option-wrong", "code-or-data", "An option or an input does not suit this model",
    "The program checked what it was given, and refused it. The GPU and its libraries work.",
    example="ValueError: Asking to pad but the tokenizer does not have a padding token.",
    messages=[PROMPT_TOO_LONG, Message(
        "model-option-wrong",
        # With an override in the environment, the same words are only a warning.
        wording(
            "is greater than the derived", before=r"error[:,].{0,60}(?:max_model_len|context_length) \(\d+\) ",
            mistake="context",
        ),
        wording("does not match the quantization method specified in", mistake="quantisation"),
        wording("is not supported for quantization method", mistake="type"),
        wording("is greater than max_lora_rank", mistake="rank"),
        wording(
            "tokenizer does not have a padding token", "Cannot handle batch sizes > 1 if no padding token",
            mistake="padding",
        ),
        wording("Unable to create tensor, you should probably activate", mistake="lengths"),
        wording("tokenizer.chat_template is not set and no template", "default chat template is no longer allowed",
                mistake="template"),
        wording("Unrecognized configuration class", mistake="class"),
        wording("contains custom code which must be executed", "requires you to execute the configuration file",
                mistake="remote-code"),
        wording("Weights only load failed", after=unless(f"Unsupported operand {STARTS_NO_PICKLE}", 700),
                mistake="pickle"),
        wording("Can only build Tensor, Parameter, OrderedDict or types allowlisted", mistake="pickle"),
        wording("The model did not return a loss from the inputs", "No columns in the dataset match the model's",
                mistake="columns"),
        wording("not found in the base model", "No modules were targeted for adaptation",
                "Please specify `target_modules`", mistake="targets"),
        wording("You cannot perform fine-tuning on purely quantized models", mistake="adapters"),
        wording(
            "You can't train a model that has been loaded", "is not supported for `4-bit` or `8-bit`",
            "is not supported for `8-bit` bitsandbytes", "You can't move a model that has some modules offloaded",
            "Cannot copy out of meta tensor", "cannot be called on meta tensors", "We need an `offload_dir` to",
            "is on the meta device, we need a `value`", mistake="placement",
        ),
        wording(
            "Check batch related parameters", "DeepSpeed config values that mismatch TrainingArguments",
            "Either train_batch_size or train_micro_batch_size_per_gpu needs", mistake="deepspeed",
        ),
        wording("You are using ZeRO-Offload with a client provided optimizer", mistake="optimizer"),
        wording("Zero-3 is not compatible with", mistake="device-map"),
        wording("Current loss scale already at minimum", mistake="overflow"),
        wording("must be divisible by num_generations", "divisible by the number of generations per prompt",
                mistake="generations"),
        wording("`height` and `width` have to be divisible by", mistake="size"),
        wording("exceeds dataset class count", "No valid images found in", "dataset incorrectly formatted",
                "num_samples should be a positive integer value", mistake="dataset"),
        order=944, follows=("gpu-out-of-memory", "dependency-mismatch"),
    )],
)  # fmt: skip
_ADVICE = {
    "context": "Ask for no longer a context than the model's own, which the line gives",
    "prompt": "Shorten the prompt or the answer, or start the server with a longer context if the model allows it",
    "quantisation": "Leave --quantization out: the model's own configuration names its method",
    "type": "Pass one of the types that the line lists to --dtype",
    "rank": "Set --max-lora-rank to the adapter's rank",
    "padding": "Set tokenizer.pad_token = tokenizer.eos_token, and model.config.pad_token_id to its number",
    "lengths": "Tokenise with padding=True and truncation=True, and remove the columns that hold text",
    "template": "Use the model's instruction-tuned variant, or supply a chat template",
    "class": "Load it with the Auto class that the model's page names",
    "remote-code": "The model brings its own Python code. Read it, and if you trust it pass trust_remote_code=True",
    "pickle": "Since PyTorch 2.6, torch.load reads only tensors by default. Allow the class that the error names with "
    "torch.serialization.add_safe_globals. weights_only=False runs any code in the file, so it needs a trusted one",
    "columns": "Name the dataset's columns as the model's forward() names its arguments, with labels among them",
    "targets": "Set target_modules to names that print(model) shows, or to 'all-linear'",
    "adapters": "A quantised model is trained through adapters: wrap it with PEFT's get_peft_model first",
    "placement": "Load the model onto its GPU, with device_map={'': 0} for one GPU, and do not move it afterwards. "
    "A weight stays on the 'meta' device if it was offloaded for lack of memory, or is missing from the checkpoint",
    "deepspeed": "Make train_batch_size the product of the micro batch, the accumulation steps and the number of GPUs. "
    'Under transformers\' Trainer, set the values that the error names to "auto"',
    "optimizer": "Use deepspeed.ops.adam.DeepSpeedCPUAdam, or name the optimizer in DeepSpeed's configuration",
    "device-map": "Leave device_map and low_cpu_mem_usage out: ZeRO stage 3 places the weights itself",
    "overflow": "The gradients keep overflowing in fp16. Train in bf16 if the GPU has it, or lower the learning rate",
    "generations": "Make the batch size that the line names a multiple of num_generations",
    "size": "Make the height and the width multiples of the number that the line gives",
    "dataset": "Check the dataset's path, that it is not empty, and that its labels fit the task and the classes",
}


@cures(MODEL_OPTION_WRONG)
def _correct(case: Case) -> Iterator[Cure]:
    yield Cure(advice_for(case, _ADVICE))
