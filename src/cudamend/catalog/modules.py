"""The distributions of well-known modules. A module's name alone is no safe thing to install: anyone may have taken it.

Source: the file lists of these distributions' wheels, which `tests/lab/test_real_names.py` reads again.
"""

_SAME_NAME = (
    "accelerate", "bitsandbytes", "datasets", "diffusers", "einops", "h5py", "huggingface_hub", "jinja2", "keras",
    "llvmlite", "matplotlib", "ml_dtypes", "numba", "numpy", "omegaconf", "onnx", "packaging", "pandas", "peft",
    "psutil", "pyarrow", "pycocotools", "requests", "safetensors", "scipy", "sentencepiece", "setuptools",
    "tensorboard", "tf_slim", "tiktoken", "timm", "tokenizers", "tqdm", "transformers", "trl",
    "typing_extensions", "wandb", "addict", "albumentations", "av", "chex", "click", "decord", "dill", "easydict",
    "e3nn", "evaluate", "fastapi", "fire", "flax", "ftfy", "gdown", "gradio", "imageio", "imageio_ffmpeg", "joblib",
    "kornia", "librosa", "lmdb", "loguru", "lpips", "lxml", "ml_collections", "natsort", "networkx", "nltk", "optax",
    "opt_einsum", "plotly", "plyfile", "prettytable", "pydantic", "pydub", "pytorch_lightning", "regex", "rich",
    "seaborn", "shapely", "six", "soundfile", "sympy", "tabulate", "tensorflow_datasets", "tensorflow_hub", "termcolor",
    "torchaudio", "torchmetrics", "torchvision", "trimesh", "typer", "tyro", "uvicorn", "yacs", "aiohttp", "blobfile",
    "clearml",
    "compel", "controlnet_aux", "gguf", "kaldiio", "liger_kernel", "lightning", "mediapipe", "mlflow", "mmengine",
    "modelscope", "moviepy", "ninja", "openai", "optimum", "pybind11", "pyloudnorm", "qwen_vl_utils", "ray", "rembg",
    "sageattention", "sentence_transformers", "soxr", "spandrel", "supervision", "torchdiffeq", "torchsde", "tomli",
    "toml", "ultralytics", "unsloth", "unsloth_zoo", "webdataset", "xfuser", "yunchang",
    "cloudpickle", "configargparse", "dominate", "einops_exts", "facexlib", "gymnasium", "imgaug", "immutabledict",
    "inflect", "jaxtyping", "jsonlines", "mediapy", "munch", "pypinyin", "pytorch_msssim", "resampy", "thop",
    "tifffile", "torchinfo", "torchsummary", "unidecode", "dgl", "gym", "mujoco", "nibabel", "ogb", "rdkit",
    "torch_geometric", "onnxscript",
)  # fmt: skip
DISTRIBUTIONS = {
    **{module: module.replace("_", "-") for module in _SAME_NAME},
    "absl": "absl-py",
    "Bio": "biopython",
    "bs4": "beautifulsoup4",
    "cv2": "opencv-python",
    "dateutil": "python-dateutil",
    "dotenv": "python-dotenv",
    "google.protobuf": "protobuf",
    "gin": "gin-config",
    "grpc": "grpcio",
    "open_clip": "open-clip-torch",
    "pynvml": "nvidia-ml-py",
    "haiku": "dm-haiku",
    "IPython": "ipython",
    "pkg_resources": "setuptools",
    "tensorboardX": "tensorboardx",
    "hydra": "hydra-core",
    "PIL": "pillow",
    "skimage": "scikit-image",
    "skvideo": "scikit-video",
    "sklearn": "scikit-learn",
    "yaml": "pyyaml",
}
ONLY_AS_SOURCE = {f"torch_{name}": f"torch-{name}" for name in ("cluster", "scatter", "sparse")}
"""Well known too, but the index has no wheel of these."""
BUILT_FROM = {"cocoapi": "pycocotools"}
"""The well-known distributions of repositories that have another name."""
CPU_ONLY_ON_INDEX = ("dgl",)
"""Their makers publish the builds for CUDA elsewhere."""
NEEDS_OF_SYSTEM = {
    "mujoco-py": ("MuJoCo 2.1 in ~/.mujoco", "mujoco210", "~/.mujoco"),
    "torchcodec": ("FFmpeg's shared libraries", "avutil", ""),
}
"""What a package cannot start without, in words, as a library, and as a folder that may hold that."""
COMPILES_AT_ONCE = ("torch.utils.cpp_extension.load", "torch.utils.cpp_extension.load_inline")
NEEDED_BY_PART = {"torch.utils.tensorboard": "tensorboard"}
"""The module that a part of a framework imports, and that the framework does not ask for."""
NIGHTLY = {
    "tf-nightly": "tensorflow", "tf-nightly-gpu": "tensorflow", "tf-estimator-nightly": "tensorflow-estimator",
    "tfa-nightly": "tensorflow-addons", "tfds-nightly": "tensorflow-datasets", "tfp-nightly": "tensorflow-probability",
    "tf-hub-nightly": "tensorflow-hub", "tensorflow-text-nightly": "tensorflow-text", "tb-nightly": "tensorboard",
    "tf-agents-nightly": "tf-agents", "tf-models-nightly": "tf-models-official", "keras-nightly": "keras",
    "tf-keras-nightly": "tf-keras",
}  # fmt: skip
"""Daily builds, of which the index keeps only the recent ones, and their releases."""
OPENCV = ("opencv-python", "opencv-python-headless", "opencv-contrib-python", "opencv-contrib-python-headless")
"""The distributions that each install cv2."""
COME_AS_WHEELS = (
    *OPENCV, "aiohttp", "av", "grpcio", "h5py", "llvmlite", "lxml", "matplotlib", "numba", "numpy", "onnx", "pandas",
    "pillow", "pyarrow", "pydantic-core", "pygame", "safetensors", "scikit-image", "scikit-learn", "scipy",
    "sentencepiece", "shapely", "spacy", "tiktoken", "tokenizers",
)  # fmt: skip
"""Compiled packages whose makers publish wheels for each Python of a release's time."""
