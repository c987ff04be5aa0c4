"""Selects the environment's own compilers, in a process that imports PyTorch's builder of extensions.

`cudamend setup` copies this file into the environment.
"""

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Dict


class Watcher:
    def __init__(self, fixed: "Dict[str, str]", usual: "Dict[str, str]") -> None:
        self.fixed, self.usual = fixed, usual

    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        if name == "torch.utils.cpp_extension":
            os.environ.update({**self.usual, **os.environ, **self.fixed})
            # ninja is beside this Python, also where the environment was not activated.
            os.environ["PATH"] = os.pathsep.join((os.environ.get("PATH", os.defpath), os.path.dirname(sys.executable)))


def install(fixed: "Dict[str, str]", usual: "Dict[str, str]") -> None:
    """The user's own values count before the `usual` ones."""
    sys.meta_path.insert(0, Watcher(fixed, usual))
