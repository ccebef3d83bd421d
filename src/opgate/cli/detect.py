"""`opgate detect`."""

import sys
from argparse import Namespace

from opgate.model import UsageError
from opgate.plugin import Host, loader
from opgate.report.text import Printer, print_json


def main(arguments: Namespace) -> int:
    """List each installed backend's devices."""
    host = Host(arguments.sysroot) if arguments.sysroot else Host()
    if not host.root.is_dir():
        raise UsageError(f"--sysroot {host.root} is not a folder; give the one that holds sys, dev and proc")
    backends = {name: loader.detect(name, host) for name in loader.installed()}
    if arguments.json:
        print_json({"backends": backends})
        return 0
    out = Printer(sys.stdout)
    for name, found in backends.items():
        out.line((name, "bold"), f": {found.status}", f" ({found.reason})" if found.reason else "")
        for device in found.devices:
            memory = "" if device.memory_mib is None else f", {device.memory_mib} MiB"
            out.line(f"  {device.index}: {device.model}, {device.arch}{memory}: {' '.join(device.dtypes)}")
    return 0
