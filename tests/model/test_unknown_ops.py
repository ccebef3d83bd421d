"""An unknown op names `preload` only where a custom op that is not loaded may be the cause."""

import pytest

from opgate.model.custom_ops import unknown_op

KNOWN = {"torch": ["add", "relu", "mylib::scale"], "paddle": ["add", "relu", "softmax"]}


@pytest.mark.parametrize(
    ("framework", "name", "may_be_custom"),
    [
        ("torch", "other::relu", True),
        ("torch", "other::*", True),
        ("torch", "mylib::rotate", True),
        ("torch", "mylib::scal", False),
        ("torch", "mylb::scale", False),
        ("torch", "aten::nothing", False),
        ("torch", "nothing", False),
        ("paddle", "custom_relu", True),
        ("paddle", "sofmax", False),
    ],
)
def test_preload_is_named_only_for_what_may_be_a_custom_op(framework, name, may_be_custom):
    assert ("`preload`" in unknown_op(name, KNOWN[framework], framework)) is may_be_custom
