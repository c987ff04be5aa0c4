"""CTranslate2: it opens cuBLAS and cuDNN on first use, and does not look in NVIDIA's wheels."""

from cudamend.frameworks.base import Framework


class CTranslate2(Framework):
    name = "ctranslate2"
    title = "CTranslate2"
    distributions = ("ctranslate2",)
    components = ("cublas",)
    probe = "import ctranslate2; print(ctranslate2.__version__, ctranslate2.get_cuda_device_count())"
