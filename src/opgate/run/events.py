"""What a worker's process can say."""

import msgspec

from opgate.model import Build, DType, Job, Result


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


class Started(_Event, tag="start"):
    test: str


class Finished(_Event, tag="result"):
    result: Result


class Done(_Event, tag="done"):
    pass


class Unfit(_Event, tag="unfit"):
    reason: str
    may_lack: bool


class Refused(_Event, tag="refused"):
    message: str


class Exited(_Event, tag="exit"):
    code: int


Event = Process | Described | Listed | Started | Finished | Done | Unfit | Refused | Exited
DECODER: msgspec.json.Decoder[Event] = msgspec.json.Decoder(Event)
