"""A command with a test that passes, and one that fails unless BEFORE is set."""

import os
import sys
from pathlib import Path

failure = "" if os.getenv("BEFORE") else '<failure message="the sum is wrong"/>'
cases = f'<testcase name="links"/><testcase name="sums">{failure}</testcase>'
Path(sys.argv[1]).write_text(f'<testsuite name="cpp">{cases}</testsuite>')
sys.exit(1 if failure else 0)
