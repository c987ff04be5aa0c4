"""Code that a later release of its framework cannot compile or run, and that no comparison of names would find.

Sources: PyTorch's wheels, its release notes of 1.5, 1.11 and 2.0, and its ATen/Dispatch.h; tensorflow.compat.v1;
NumPy's release notes of 1.24; JAX's wheels.
"""

import re
from typing import NamedTuple

OF_TENSORFLOW_1 = (
    "app|flags|gfile|logging|python_io|Session|InteractiveSession|ConfigProto|GPUOptions|GraphDef|GraphKeys|placeholder"
    "|placeholder_with_default|get_variable|variable_scope|get_default_graph|reset_default_graph|get_collection"
    "|global_variables_initializer|set_random_seed|random_normal|random_uniform|truncated_normal|FixedLenFeature"
    "|VarLenFeature|parse_single_example|enable_eager_execution|disable_v2_behavior|to_float|log|assign|AUTO_REUSE"
)


class Removal(NamedTuple):
    """`pattern` is for a whole dotted name in Python, or for a stretch of C++."""

    framework: str  # or numpy
    gone_in: str
    pattern: str
    change: str  # what to write in its place
    stops: bool = True  # otherwise it mostly stands in a function that a job may never call

    def covers(self, name: str) -> bool:
        return re.match(rf"(?:{self.pattern})(?:\.|$)", name) is not None


IN_PYTHON = (
    Removal("tensorflow", "2.0", r"tensorflow\.contrib", "replace tf.contrib with tf.keras, or with the package "
    "tf-slim"),
    Removal(
        "tensorflow", "2.0", rf"tensorflow\.(?:{OF_TENSORFLOW_1})",
        "write `import tensorflow.compat.v1 as tf`, and call tf.disable_v2_behavior()",
    ),
    Removal(
        "torch", "1.9", r"torch\._six\.(?:container_abcs|int_classes)",
        "write collections.abc for container_abcs, and int for int_classes",
    ),
    Removal("torch", "1.10", r"torchvision\.models\.utils", "take load_state_dict_from_url from torch.hub"),
    Removal(
        "torch", "2.2", r"torchvision\.transforms\.functional_tensor",
        "take that function from torchvision.transforms.functional",
    ),
    Removal("torch", "2.0", r"torch\._six", "take inf from torch, and use str and collections.abc for the rest"),
    Removal("jax", "0.3.16", r"jax\.(?:tree_util\.)?tree_multimap", "write jax.tree_util.tree_map", stops=False),
    Removal("jax", "0.4.24", r"jax\.random\.(?:PRNG)?KeyArray", "write jax.Array for the type of a key"),
    Removal("jax", "0.4.24", r"jax\.linear_util", "take linear_util from jax.extend"),
    Removal("jax", "0.4.25", r"jax\.config\.config", "write `from jax import config`"),
    Removal("pillow", "10", r"PIL\.Image\.(?:ANTIALIAS|CUBIC|LINEAR)", "write LANCZOS, BICUBIC or BILINEAR there"),
    Removal("numpy", "1.24", r"numpy\.(?:float|int|object|str)", "write float for np.float, int for np.int, and so on"),
)  # fmt: skip
WITH_NEW_NAMES = "torch"
NEW_IN_TORCH = {
    "2.3": r"amp\.GradScaler|nn\.attention\.sdpa_kernel",
    "2.4": r"amp\.custom_[fb]wd|nn\.RMSNorm|library\.(?:custom_op|register_fake)|serialization\.add_safe_globals",
    "2.5": r"nn\.attention\.flex_attention",
    "2.6": r"accelerator|distributed\.fsdp\.fully_shard",
}
"""Names that came with a later PyTorch than many projects pin, by the first release that has them.

Source: PyTorch's wheels.
"""
IN_CXX = (
    Removal("torch", "1.5", r"^[ \t]*(?:#define \w+\(\w+\) )?AT_CHECK\(", "write TORCH_CHECK for AT_CHECK"),
    Removal("torch", "1.11", r"^#include <THC/THC\.h>", "drop THC/THC.h, and use ATen's and c10's functions"),
    Removal("torch", "2.6", r"^[ \t]*AT_DISPATCH_\w+\(\s*\w+\.type\(\)\s*,", "write .scalar_type() for .type()"),
)
