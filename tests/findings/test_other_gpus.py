"""AMD, Apple and Intel GPUs: the device is recognised, its faults are named, and NVIDIA's advice is never given."""

import re

import pytest
from support import commands, first, smi, stack_of

import cudamend
from cudamend.findings.checks import CHECKS
from cudamend.findings.cure import Case
from cudamend.findings.fault import FAULTS, Diagnosis
from cudamend.model.stack import Origin
from cudamend.planner.cures import plan_cure, plan_cures
from cudamend.render.terminal import Screen
from cudamend.reporting import finding_of, report_on

MACHINES = {
    "AMD": "Radeon RX 7900 XTX, Ubuntu 24.04, torch 2.6.0+rocm6.2",
    "Apple": "Apple M3, macOS 15, torch 2.6.0, tensors on mps:0",
    "Intel": "Intel Arc A770, Windows 11, torch 2.6.0+xpu",
}
NVIDIAS = re.compile(
    r"(?i)nvidia-|nvidia\.com|nvidia driver|\bcu1\d\d|and-cuda|cuda1\d|cuda (?:toolkit|build|\d)|nvcc|CUDA_[A-Z]"
    r"|cudamend (?:fix|check|verify)|--gpus|ubuntu-drivers|compute-sanitizer"
)


def advice(finding):
    remedies = (*finding.remedies, *filter(None, [finding.next_check]))
    return " ".join([*(text for one in remedies for text in (one.summary, *one.commands)), *finding.will_not_help])


@pytest.mark.parametrize("vendor", MACHINES)
def test_no_example_gets_nvidias_advice(vendor):
    given, judged = {}, 0
    for code, fault in FAULTS.items():
        stack = stack_of(f"{MACHINES[vendor]}\n{fault.example}")
        if stack.other_gpu:  # else the example shows an NVIDIA card or driver
            judged += 1
            report = report_on(stack)
            step = report.unknown_failure.next_check.commands if report.unknown_failure else ()
            below_findings = Screen(120, False).report(report, stack).rpartition("\n\n")[2]
            last_lines = re.sub(r"why \S+", "", below_findings)
            given[code] = NVIDIAS.findall(" ".join([*map(advice, report.findings), *step, last_lines]))
    assert {code: words for code, words in given.items() if words} == {}
    assert judged > len(FAULTS) * 0.8


@pytest.mark.parametrize("vendor", MACHINES)
def test_no_fault_or_check_gets_nvidias_advice_however_it_was_found(vendor):
    stack, given = stack_of(MACHINES[vendor]), {}
    for code, fault in FAULTS.items():
        case = Case(stack, Diagnosis(fault, "possible", (Origin("text", 1, "?"),)))
        if not code.startswith("recipe-"):  # a recipe names no device
            given[code] = NVIDIAS.findall(advice(finding_of(case, plan_cures(case))))
    for name, check in CHECKS.items():
        given[name] = NVIDIAS.findall(repr(plan_cure(case, check(case))))
    assert {code: words for code, words in given.items() if words} == {}


def test_the_search_finds_that_advice_on_nvidia():
    assert NVIDIAS.search(advice(first("RTX 3060\nRuntimeError: Found no NVIDIA driver on your system.")))


@pytest.mark.parametrize(
    ("text", "vendor"),
    [
        *((text, vendor) for vendor, text in MACHINES.items()),
        ("8x MI300X", "AMD"),
        ("7900XTX", "AMD"),
        ("Device 0: AMD Radeon RX 6800, compute capability 10.3", "AMD"),
        ("An A100 has no such trouble.\nRuntimeError: HIP error: invalid device function", "AMD"),
        ("MacBook Air", "Apple"),
        ("torch-directml 0.2.5", "DirectML"),
        ("torch-directml 0.2.5 on an RX 580", "AMD"),
        ("AMD Ryzen 9 7950X 16-Core Processor", None),
        ("AMD Ryzen 7 5800H with Radeon Graphics\nRuntimeError: CUDA out of memory", None),
        ("CPU: AMD Ryzen 7 5800H with Radeon Graphics\nPyTorch version: 2.4.0+cu121", None),
        ("CPU: AMD Ryzen 9 5900XT, torch 2.4.0", None),
        ("Intel(R) Core(TM) i7-12700H, Intel Iris Xe and an RTX 3060", None),
        ("Intel UHD 630 + NVIDIA graphics", None),
        ("Radeon 780M\n" + smi("550.54", "12.4", "NVIDIA GeForce RTX 4060"), None),
        ("ROCM used to build PyTorch: N/A\nHIP runtime version: N/A\nIs XPU available: False", None),
        ("Unable to initialize backend 'rocm': module has no attribute", None),
        ("From my MacBook I reach the server: CUDA error: out of memory", None),
        ("device = torch.device('mps:0') if mac else 'cuda'\nRuntimeError: CUDA out of memory.", None),
        ("--use-ipex False\nRuntimeError: CUDA error: out of memory", None),
        ("My PC has a Radeon RX 6600, so I use Colab", None),
        ("Error 805: MPS client failed to connect to the MPS control daemon or the MPS server", None),
    ],
)
def test_whose_gpu_it_is(text, vendor):
    gpu = stack_of(text).other_gpu
    assert (gpu and gpu.vendor) == vendor


MAC_ENVIRONMENT = "PyTorch version: 2.6.0\nCUDA used to build PyTorch: None\nOS: macOS 15\nIs CUDA available: False\n"


@pytest.mark.parametrize(
    ("text", "code"),
    [
        ("torch 2.4.0+rocm6.1\ntorch.cuda.is_available() False", "other-gpu-not-visible"),
        ("RTX 3060, torch 2.4.0+rocm6.1\nRuntimeError: No HIP GPUs are available", "build-for-other-vendor"),
        ("RX 7800 XT, ROCm 6.2\nRuntimeError: Found no NVIDIA driver on your system", "build-for-other-vendor"),
        ("RX 7800 XT\nRuntimeError: Found no NVIDIA driver on your system", "no-nvidia-gpu"),
        ("torch.OutOfMemoryError: HIP out of memory. Tried to allocate 2.00 GiB", "other-gpu-out-of-memory"),
        (MAC_ENVIRONMENT + "RuntimeError: MPS backend out of memory", "other-gpu-out-of-memory"),
        (MAC_ENVIRONMENT + "TypeError: the MPS framework doesn't support float64", "other-gpu-lacks-feature"),
        ("RuntimeError: HIP error: an illegal memory access was encountered", "amd-kernel-faulted"),
        ("RuntimeError: HIP error: unspecified launch failure", "other-gpu-reset"),
        ("RuntimeError: Native API failed. Native API returns: 20 (UR_RESULT_ERROR_DEVICE_LOST)", "other-gpu-reset"),
    ],
)
def test_one_fault_is_named(text, code):
    findings = cudamend.explain(text).findings
    assert [finding.code for finding in findings if finding.severity == "error" and not finding.alternative] == [code]


@pytest.mark.parametrize(
    ("card", "version"), [("RX 6700 XT", "10.3.0"), ("Radeon 780M", "11.0.0"), ("RX 9070 XT", None), ("MI250", None)]
)
def test_the_override_fits_the_card(card, version):
    given = commands(first(f"{card}, Linux\nRuntimeError: HIP error: invalid device function"))
    assert re.findall(r"HSA_OVERRIDE_GFX_VERSION=\W?([\d.]+)", given) == ([version] if version else [])


def test_a_missing_cuda_library_is_put_down_to_the_device():
    error = "\nImportError: libcudart.so.12: cannot open shared object file: No such file or directory"
    assert first(MACHINES["AMD"] + error).code == "build-for-other-vendor"
    assert first("Intel UHD 620" + error).code == "no-nvidia-gpu"


def test_an_unknown_error_names_the_card_and_the_limit():
    stack = stack_of("Intel Arc B580, torch 2.6.0+xpu, Ubuntu\nRuntimeError: could not create a primitive")
    report = report_on(stack)
    assert report.exit_code == 3
    assert report.unknown_failure.next_check.commands == ("clinfo -l",)
    assert "examines and repairs only NVIDIA's" in Screen(120, False).report(report, stack)


def test_one_shortage_on_an_amd_gpu_is_one_finding():
    text = (
        "OutOfMemoryError: HIP out of memory. Tried to allocate 11.92 GiB. GPU 0 has a total capacity of 15.98 GiB of "
        "which 3.00 GiB is free. Of the allocated memory 12.50 GiB is allocated by PyTorch, and 20.00 MiB is reserved"
    )
    assert [one.cause for one in cudamend.explain(text).findings] == ["gpu-out-of-memory"]
