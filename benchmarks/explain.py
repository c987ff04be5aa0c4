"""How fast `cudamend explain` is, as ratios measured in one run."""

import compileall
import sys
import tempfile
from pathlib import Path

from measure import best

import cudamend

EXPLAIN = (Path(sys.executable).with_name("cudamend"), "explain")
THREADS = Path(__file__).parent.parent / "tests/data/threads"
ERROR = (
    "E tensorflow/stream_executor/cuda/cuda_dnn.cc:362] Loaded runtime CuDNN library: 8.0.5 but source was "
    "compiled with: 8.1.0."
)
STEPS = "".join(
    f"I1110 15:21:{step % 60:02}.926940 139796733183872 model_lib_v2.py:705] Step {step} per-step time "
    f"0.{step % 997}s loss={step * 7919 % 10007 / 1e4}\n"
    for step in range(5000)
)
LOOP = "import re, sys\nsearch = re.compile(sys.argv[1]).search\nfor line in open(sys.argv[2]): search(line)"
PATTERNS = {
    "three alternatives": "Loaded runtime CuDNN|CUDA_ERROR|out of memory",
    "one literal": "Loaded runtime CuDNN",
}
HOSTILE = {
    "one line": "step 1 loss 0.5 ",
    "one word": "a",
    "repeats of an error": ERROR + "\n",
    "repeats of a failed load": "Could not load dynamic library 'libcudnn.so.8'; dlerror: libcudnn.so.8: cannot "
    "open shared "
    "object file\n",
    "progress bar": "\r 10%|##  | 1/10 \x1b[0m",
}


def write(path: Path, piece: str, megabytes: int) -> Path:
    block = piece * max(1, 500_000 // len(piece))
    with path.open("w") as log:
        for _ in range(megabytes * 1_000_000 // len(block)):
            log.write(block)
        log.write(f"\n{ERROR}\n{STEPS[:5000]}")
    return path


def main(folder: Path) -> None:
    compileall.compile_dir(Path(cudamend.__file__).parent, quiet=1)
    threads = sorted(THREADS.glob("*.txt"))
    bare, *pastes = best(15, (sys.executable, "-c", "pass"), *((*EXPLAIN, thread) for thread in threads))
    print(f"Start-up of a bare Python: {bare.seconds * 1000:.0f} ms")
    for thread, paste in zip(threads, pastes, strict=True):
        print(f"  {thread.name}: {paste.seconds / bare.seconds:.1f} times that (limit 20)")

    small, big = (write(folder / f"{size}.log", STEPS, size) for size in (20, 200))
    loops = [(sys.executable, "-c", LOOP, pattern, big) for pattern in PATTERNS.values()]
    at_20, at_200, *looped = best(5, (*EXPLAIN, small), (*EXPLAIN, big), *loops)
    print(
        f"200 MB training log: {at_200.seconds:.2f} s, {at_200.megabytes:.0f} MB of memory "
        f"({at_20.megabytes:.0f} MB at 20 MB)"
    )
    for name, loop in zip(PATTERNS, looped, strict=True):
        print(f"  {at_200.seconds / loop.seconds:.2f} times a Python loop with a pattern of {name}")

    print("Time at 100 MB over time at 10 MB (10 would be linear):")
    for name, piece in HOSTILE.items():
        tenth, whole = best(2, (*EXPLAIN, write(small, piece, 10)), (*EXPLAIN, write(big, piece, 100)))
        print(f"  {name}: {whole.seconds / tenth.seconds:.1f} ({whole.seconds:.2f} s, {whole.megabytes:.0f} MB)")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
