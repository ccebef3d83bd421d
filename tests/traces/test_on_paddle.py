"""Recording, replaying and `needs`, on real Paddle. The tests share one trace."""

import pytest

MODEL = """
import os
from pathlib import Path
import numpy as np
import paddle
from opgate.worker.paddle import PaddleRunner

witness = PaddleRunner("cpu", {}).witness(Path(os.environ["OPGATE_HOME"], "witness"))
layer = paddle.nn.Linear(24, 40)
layer.weight.set_value(np.arange(960, dtype="float32").reshape(24, 40) / 1000 + 0.0005)
optimiser = paddle.optimizer.Adam(parameters=layer.parameters())
for _ in range(3):
    hidden = paddle.nn.functional.silu(layer(paddle.randn([2, 6, 24])))
    (hidden + hidden[:, :1]).mean().backward()
    optimiser.step()
leaf = paddle.randn([5, 7])
leaf.stop_gradient = False
paddle.grad(paddle.grad(leaf.sin(), leaf, create_graph=True), leaf)
square = np.random.RandomState(0).rand(12, 12).astype("float32")
paddle.linalg.cholesky(paddle.to_tensor(square @ square.T + np.eye(12, dtype="float32")))
paddle.gather(paddle.randn([50, 3]), paddle.arange(40))
paddle.randn([8, 40])[paddle.to_tensor([1, 2])]
paddle.add_n([leaf, leaf]).argmax(1)
paddle.sparse.sparse_coo_tensor([[0], [1]], [1.0], [2, 2]).to_dense()

paddle.enable_static()
x = paddle.static.data("x", [5, 9], "float32")
paddle.static.Executor().run(feed={"x": np.random.rand(5, 9).astype("float32")}, fetch_list=[paddle.tril(x * 2.5, 1)])
Path("seen").write_text(" ".join(f"{cell.op}/{cell.dtype}" for cell in witness.take()))
"""


@pytest.fixture(scope="module")
def trace(shared_project, paddle, record):
    return record(shared_project, paddle, MODEL)


def use(project, paddle, backend, dtypes=("fp32",), catalog=False, **config):
    suites = {"model": {"kind": "replay", "traces": ["model.trace"]}}
    if catalog:
        suites["catalog"] = {"kind": "catalog", "samples": "ordinary"}
    project.pipeline({backend: {"dtypes": list(dtypes), "python": paddle, **config}}, suites=suites)


def statuses(ran):
    return {f"{kernel['op']}/{kernel['dtype']}": kernel["status"] for kernel in ran.json["kernels"]}


def test_every_kernel_that_the_witness_sees_is_recorded(trace, shared_project):
    seen = set((shared_project.path / "seen").read_text().split())
    assert {"matmul_grad/fp32", "adam/fp32", "add/fp32", "tril/fp32"} <= seen
    assert {f"{call.op}/{call.dtype}" for call in trace.calls} == seen


def test_a_call_has_its_count_attributes_and_wanted_gradients(trace):
    [gradient] = [call for call in trace.calls if call.op == "matmul_grad"]
    assert gradient.count == 3
    assert [gradient.forward.tensors[position].shape for position in gradient.wanted] == [(24, 40)]
    [static] = [call for call in trace.calls if call.op == "scale" and call.tensors[0].shape == (5, 9)]
    assert static.arguments[1] == 2.5


def test_what_cannot_be_replayed_is_counted_and_named(trace):
    assert trace.unrecorded()["it takes a sparse tensor, a tensor array or strings"]["coo_to_dense"] == 1


def test_a_sparse_call_is_unchecked_and_plumbing_is_not(trace, shared_project, paddle):
    use(shared_project, paddle, "cpu", ops=["coo_to_dense", "fetch*", "data", "tril", "add_n", "argmax"])
    ran = shared_project.opgate("run", "cpu", "--out", "sparse", "--json")
    assert ran.code == 3
    assert [finding["cell"] for finding in ran.findings("unchecked")] == ["cpu/coo_to_dense/fp32"]


def test_a_cpu_kernel_is_proven_only_once_its_reference_is(trace, shared_project, paddle):
    use(
        shared_project,
        paddle,
        "cpu",
        ["fp32", "fp64"],
        catalog=True,
        ops=["silu*", "cholesky", "gather", "index_*", "sin_*"],
    )
    alone = shared_project.opgate("run", "cpu", "--test", "model::*", "--json")
    assert alone.code == 0, alone.out
    assert set(alone.states.values()) == {"reached"}
    assert {"cpu/cholesky/fp32", "cpu/sin_double_grad/fp32"} <= alone.states.keys()

    together = shared_project.opgate("run", "cpu", "--test", "model::*", "--test", "catalog::silu[fp64*", "--json")
    assert together.states["cpu/silu/fp32"] == "proven"
    assert together.states["cpu/silu_grad/fp32"] == "reached"


def test_onednn_crashes_in_the_first_layers_gradient(trace, shared_project, paddle):
    use(shared_project, paddle, "onednn")
    ran = shared_project.opgate("run", "onednn", "--op", "matmul*", "--json")
    assert ran.states["onednn/matmul/fp32"] == "reached"
    [crash] = ran.findings("failure")
    assert crash["failure"]["kind"] == "crash"
    assert "kernel matmul_grad" in crash["message"]

    needs = shared_project.opgate("needs", "pipelines/model.trace", "onednn", "--json")
    assert needs.code == 1
    found = statuses(needs)
    assert [found[f"{op}/fp32"] for op in ("adam", "matmul_grad", "matmul", "add")] == [
        *("missing", "failed", "reached", "claimed")
    ]
    assert next(iter(found.values())) == "missing"

    assert "calls of claimed kernels, 1 passed a replay" in needs.json["remarks"][1]
    assert "holds no results" in shared_project.opgate("needs", "pipelines/model.trace", "onednn", "--out", "x").error

    script = shared_project.opgate("explain", "onednn", "matmul_grad", "fp32", "--script")
    assert len(script.out.splitlines()) < 45
    assert shared_project.run(paddle, shared_project.write("fault.py", script.out)).code == -11


def test_the_example_device_fails_falls_back_and_is_proven_once_the_cpu_is(trace, shared_project, paddle):
    shared_project.write("pipelines/claims.yaml", {op: ["fp32", "bf16"] for op in ("silu", "tril", "add")})
    env = {"OPGATE_EXAMPLE_CARDS": "1"}
    use(shared_project, paddle, "example", ["fp32"], claims="claims.yaml", env=env)
    assert (
        shared_project.opgate("run", "example", "--out", "example", "--json").states["example/silu/fp32"] == "reached"
    )

    backends = {
        "example": {"dtypes": ["fp32"], "python": paddle, "claims": "claims.yaml", "env": env},
        "cpu": {"dtypes": ["fp64"], "python": paddle, "ops": ["silu"]},
    }
    suites = {
        "model": {"kind": "replay", "traces": ["model.trace"], "backends": ["example"]},
        "catalog": {"kind": "catalog", "samples": "ordinary", "backends": ["cpu"]},
    }
    shared_project.pipeline(backends, suites=suites)
    shared_project.opgate("run", "example", "cpu", "--out", "example")
    found = statuses(shared_project.opgate("needs", "pipelines/model.trace", "example", "--out", "example", "--json"))
    assert [found[f"{op}/fp32"] for op in ("silu", "tril", "add")] == ["proven", "failed", "fallback"]

    card = {"EXAMPLE_VISIBLE_DEVICES": "0"}
    script = shared_project.opgate("explain", "example", "tril", "fp32", "--script", "--out", "example")
    assert "result 0 is wrong" in shared_project.run(paddle, shared_project.write("f.py", script.out), **card).err


def test_a_card_that_is_absent_rehearses_the_calls(trace, shared_project, paddle):
    suites = {"model": {"kind": "replay", "traces": ["model.trace"], "backends": ["xpu"]}, "c": {"kind": "catalog"}}
    backends = {"cpu": {"dtypes": ["fp32"], "python": paddle}, "xpu": {"dtypes": ["fp16"]}}
    shared_project.pipeline(backends, suites=suites)
    ran = shared_project.opgate("run", "xpu", "--rehearse", "--test", "model::*", "--json")
    blocking = {finding["test"].partition("[")[0] for finding in ran.json["findings"] if finding["blocking"]}
    assert blocking == {"model::coo_to_dense", "model::sparse_coo_tensor"}
    assert ran.json["totals"]["passed"] > 15


def test_needs_reads_a_source_tree(trace, shared_project):
    kernel = "PD_REGISTER_KERNEL(silu, GPU, ALL_LAYOUT, phi::Silu, float) {}\n"
    shared_project.write("tree/paddle/phi/kernels/gpu/silu_kernel.cu", kernel)
    ask = ["needs", "pipelines/model.trace", "cuda", "--source", "tree", "--json"]
    assert statuses(shared_project.opgate(*ask))["silu/fp32"] == "claimed"
    assert statuses(shared_project.opgate(*ask, "--dtype", "bfloat16"))["silu/bf16"] == "missing"
