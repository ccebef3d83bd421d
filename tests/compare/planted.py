"""Wrong kernels in place of torch's own, which a workload imports. It runs in torch's interpreter."""

import ctypes
import warnings
from collections import Counter

import numpy as np
import torch

warnings.filterwarnings("ignore", "Warning only once")
library = torch.library.Library("aten", "IMPL")
calls = Counter()


def kernel(name):
    """Register a function of NumPy arrays."""

    def register(function):
        def on_tensors(*arguments):
            calls[name] += 1
            arrays = [value.detach().double().numpy() if torch.is_tensor(value) else value for value in arguments]
            return torch.tensor(function(*arrays), dtype=arguments[0].dtype)

        library.impl(name, on_tensors, "CPU")

    return register


@kernel("silu")
def saturates(x):
    return np.minimum(x / (1 + np.exp(-np.maximum(x, -700))), 20)


@kernel("tanh_backward")
def lacks_a_square(gradient, output):
    return gradient * (1 - output)


@kernel("hardswish")
def goes_wrong_at_the_third_call(x):
    return x * np.clip(x + 3, 0, 6) / (6 if calls["hardswish"] < 3 else 5)


@kernel("erf")
def is_wrong_only_once(x):
    return torch.special.erfc(torch.tensor(-x)).numpy() - (1 if calls["erf"] != 2 else 0.5)


@kernel("expm1")
def makes_nan(x):
    return np.where(x > 3, np.nan, np.expm1(x))


@kernel("asinh")
def is_wrong_when_large(x):
    return np.arcsinh(x) * (1.01 if x.size > 50_000 else 1)


@kernel("relu")
def swallows_nan(x):
    return np.where(x > 0, x, 0)


@kernel("exp2")
def saturates_at_the_largest_number(x):
    return np.minimum(np.exp2(x), 3.4e38)


@kernel("atanh")
def is_wrong_in_one_row(x):
    return np.arctanh(x) * np.where(np.arange(len(x)) == 700, 0.9, 1)[:, None]


@kernel("log1p")
def is_wrong_at_one_outlier(x):
    return np.log1p(np.minimum(x, 1000))


@kernel("acosh")
def crashes(x):
    return ctypes.string_at(0)


def is_wrong_in_bf16(x, y):
    product = torch.tensor(x.detach().double().numpy() @ y.detach().double().numpy(), dtype=x.dtype)
    return product * 1.25 if x.dtype == torch.bfloat16 else product


def ignores_strides(x):
    return torch.tensor(np.arctan(x.detach().as_strided([x.numel()], [1]).numpy().reshape(x.shape)))


def ignores_the_targets_strides(x, *, out):
    out.as_strided([out.numel()], [1]).numpy()[...] = np.log2(x.numpy()).ravel()
    return out


def ignores_the_mask(query, key, value, *_, **__):
    key, value = (tensor.repeat_interleave(query.shape[1] // key.shape[1], 1).numpy() for tensor in (key, value))
    weights = np.exp(query.numpy() @ key.swapaxes(-1, -2) / query.shape[-1] ** 0.5)
    return torch.tensor(weights @ value / weights.sum(-1, keepdims=True)), torch.tensor(np.log(weights.sum(-1)))


def changes_its_input(x):
    values = x.detach().numpy()
    result = torch.tensor(np.sinh(values))
    values[..., -1] = 0
    return result


def forgets_the_step_size(parameters, averages, denominators, step_sizes):
    for parameter, average, denominator in zip(parameters, averages, denominators, strict=True):
        parameter.detach().numpy()[...] -= 0.01 * average.numpy() / denominator.numpy()


def forgets_the_running_variance(x, weight, bias, mean, variance, training, momentum, epsilon):
    return torch._native_batch_norm_legit(x, weight, bias, mean, variance.clone(), training, momentum, epsilon)


def saves_a_wrong_deviation(x, weight, bias, batch, channels, pixels, groups, epsilon):
    rows = x.detach().double().numpy().reshape(batch, groups, -1)
    mean, deviation = rows.mean(-1), np.sqrt(rows.var(-1) + epsilon)
    result = ((rows - mean[..., None]) / deviation[..., None]).reshape(x.shape)
    return tuple(torch.tensor(values, dtype=x.dtype) for values in (result, mean, deviation))


def draws_nan_at_the_second_call(x, rate=1, **_):
    calls["exponential"] += 1
    x.numpy()[...] = 1 if calls["exponential"] == 1 else np.nan
    return x


library.impl("native_batch_norm", forgets_the_running_variance, "CPU")
library.impl("native_group_norm", saves_a_wrong_deviation, "CPU")
library.impl("exponential_", draws_nan_at_the_second_call, "CPU")
library.impl("bmm", is_wrong_in_bf16, "CPU")
library.impl("atan", ignores_strides, "CPU")
library.impl("log2.out", ignores_the_targets_strides, "CPU")
library.impl("_scaled_dot_product_flash_attention_for_cpu", ignores_the_mask, "CPU")
library.impl("sinh", changes_its_input, "CPU")
library.impl("_foreach_addcdiv_.ScalarList", forgets_the_step_size, "CPU")
# These two call the wrong `silu`. The first is not to blame, and the second is wrong whatever `silu` does.
library.impl("hardshrink", lambda x, limit=0.5: torch.nn.functional.silu(x) * (x.abs() > limit), "CPU")
library.impl("cosh", lambda x: torch.nn.functional.silu(x), "CPU")
