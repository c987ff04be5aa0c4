"""What the output before a shortage of GPU memory, and its frames, may and may not be taken for."""

import pytest
from support import first

ERROR = (
    "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate {} GiB. GPU 0 has a total capacity of 24.00 GiB of "
    "which 1.00 GiB is free. Of the allocated memory 22.00 GiB is allocated by PyTorch, and 10.00 MiB is reserved"
)
FRAME = '  File "{}", line 9, in {}\n    step()\n'


def remedy(output="", frame=("model.py", "forward"), gib="2.00"):
    frames = FRAME.format("train.py", "<module>") + FRAME.format(*frame)
    return first(f"{output}\nTraceback (most recent call last):\n{frames}{ERROR.format(gib)}").remedies[0].summary


@pytest.mark.parametrize(
    ("output", "start"),
    [
        ("step 10 loss 2.1\nstep 20 loss 2.0", "Earlier steps"),
        ("Training:  40%|####      | 4/10 [00:01<00:02,  3.1it/s]", "Earlier steps"),
        ("Fold 1 accuracy 0.9\nFold 2 accuracy 0.8\nFold 3", "Earlier runs"),
        ("step 0 loss 2.1\nstep 1 loss 2.0", "Halve the batch"),  # the optimizer's state comes only after the first
        ("Step 1: load the data\nStep 2: build the model\nStep 3: train", "Halve the batch"),
        ("Tokenizing:  40%|####      | 4/10 [00:01<00:02,  3.1it/s]", "Halve the batch"),
        ("Checking: 100%|##########| 10/10 [00:01<00:00,  3.1it/s]", "Halve the batch"),
        ("Trial 1 failed\nTrial 2 failed\nTrial 3", "Halve the batch"),
        ("Fold 1 is done, skipping\nFold 2 is done, skipping\nFold 3", "Halve the batch"),
    ],
)
def test_only_work_that_fitted_counts_as_earlier_work(output, start):
    assert remedy(output).startswith(start)


@pytest.mark.parametrize(
    ("frame", "words"),
    [
        (("/env/site-packages/torch/nn/modules/sparse.py", "__init__"), "One layer alone"),
        (("/env/site-packages/transformers/modeling_utils.py", "from_pretrained"), "The weights alone"),
        (("/env/site-packages/torch/nn/parallel/distributed.py", "_ddp_init_helper"), "wrapped for several GPUs"),
        (("metrics.py", "distances"), "One result takes"),
    ],
)
def test_a_large_request_is_read_by_its_frame(frame, words):
    assert words in remedy(frame=frame, gib="30.00")


@pytest.mark.parametrize(("sizes", "words"), [((16, 32, 64), "from 64 to 32"), ((64, 32, 16), "from 16 to 8")])
def test_the_batch_is_the_one_that_a_sweep_tried_last(sizes, words):
    assert words in remedy("\n".join(f"measuring batch_size={size}" for size in sizes))


@pytest.mark.parametrize(("function", "evaluates"), [("run_test", True), ("train_test", False)])
def test_a_function_that_is_named_after_training_too_is_no_evaluation(function, evaluates):
    assert ("evaluation that fails" in remedy(frame=("main.py", function))) == evaluates


@pytest.mark.parametrize("form", ["export {}={}", "$ {}={} python train.py", "os.environ['{}'] = '{}'", "ENV {}={}"])
@pytest.mark.parametrize(("name", "value", "error"), [
    ("PYTORCH_CUDA_ALLOC_CONF", "expandable_segments:True", "torch.OutOfMemoryError: CUDA out of memory. Try setting "
     "PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True to avoid fragmentation."),
    ("XLA_PYTHON_CLIENT_MEM_FRACTION", ".95", "jaxlib.xla_extension.XlaRuntimeError: RESOURCE_EXHAUSTED: Out of memory "
     "while trying to allocate 1000000 bytes."),
])  # fmt: skip
def test_a_variable_that_is_set_already_is_not_advised(form, name, value, error):
    assert name in str(first(error).remedies)
    assert name not in str(first(f"{form.format(name, value)}\n{error}").remedies)


def test_an_array_that_keras_copies_whole():
    text = (
        "Allocator (GPU_0_bfc) ran out of memory trying to allocate 22.34GiB requested by op _EagerConst\n"
        + FRAME.format("/env/site-packages/keras/engine/training.py", "fit")
        + "InternalError: Failed copying input tensor to run _EagerConst: Dst tensor is not initialized."
    )
    assert "generator" in first(text).remedies[0].summary


def test_a_buffer_that_nccl_cannot_allocate():
    text = "DistBackendError: NCCL error, unhandled cuda error\nLast error:\nFailed to CUDA calloc async 4 bytes"
    assert first(text).cause in ("gpu-out-of-memory", "gpu-memory-reserved")


def test_the_stage_of_a_shortage_after_which_a_sweep_went_on():
    moved = FRAME.format("/env/site-packages/torch/nn/modules/module.py", "_apply") + ERROR.format("2.00")
    later = "\n" + "the next trial starts\n" * 400 + FRAME.format("train.py", "<module>") + "KeyError: 'label'"
    assert first(moved + later).remedies[0] == first(moved).remedies[0]


@pytest.mark.parametrize("form", ["# export {}={}", "export {0}={1}\nunset {0}"])
def test_a_variable_that_is_no_longer_set_is_advised(form):
    name = "PYTORCH_CUDA_ALLOC_CONF"
    assert name in str(first(form.format(name, "expandable_segments:True") + "\ntorch.OutOfMemoryError: x").remedies)
