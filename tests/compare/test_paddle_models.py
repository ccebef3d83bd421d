"""`opgate compare` on a small vision model, with eight faults in Paddle's CPU kernels and with none."""

import json

import pytest

from harness import ROOT, Project

# The batch is large enough for some calls to be cut.
TRAIN = (ROOT / "benchmarks/vision_model.py", "train", "--model=small", "--size=32", "--batch=24", "--steps=3")
CANCELLING_SUM = """
import paddle

paddle.seed(0)
terms, divisor = paddle.randn([200]), paddle.to_tensor(3.0, stop_gradient=False)
((terms - terms.mean()) / divisor).sum().backward()
"""


@pytest.fixture(scope="module")
def wrong(paddle, tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("compare") / "project")
    ran = project.opgate("compare", "cpu", "--python", paddle, "--json", "--", *TRAIN, "--faults")
    assert ran.code == 1, ran.err
    return {kernel["op"]: kernel for kernel in json.loads(ran.out)["wrong"]}


def test_each_fault_is_named_with_its_layer_and_nothing_else_is(wrong):
    assert {op: (kernel["first"]["module"], kernel["first"]["direction"]) for op, kernel in wrong.items()} == {
        "add": ("stem.0", "forward"),
        "relu": ("stem.2", "forward"),
        "conv2d": ("blocks.0.downsample.0", "forward"),
        "pool2d": ("pool", "forward"),
        "matmul": ("fc", "forward"),
        "cross_entropy_with_softmax": ("", "forward"),
        "relu_grad": ("blocks.1.relu", "backward"),
        "momentum": ("stem.0.weight", "forward"),
    }


def test_a_fault_that_starts_at_the_third_step_is_in_one_call(wrong):
    assert (wrong["matmul"]["calls"], wrong["matmul"]["checked"]) == (1, 3)


def test_a_gradient_has_the_line_of_its_forward_call(wrong):
    assert wrong["relu_grad"]["first"]["line"] == wrong["relu"]["first"]["line"]


@pytest.mark.parametrize("op", ["conv2d", "relu_grad"])
def test_a_script_shows_the_fault(wrong, project, paddle, op):
    assert "result 0 is wrong" in project.run(paddle, wrong[op]["script"]).err


def test_right_kernels_pass_and_give_what_they_give_unwatched(project, paddle):
    ran = project.opgate("compare", "cpu", "--python", paddle, "--", *TRAIN)
    assert ran.code == 0, ran.out
    assert project.run(paddle, *TRAIN).out.splitlines()[0] in ran.out


def test_the_gradient_of_a_scalar_may_be_a_sum_that_cancels(project, paddle):
    project.write("train.py", CANCELLING_SUM)
    ran = project.opgate("compare", "cpu", "--python", paddle, "--", "train.py")
    assert ran.code == 0, ran.out
