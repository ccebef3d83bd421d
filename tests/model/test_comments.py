"""A script runs, whatever the texts in its comments say."""

import ast
import random

from opgate.model.comments import comment, heading

PIECES = ["coding: blocked", "coding=utf-16", "coding:", "latin-1", "x = 1", "-*-", "#", '"""', "'", "\\", " ", "é"]
PIECES += ["\n", "\r", "\f", "\v", "\0", "\x1a", "\x1b[31m", "\x85", "\u2028", "\udc80", "\ufeff"]


def test_no_text_changes_the_code_of_a_script():
    generator = random.Random(0)
    code = "word = '卡'"
    for _ in range(500):
        first, second, label = ("".join(generator.choices(PIECES, k=4)) for _ in range(3))
        script = f"{heading([first, second])}{code}  {comment(label)}\n"
        assert ast.unparse(ast.parse(script.encode())) == code


def test_a_plain_heading_is_written_as_it_is():
    assert heading(["t[a] fails with 错误", "Seen"]) == "# t[a] fails with 错误\n# Seen\n"
