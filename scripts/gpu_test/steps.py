"""The steps. Each takes the Bench and returns what it saw, or raises Failed or Skipped. `all_steps` lists them."""

import json
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial
from pathlib import Path
from typing import NamedTuple

from gpu_test.bench import Bench, Failed, Skipped, closing_code, codes_in, last_line

Step = Callable[[Bench], str]
_NO_USABLE_GPU = ("no-driver", "driver-mismatch", "gpu-hidden", "gpu-fault")
_MIB = 2**20
_SMALL_LLAMA = {
    "model_type": "llama", "hidden_size": 768, "intermediate_size": 2048, "num_hidden_layers": 8, "vocab_size": 32000,
    "num_attention_heads": 12, "num_key_value_heads": 4, "max_position_embeddings": 2048, "torch_dtype": "bfloat16",
}  # fmt: skip


@contextmanager
def _idle_gpu(bench: Bench) -> Iterator[Bench]:
    """Skip the step if another job uses the GPU, since running out of memory could end that job too."""
    gpu = bench.gpu
    if not gpu.get("memory_mib"):
        raise Skipped("the driver does not say how much memory the GPU has")
    if gpu.get("holders") or gpu.get("used_mib", 0) > gpu["memory_mib"] / 4:
        raise Skipped("another process is using the GPU")
    yield bench


@contextmanager
def _full_gpu(bench: Bench) -> Iterator[Bench]:
    with _idle_gpu(bench), bench.memory_held():
        yield bench


def _hidden_gpu(bench: Bench) -> AbstractContextManager[Bench]:
    return nullcontext(bench.with_variables(CUDA_VISIBLE_DEVICES="-1"))


class Fault(NamedTuple):
    name: str
    expected: str  # the code of the first finding
    action: str  # a method of the framework's class in in_target/job.py
    share: float = 0  # of the GPU's memory, for `allocate`
    condition: Callable[[Bench], AbstractContextManager[Bench]] = nullcontext
    seen_by_check: bool = False
    cannot: Mapping[str, str] = {}  # the frameworks that cannot cause it, and why


_NO_INDEXING = "the job has no model in which to index"
FAULTS = (
    Fault("hidden-gpu", "gpu-masked", "compute", condition=_hidden_gpu, seen_by_check=True),
    Fault("too-large", "model-does-not-fit", "allocate", 4, _idle_gpu),
    Fault(
        "bad-index",
        "index-out-of-range",
        "bad_index",
        cannot={
            "tensorflow": "on a GPU it gives zeros for a bad index",
            "jax": "it clamps a bad index",
            "cupy": "it wraps a bad index around",
            "onnxruntime": _NO_INDEXING,
            "ctranslate2": _NO_INDEXING,
        },
    ),
    Fault(
        "bad-gpu-number",
        "no-such-gpu-index",
        "bad_gpu_number",
        cannot=dict.fromkeys(("tensorflow", "jax", "onnxruntime", "ctranslate2"), "the job has no such fault for it"),
    ),
    Fault("memory-held", "memory-held-by-others", "allocate", 0.5, _full_gpu, seen_by_check=True),
)


def all_steps(bench: Bench) -> Iterator[tuple[str, Step]]:
    """The steps that follow `find_gpu`, with their names."""
    yield "check", _check_passes
    yield "verify", _verify_passes
    yield "fit", _forecast_holds
    for fault in FAULTS:
        if fault.seen_by_check:
            yield f"check-{fault.name}", partial(_check_names, fault)
    for framework in _frameworks(bench):
        yield f"{framework}-healthy", partial(_job_passes, framework)
        for fault in FAULTS:
            yield f"{framework}-{fault.name}", partial(_run_names, fault, framework)


def find_gpu(bench: Bench) -> str:
    """Examine the machine, and fail unless it has a usable GPU and a framework."""
    _, report = bench.report("check")
    bench.stack = report["stack"]
    for finding in report["findings"]:
        if finding["cause"] in _NO_USABLE_GPU and finding["severity"] == "error":
            raise Failed(f"no usable NVIDIA GPU: {finding['summary']} ({finding['code']})")
    if not bench.stack.get("gpus"):
        raise Failed("no usable NVIDIA GPU: the driver lists none")
    bench.python = bench.stack["inspection"].get("python")
    if not (bench.python and _frameworks(bench)):
        raise Failed("no framework is installed in this Python; name another with --python")
    return f"{bench.gpu.get('name')}, with {', '.join(_frameworks(bench))}"


def _frameworks(bench: Bench) -> list[str]:
    return [fact["value"] for fact in bench.stack.get("running", ())]


def _check_passes(bench: Bench) -> str:
    code, report = bench.report("check")
    if code:
        raise Failed(f"exit code {code}: {', '.join(codes_in(report, 'error')) or 'no finding'}")
    return ", ".join(["no error", *(f"warning {code}" for code in codes_in(report, "warning"))])


def _verify_passes(bench: Bench) -> str:
    code, report = bench.report("verify", patience=6)
    steps = [(entry["framework"], step) for entry in report["frameworks"] for step in entry["steps"]]
    if code:
        failed = [f"{name} {step['name']}: {step['detail']}" for name, step in steps if step["status"] == "failed"]
        raise Failed("; ".join(failed) or "no workload step could run")
    return f"{sum(step['status'] == 'passed' for _, step in steps)} workload steps ran on the GPU"


def _forecast_holds(bench: Bench) -> str:
    with _idle_gpu(bench), tempfile.TemporaryDirectory() as folder:
        Path(folder, "config.json").write_text(json.dumps(_SMALL_LLAMA), encoding="ascii")
        _, report = bench.report("fit", folder, "--batch", "2", "--context", "1024")
        forecast, real = report["peak_bytes"], bench.training_peak(_SMALL_LLAMA, report["forecast"]["job"])
    said = f"{forecast // _MIB} MiB were forecast, and {real // _MIB} MiB were taken"
    if abs(forecast / real - 1) > 0.1:
        raise Failed(said)
    return said


def _check_names(fault: Fault, bench: Bench) -> str:
    with fault.condition(bench) as faulty:
        _, report = faulty.report("check")
    if fault.expected not in (found := codes_in(report, "error", "warning")):
        raise Failed(f"expected {fault.expected}, but `check` said {', '.join(found) or 'nothing'}")
    return fault.expected


def _job_passes(framework: str, bench: Bench) -> str:
    builds = [build for build in bench.stack.get("builds", ()) if build["framework"] == framework]
    if any(build.get("cpu_only", {}).get("value") for build in builds):
        raise Skipped("it is a CPU build")
    output = bench.run_job(framework, "compute")
    if output.code or "finished on the GPU" not in output.stdout:
        raise Failed(f"the job did not finish on the GPU: {closing_code(output.stderr) or last_line(output.stdout)}")
    if code := closing_code(output.stderr):
        raise Failed(f"the job ran on the GPU, but `run` said {code}")
    return "`run` gave no diagnosis"


def _run_names(fault: Fault, framework: str, bench: Bench) -> str:
    """Cause the fault under `run`. Its diagnosis must be right, and so must that of the redacted outputs."""
    if framework in fault.cannot:
        raise Skipped(fault.cannot[framework])
    if f"{framework}-healthy" in bench.not_passed:
        raise Skipped(f"{framework}-healthy did not pass")
    with fault.condition(bench) as faulty:
        faulty.snapshot()
        output = faulty.run_job(framework, fault.action, int(fault.share * bench.gpu.get("memory_mib", 0) * _MIB))
    if "finished on the GPU" in output.stdout:
        raise Failed("the job finished on the GPU, so the fault was not caused")
    from_files = bench.explain_saved(fault.expected, "machine.json", "job.log")
    if (code := closing_code(output.stderr)) != fault.expected:
        raise Failed(f"expected {fault.expected}, but `run` said {code or 'nothing'}")
    if from_files != fault.expected:
        raise Failed(f"expected {fault.expected}, but `explain` said {from_files or 'nothing'} of the saved outputs")
    return fault.expected
