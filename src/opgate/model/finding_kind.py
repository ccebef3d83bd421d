"""Everything that the gate can say."""

from opgate.model.enums import StrEnum


class FindingKind(StrEnum):
    """The kinds of finding. The list in docs/gate.md explains each, and a test holds the two together."""

    # What a test did
    FAILURE = "failure"
    FALLBACK = "fallback"
    EXIT_STATUS = "exit_status"
    HIDDEN_FAILURE = "hidden_failure"
    FLAKY = "flaky"
    FREQUENT_FAILURE = "frequent_failure"

    # Why a passing test is worth less than it seems
    WEAK_CHECK = "weak_check"
    SURVIVES_CORRUPTION = "survives_corruption"
    CPU_ONLY = "cpu_only"
    NO_KERNEL = "no_kernel"
    ON_CPU = "on_cpu"
    ZEROS_ONLY = "zeros_only"
    WEAKER_RULE = "weaker_rule"
    CANNOT_CORRUPT = "cannot_corrupt"
    UNENTERED_OVERLOAD = "unentered_overload"
    DELEGATED = "delegated"

    # What is missing, or does not belong
    MISSING_SESSION = "missing_session"
    MISSING_SHARD = "missing_shard"
    MISSING_RESULTS = "missing_results"
    INTERRUPTED = "interrupted"
    DAMAGED = "damaged"
    ABSENT = "absent"
    UNSUPPORTED = "unsupported"
    UNUSABLE = "unusable"
    NO_WITNESS = "no_witness"
    NO_COVERAGE = "no_coverage"
    MISMATCH = "mismatch"
    FILTERED = "filtered"
    NOTHING_RAN = "nothing_ran"
    UNCHECKED = "unchecked"

    # The pipeline's own demands
    COVERAGE = "coverage"
    UNPROVEN = "unproven"
    EXPIRED_WAIVER = "expired_waiver"
    UNUSED_WAIVER = "unused_waiver"
    BROAD_WAIVER = "broad_waiver"

    # How the run went
    DRAINED = "drained"
    RETRIES = "retries"
    RESUMED = "resumed"
    UNUSED_ENTRY = "unused_entry"
    ENTRY_DTYPE = "entry_dtype"
    UNKNOWN_CLAIM = "unknown_claim"
    UNCLAIMED_OP = "unclaimed_op"
    UNREGISTERED_FORM = "unregistered_form"
    SKIPPED_CHECK = "skipped_check"
    REFUSED_DTYPE = "refused_dtype"
    EXCLUDED = "excluded"
    EMPTY_SHARD = "empty_shard"
    PASSED_OVER = "passed_over"
    OTHER_SOURCE = "other_source"
    STOPPED = "stopped"
    SLOWER = "slower"
    NOT_TIMED = "not_timed"
    NOISY = "noisy"
    NO_HISTORY = "no_history"

    # Against a baseline
    NEW_FAILURE = "new_failure"
    OLD_FAILURE = "old_failure"
    LOST_PROOF = "lost_proof"
    LOST_CLAIM = "lost_claim"
    LOST_ACCURACY = "lost_accuracy"
    LOST_TEST = "lost_test"
    UNPROVEN_CLAIM = "unproven_claim"
    EXCLUDED_CLAIM = "excluded_claim"
    LOOSENED_TOLERANCE = "loosened_tolerance"
    FIXED = "fixed"
    NEW_PROOF = "new_proof"
    OTHER_BASELINE = "other_baseline"
    BROAD_BASELINE = "broad_baseline"

    # What a change touched
    UNAFFECTED = "unaffected"
    CHANGES_RULE = "changes_rule"
    CHANGED_LINES = "changed_lines"
    UNMEASURED = "unmeasured"
    LISTED_NOT_REGISTERED = "listed_not_registered"
    REGISTERED_NOT_LISTED = "registered_not_listed"
    MISSING_GRAD = "missing_grad"
    UNREADABLE = "unreadable"
    ONE_BRANCH = "one_branch"
    NOT_ENTERED = "not_entered"
