"""A filtered listing passes over most entries, and loses no case that the filter selects."""

import pytest

from opgate.engine.mode import Mode
from opgate.engine.witness import Fusion
from opgate.model import Build, DType, Filter
from opgate.model.protocol import CatalogCases
from opgate.worker import Runner
from opgate.worker.cases.catalog import CatalogSource


class Renaming(Runner):
    """Its kernels are not named as the entries are, and it fuses every pattern into `fused`."""

    def build(self):
        return Build("paddle", "0.0.0", "")

    def kernel(self, op, gradient):
        return f"back_{op.name}" if gradient else f"my_{op.name}"

    def modes(self, call, every):
        return ["eager"]

    def mode(self, name, passes=()):
        return Mode(name, None)

    def fusion(self, op, dtype):
        return Fusion("eager", must=["fused"], never=[])

    claims = witness = None


def listed(wanted):
    keys = {"modules": (), "samples": "ordinary", "fuzz": 0, "seed": 0, "rehearse": False, "wanted": wanted}
    suite = CatalogCases(suite="catalog", framework="paddle", dtype=DType.FP32, **keys)
    return {case.id: case.target for case in CatalogSource(Renaming("card", {}), suite, {}).cases()}


def selected(cases, wanted):
    return [test for test, target in cases.items() if wanted.selects(test, target)]


@pytest.fixture(scope="module")
def every_case():
    return listed(Filter())


@pytest.mark.parametrize(
    "wanted",
    [
        Filter(ops=["my_tanh"]),
        Filter(ops=["BACK_s?n*", "fused"]),
        Filter(tests=["*::Tanh_grad[*", "catalog::exp[fp32-matrix-eager]"]),
        Filter(ops=["my_tanh"], tests=["*::exp[*", "*-matrix-*"]),
    ],
)
def test_the_selected_cases_are_those_of_the_whole_listing(every_case, wanted):
    some = listed(wanted)
    assert selected(some, wanted) == selected(every_case, wanted) != []
    assert len(some) < len(every_case) / 10
