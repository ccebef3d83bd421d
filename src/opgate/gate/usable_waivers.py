"""Which waivers a session could have used. A waiver is not stale just because this run left its tests out."""

import re
from collections.abc import Iterator, Sequence

from opgate.junit.session import SessionFolder
from opgate.model import DType, matches
from opgate.pipeline.pipeline import Pipeline
from opgate.pipeline.schema import BackendConfig
from opgate.pipeline.waiver_index import Subject, WaiverIndex
from opgate.pipeline.waivers import Waiver
from opgate.results.manifest import Manifest

_DTYPE_IN_ID = re.compile(rf"(?<![a-z0-9_])({'|'.join(DType)})(?![a-z0-9_])")


def usable_waivers(waivers: Sequence[Waiver], folder: SessionFolder, pipeline: Pipeline) -> Iterator[Waiver]:
    """Yield the waivers for which one session ran the tests, or would have if they still existed."""
    manifest = folder.manifest
    config = pipeline.backend(manifest.spec.backend)
    suites = [pipeline.suite(name) for name in pipeline.sessions[manifest.spec.session].suites]
    has_fewer_cases = bool(config.modes) or not config.gradients or any(suite.has_fewer_cases() for suite in suites)
    has_fewer_ops = "*" not in config.ops or config.own_ops is not None
    has_generated_tests = any(suite.generates_tests for suite in pipeline.config.suites.values())
    is_only_own_tests = has_generated_tests and not any(suite.generates_tests for suite in suites)
    ops = manifest.platform.ops
    undecided = []
    for waiver in waivers:
        if not _is_for_session(waiver, manifest, pipeline):
            continue
        known_ops = [op for op in ops if matches(op, waiver.op)] if waiver.op else []
        if waiver.op and not known_ops and config.own_ops is None:  # the build has no such op
            yield waiver
        elif waiver.op and not any(_counts(op, manifest, config) for op in known_ops):
            continue
        elif waiver.test and all(".py" in pattern for pattern in waiver.test):  # a team's own test files
            yield waiver
        elif is_only_own_tests:  # beside a session of generated tests, which speaks for the other waivers
            undecided.append(waiver)
        elif not waiver.test:
            if not has_fewer_cases:  # otherwise its fault may lie in the cases that were left out
                yield waiver
        elif has_fewer_cases or (has_fewer_ops and not waiver.op):
            undecided.append(waiver)
        else:
            yield waiver
    if undecided:
        yield from _selecting_a_test(undecided, folder)


def _counts(op: str, manifest: Manifest, config: BackendConfig) -> bool:
    """Return whether the backend's `ops` and `dtypes` leave an op a cell."""
    claimed = manifest.platform.claims.get(op)
    return matches(op, config.ops) and (claimed is None or not set(claimed).isdisjoint(config.dtypes))


def _is_for_session(waiver: Waiver, manifest: Manifest, pipeline: Pipeline) -> bool:
    """Return whether a session has a waiver's backend, build and dtype, and random samples if it is for those."""
    spec = manifest.spec
    if not waiver.applies(spec.backend, manifest.platform.version, spec.session):
        return False
    if waiver.test and spec.seed is None and all("+fuzz" in pattern for pattern in waiver.test):
        return False
    dtypes = {spec.dtype} if spec.dtype else set(pipeline.backend(spec.backend).dtypes)
    for device in manifest.platform.devices:
        dtypes.intersection_update(device.dtypes)
    if waiver.dtype:
        return not dtypes.isdisjoint(waiver.dtype)
    named = [_DTYPE_IN_ID.findall(pattern) if ".py" not in pattern else [] for pattern in waiver.test]
    return not named or any(not in_id or not dtypes.isdisjoint(map(DType, in_id)) for in_id in named)


def _selecting_a_test(waivers: Sequence[Waiver], folder: SessionFolder) -> Iterator[Waiver]:
    manifest = folder.manifest
    index = WaiverIndex(waivers)
    spec = manifest.spec
    for job in folder.jobs():
        for test, aim in job.tests.items():
            yield from index.selecting(Subject(spec.backend, manifest.platform.version, spec.session, test, aim))
