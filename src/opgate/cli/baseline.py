"""`opgate baseline`."""

from argparse import Namespace

from opgate.cli.common import pipeline_to_judge
from opgate.driver import baselines
from opgate.report.publish import add_to_step_summary
from opgate.report.summary import code
from opgate.report.text import say


def main(arguments: Namespace) -> int:
    """Choose the stored baseline for a pull request, and say which it is or why there is none."""
    choice = baselines.choose(pipeline_to_judge(arguments), arguments.revision)
    baselines.hand_on(choice)
    say(choice.message)
    add_to_step_summary(code(choice.message))
    return 0
