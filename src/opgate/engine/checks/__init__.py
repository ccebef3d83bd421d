"""The checks that every case gets, in order. Each is one file, and writes the lines of its own script."""

from opgate.engine.checks.accuracy import Accuracy
from opgate.engine.checks.convention import SameConvention
from opgate.engine.checks.far_offsets import FarOffsets
from opgate.engine.checks.finished import Finished
from opgate.engine.checks.form import Form
from opgate.engine.checks.fully_written import FullyWritten
from opgate.engine.checks.fusion import Fused
from opgate.engine.checks.generator import Generator
from opgate.engine.checks.inputs_unchanged import InputsUnchanged
from opgate.engine.checks.layouts import Layouts
from opgate.engine.checks.parity import Parity
from opgate.engine.checks.races import Races
from opgate.engine.checks.repeats import Repeats
from opgate.engine.checks.statistics import Statistics
from opgate.engine.checks.stray_writes import StrayWrites
from opgate.engine.checks.tail import Tail
from opgate.engine.checks.targets import Targets
from opgate.engine.checks.untouched import Untouched
from opgate.engine.checks.updated import Updated
from opgate.engine.checks.values import Values

CHECKS = (
    Form(),
    Untouched(),
    Values(),
    Tail(),
    SameConvention(),
    Updated(),
    Statistics(),
    Fused(),
    InputsUnchanged(),
    StrayWrites(),
    FullyWritten(),
    Finished(),
    Accuracy(),
)
PARITY = (Parity(),)
"""For the case that compares an op's modes. Each mode has a case of its own with the other checks."""
FOLLOW_UPS = LAYOUTS, TARGETS, REPEATS, GENERATOR, RACES = Layouts(), Targets(), Repeats(), Generator(), Races()
FAR_OFFSETS = FarOffsets()
"""Each has a case of its own, which `opgate.engine.follow_ups` makes."""
