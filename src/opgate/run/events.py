"""What a worker's process can say."""

from typing import Literal

import msgspec

from opgate.model import Build, Cell, DType, Job, Result


class _Event(msgspec.Struct, tag_field="event"):
    pass


class Process(_Event, tag="process"):
    pid: int


class Described(_Event, tag="build"):
    build: Build
    claims: list[tuple[str, DType]] | None
    no_witness: str


class Listed(_Event, tag="jobs"):
    jobs: list[Job]
    uncheckable: dict[str, str]
    own: dict[str, str | None]
    """The kernel of each entry of the pipeline's own modules. None if it has no binding for this framework."""


class FileNames(_Event, tag="file_names"):
    globs: list[str]


class Script(_Event, tag="script"):
    text: str


class Started(_Event, tag="start"):
    test: str


class Finished(_Event, tag="result"):
    result: Result


class Collected(_Event, tag="collected"):
    tests: dict[str, Cell | None]


class Probing(_Event, tag="probing"):
    """A test that took `seconds` is about to run again, with `cell` corrupted."""

    test: str
    cell: Cell
    seconds: float


class Probed(_Event, tag="probed"):
    finding: Literal["proven", "survived", "inconclusive"]


class Done(_Event, tag="done"):
    pass


class Unfit(_Event, tag="unfit"):
    reason: str
    may_lack: bool


class Refused(_Event, tag="refused"):
    message: str


class Exited(_Event, tag="exit"):
    code: int


Event = (
    Process
    | Described
    | Listed
    | FileNames
    | Script
    | Collected
    | Started
    | Finished
    | Probing
    | Probed
    | Done
    | Unfit
    | Refused
    | Exited
)
DECODER: msgspec.json.Decoder[Event] = msgspec.json.Decoder(Event)
