"""The ways in which a case can end without a verdict on its kernel."""


class NoSuchOpError(Exception):
    """The build has the kernel, and not the op that reaches it. The case is skipped."""


class NoSuchFormError(Exception):
    """The device has no kernel for this form of the op. That is reported, and costs no proof."""


class NoReferenceError(Exception):
    """Nothing can say what a call must give, so it stays unchecked. The message says why."""


class SkipCaseError(Exception):
    """Raised by a check: another case reports what is wrong."""
