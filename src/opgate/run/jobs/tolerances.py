"""The tolerances that a vendor's plugin or the pipeline widens."""

from opgate.model import Cell, Device, Filter, Tolerance
from opgate.pipeline.pipeline import Pipeline
from opgate.plugin import loader


def widest_tolerance(pipeline: Pipeline, cell: Cell, device: Device) -> Tolerance | None:
    """Return the widest tolerance that the plugin or the pipeline gives a cell, or None if neither gives one."""
    given = []
    vendors = loader.load(cell.backend).tolerance(cell, device, pipeline.config.framework)
    if vendors:
        given.append(vendors)
    for entry in pipeline.backend(cell.backend).tolerances:
        if Filter(entry.op, entry.dtype).selects("", cell):
            given.append(Tolerance(entry.relative, entry.reason))
    return max(given, key=lambda tolerance: tolerance.relative, default=None)
