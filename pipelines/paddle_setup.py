"""The set-up function of paddle.yaml."""

import paddle
from static_mode_white_list import STATIC_MODE_TESTING_LIST


def before_file(path):
    """Like Paddle's own test runner, enable static mode for the files on its list."""
    if path.stem in STATIC_MODE_TESTING_LIST:
        paddle.enable_static()
