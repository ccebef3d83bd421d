"""What a trace keeps of a workload's data."""

import re
import zipfile

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from opgate.model import DType
from opgate.model.secrets import secrets_in
from opgate.model.trace import Call, Operand, Statistics
from opgate.traces.privacy import without_data
from traces.leaks import leaks

# The ids are odd and large, so none of them is also a size or a count.
TORCH_MODEL = """
import numpy as np
import torch
from torch import nn

torch.manual_seed(0)
tokens = [1237, 2741, 1913, 2203, 1459, 2687, 1571, 2833, 1693]
ids = torch.tensor([tokens])
block = nn.TransformerEncoderLayer(12, 2, 24, batch_first=True)
head = nn.utils.parametrizations.weight_norm(nn.Linear(12, 3000))
model = nn.ModuleList([nn.Embedding(3000, 12), block, head])
model.gain = nn.Parameter(torch.rand(1))
adam = torch.optim.Adam(model.parameters())
private = {"ids": ids}
for step in range(2):
    adam.zero_grad()
    logits = head(block(model[0](ids[:, :-1]), nn.Transformer.generate_square_subsequent_mask(8))) * model.gain
    loss = nn.functional.cross_entropy(logits[0], ids[0, 1:]) + logits[0, 2, tokens[3]]
    private |= {f"weight {name} {step}": weight.detach().clone() for name, weight in model.named_parameters()}
    loss.backward()
    adam.step()
    private[f"loss {step}"] = loss.detach()
    for name, weight in model.named_parameters():
        private[f"gradient {name} {step}"] = weight.grad.clone()
        private |= {f"{key} {name} {step}": adam.state[weight][key].clone() for key in ("exp_avg", "exp_avg_sq")}
for token in tokens[:2]:
    ids == token, ids + token, torch.full((5,), token), model[0](torch.tensor(token)), logits[0, 0, token : token + 1]
    ids.clone()[0, 1] = token
torch.full((70,), loss.item()).exp(), logits / loss.item()
np.savez("private.npz", **{name: tensor.numpy() for name, tensor in private.items()})
"""
PADDLE_MODEL = """
import numpy as np
import paddle
from paddle import nn

paddle.seed(0)
tokens = [1237, 2741, 1913, 2203, 1459, 2687, 1571, 2833, 1693]
ids = paddle.assign([tokens])
model = nn.LayerList([nn.Embedding(3000, 12), nn.TransformerEncoderLayer(12, 2, 24), nn.Linear(12, 3000)])
adam = paddle.optimizer.Adam(parameters=model.parameters())
private = {"ids": ids.numpy()}
for step in range(2):
    adam.clear_grad()
    logits = model[2](model[1](model[0](ids[:, :-1]), paddle.triu(paddle.full([8, 8], -1e9), 1)))
    loss = nn.functional.cross_entropy(logits[0], ids[0, 1:]) + logits[0, 2, tokens[3]]
    private |= {f"weight {name} {step}": weight.numpy() for name, weight in model.named_parameters()}
    (loss * loss.item()).backward()
    adam.step()
    private |= {f"gradient {name} {step}": weight.grad.numpy() for name, weight in model.named_parameters()}
    private |= {f"{name} {step}": state.numpy() for name, state in adam.state_dict().items() if "moment" in name}
    private[f"loss {step}"] = loss.numpy()
    adam._beta1 = 0.8  # so that the second step, whose moments are not zeros, is a call of its own
for token in tokens[:2]:
    ids == token, ids + token, paddle.full([5], token, "int64"), model[0](paddle.to_tensor([token]))
    ids.clone()[0, 1] = token
    logits.detach()[0, paddle.to_tensor([1, 2]), token]
paddle.full([70], loss.item()).exp()
paddle.enable_static()
x = paddle.static.data("x", [3000], "float32")
fetched = [x[tokens[0]] + paddle.to_tensor(private["weight 2.weight 1"][0, :7].tolist()), paddle.to_tensor(tokens)]
paddle.static.Executor().run(feed={"x": np.ones(3000, "float32")}, fetch_list=fetched)
np.savez("private.npz", **private)
"""
NO_SECRETS = secrets_in({})


@pytest.mark.parametrize(
    ("framework", "model"), [("torch", TORCH_MODEL), ("paddle", PADDLE_MODEL)], ids=["torch", "paddle"]
)
def test_a_language_models_trace_holds_its_data_only_if_asked(request, project, framework, model):
    script = project.write("patient-folder/train.py", model)
    record = ["record", "-o", "lm.trace", "--python", request.getfixturevalue(framework)]
    files = (project.path / "lm.trace", project.path / "private.npz")

    ran = project.opgate(*record, "--", script, "--prompt=patient")
    assert ran.code == 0, ran.err
    assert leaks(*files) == []
    with zipfile.ZipFile(files[0]) as archive:
        assert not [name for name in archive.namelist() if b"patient" in archive.read(name)]
    assert "private" not in ran.err

    # The same search must find what is there.
    ran = project.opgate(*record, "--keep-values", "*", "--", script)
    found = " ".join(leaks(*files))
    assert all(re.search(kind, found) for kind in ("ids", "weight", "gradient", "loss", "exp_avg_sq|moment2"))
    assert "the trace holds private data" in ran.err


def scrubbed(op, *arguments, dtype=DType.FP32, overload="", secrets=NO_SECRETS):
    """Return a call without its data. Each `Operand` among the arguments becomes one of its tensors."""
    tensors = [argument for argument in arguments if isinstance(argument, Operand)]
    marked = [{"tensor": tensors.index(each)} if isinstance(each, Operand) else each for each in arguments]
    call = Call(op=op, dtype=dtype, overload=overload, arguments=tuple(marked), tensors=tuple(tensors))
    return without_data(call, (), secrets)


def operand(values, dtype):
    array = np.array(values, dtype.long_name)
    statistics = Statistics(*(float(number) for number in (array.mean(), array.std(), array.min(), array.max())))
    return Operand(dtype, array.shape, values=array.tobytes(), statistics=statistics)


@given(st.lists(st.integers(0, 2**40), min_size=1, max_size=5))
def test_drawn_indices_go_no_further_than_the_recorded_ones(indices):
    [kept] = scrubbed("gather", None, operand(indices, DType.INT64)).tensors
    assert kept.values is None
    assert 0 <= kept.statistics.low <= kept.statistics.high <= max(indices)


@given(st.lists(st.floats(-1e6, 1e6, width=32), min_size=1, max_size=40))
def test_the_bounds_of_floats_are_powers_of_two_around_them(values):
    [kept] = scrubbed("exp", operand(values, DType.FP32)).tensors
    assert kept.statistics.low <= min(values) <= max(values) <= kept.statistics.high
    assert set(np.abs(np.frexp([kept.statistics.low, kept.statistics.high])[0])) <= {0, 0.5}


def test_a_label_of_zero_looks_like_one_of_one():
    assert scrubbed("bce_loss", operand([0], DType.FP32)) == scrubbed("bce_loss", operand([1], DType.FP32))


def test_only_the_listed_argument_of_an_op_keeps_its_values():
    labels, lengths = operand([[7, 9]], DType.INT32), operand([2], DType.INT64)
    call = scrubbed("warpctc", None, labels, None, lengths)
    assert [tensor.values for tensor in call.tensors] == [None, lengths.values]


def test_settings_and_sizes_stay_and_other_numbers_become_rough():
    numbers = [1e-5, 0.1, {"scalar": 3}, 50257, 0.999, 0.7312894, {"scalar": -50257}, 38.5]
    assert scrubbed("op", *numbers).arguments == (1e-5, 0.1, 3, 50257, 0.99, 0.73, -32768, 32.0)
    assert scrubbed("topk", None, {"scalar": 50}).arguments == (None, 50)


def test_only_the_modes_among_texts_stay():
    assert scrubbed("gelu", "tanh").arguments == ("tanh",)
    assert scrubbed("mine::generate", "Jane Roe", overload="mine::generate").arguments == ("(a text)",)
    assert scrubbed("gelu", "hunter2", secrets=secrets_in({"API_KEY": "hunter2"})).arguments == ("***",)
