"""ONNX Runtime: its CUDA provider loads when a model is opened, and the session falls back to the CPU without it."""

from cudamend.frameworks.base import Framework
from cudamend.model.stack import Fact, Package, Stack
from cudamend.model.version import Version


class OnnxRuntime(Framework):
    name = "onnxruntime"
    title = "ONNX Runtime"
    distributions = ("onnxruntime-gpu", "onnxruntime")
    components = ("cudart", "cublas", "cufft", "curand", "nvrtc")
    probe = "import onnxruntime as ort; print(ort.__version__, ort.get_available_providers())"

    def package(self, stack: Stack) -> Package | None:
        return stack.package("onnxruntime-gpu") or stack.package("onnxruntime")

    def cuda(self, stack: Stack) -> Fact[Version] | None:
        if needs := stack.seen("provider-needs"):
            return Fact(Version(needs.details["cuda"]), needs.origin)
        return super().cuda(stack)
