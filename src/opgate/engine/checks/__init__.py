"""The checks that every case gets, in order. Each is one file, and writes the lines of its own script."""

from opgate.engine.checks.form import Form
from opgate.engine.checks.fully_written import FullyWritten
from opgate.engine.checks.fusion import Fused
from opgate.engine.checks.inputs_unchanged import InputsUnchanged
from opgate.engine.checks.parity import Parity
from opgate.engine.checks.statistics import Statistics
from opgate.engine.checks.tail import Tail
from opgate.engine.checks.updated import Updated
from opgate.engine.checks.values import Values

CHECKS = (Form(), Values(), Tail(), Updated(), Statistics(), Fused(), InputsUnchanged(), FullyWritten())
PARITY = (Parity(),)
"""For the case that compares an op's modes. Each mode has a case of its own with the other checks."""
