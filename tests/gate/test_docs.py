"""docs/gate.md and the code say the same."""

import re

from harness import ROOT
from opgate.gate import rules
from opgate.model import FindingKind


def test_the_list_of_findings_has_each_kind_once():
    section = (ROOT / "docs/gate.md").read_text().partition("\n## Findings\n")[2].partition("\n## ")[0]
    documented = re.findall(r"^- `(\w+)`: ", section, re.MULTILINE)
    assert sorted(documented) == sorted(FindingKind), "give each FindingKind one line in docs/gate.md"


def test_every_rule_that_is_written_is_in_the_list():
    listed = {f"{rule.__module__.rpartition('.')[2]}.{rule.__name__}" for rule in rules.RULES}
    written = set()
    for path in (ROOT / "src/opgate/gate/rules").glob("*.py"):
        names = re.findall(r"^def ([a-z]\w*)\(facts: Facts\) -> \w+\[Finding\]", path.read_text(), re.MULTILINE)
        written.update(f"{path.stem}.{name}" for name in names)
    assert written == listed, "add the rule to RULES in src/opgate/gate/rules/__init__.py"
