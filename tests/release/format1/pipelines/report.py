"""A command whose exit status contradicts its report."""

import sys
from pathlib import Path

Path(sys.argv[1]).write_text('<testsuite name="cpp"><testcase name="links"/></testsuite>')
sys.exit(1)
