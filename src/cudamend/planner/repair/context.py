"""The environment that a plan is made for, and the resolver's settings for it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date
from pathlib import Path

from cudamend.index.resolve import Resolution, Target, resolve
from cudamend.model.stack import Stack
from cudamend.model.version import Version
from cudamend.planner.repair.inventory import Inventory


@dataclass(frozen=True)
class Context:
    """An environment that exists, or one that is still to be made and has an empty inventory."""

    stack: Stack
    inventory: Inventory
    target: Target
    environ: Mapping[str, str]
    site: Path | None = None  # where packages will be put
    prefix: str | None = None
    torch_index: bool = True  # whether PyTorch's own index, and the makers of an add-on, may be asked for builds
    tell: Callable[[str], None] = lambda _: None
    executable: str | None = None  # the Python, if it is on this machine already
    overrides: Sequence[str] = ()  # requirements that replace what any package asks for
    keeps_pages: bool = False  # for a search that resolves the same packages many times

    def on_python(self, python: Version) -> "Context":
        return replace(self, target=self.target._replace(python=python))

    def resolve(
        self,
        requirements: Sequence[str],
        constraints: Sequence[str] = (),
        prefer: Mapping[str, str] | None = None,
        as_of: date | None = None,
        backend: str | None = None,
        files: bool = False,
        dependencies: bool = True,
        only_wheels: bool = False,
        only_source: bool = False,
        overrides: Sequence[str] = (),
    ) -> Resolution:
        return resolve(
            requirements,
            self.target,
            constraints=constraints,
            prefer=prefer,
            as_of=as_of,
            torch_backend=backend,
            environ=self.environ,
            prefix=self.prefix,
            files=files,
            dependencies=dependencies,
            only_wheels=only_wheels,
            only_source=only_source,
            overrides=overrides or self.overrides,
            keeps_pages=self.keeps_pages,
        )
