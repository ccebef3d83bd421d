"""What `opgate check` was asked to do. It stands in for a pipeline file, and is kept with the results."""

from dataclasses import dataclass
from typing import Literal

from opgate.document.types import ByKind, Name
from opgate.model import DType
from opgate.pipeline.schema import BackendConfig, Config
from opgate.results.files import FORMAT
from opgate.suites import KINDS


@dataclass(frozen=True, kw_only=True)
class Check:
    """One backend, which claims only the cells of the entries in some files."""

    files: tuple[str, ...]
    framework: Literal["paddle", "torch"]
    python: str
    backend: str
    has_plugin: bool
    """Otherwise `backend` is the framework's name for the device."""
    card: int = 0
    dtypes: tuple[DType, ...] = tuple(DType)
    ops: tuple[str, ...] = ("*",)
    deep: bool = False
    format: int = FORMAT

    @property
    def config(self) -> Config:
        """Return the pipeline that does this."""
        backend = BackendConfig(dtypes=self.dtypes, ops=self.ops, python=self.python)
        suite = ByKind(KINDS).load("catalog")(modules=self.files, samples="deep" if self.deep else "all")
        return Config(
            version=1,
            framework=self.framework,
            backends={Name(self.backend): backend},
            suites={Name("catalog"): suite},
        )
