"""The gate's rules. A rule is a function that takes the `Facts` and yields findings.

Findings about single tests are made while results are read: see `opgate.gate.tally` and `opgate.gate.passing`.
"""

from collections.abc import Callable, Iterable

from opgate.gate.facts import Facts
from opgate.gate.rules import (
    baseline,
    change,
    completeness,
    coverage,
    entries,
    functions,
    inputs,
    lost_tests,
    own_op_gaps,
    own_ops,
    proof,
    sessions,
    tolerances,
    waivers,
)
from opgate.gate.verdict import Finding

Rule = Callable[[Facts], Iterable[Finding]]

RULES: list[Rule] = [
    inputs.unreadable_inputs,
    inputs.inconsistent_results,
    inputs.results_of_another_checkout,
    inputs.hidden_failures,
    inputs.empty_reports,
    completeness.missing_sessions,
    completeness.unaffected_sessions,
    completeness.unusable_backends,
    completeness.unsupported_dtypes,
    completeness.absent_backends,
    completeness.missing_shards,
    sessions.interrupted,
    sessions.damaged_junit,
    sessions.missing_results,
    sessions.filtered,
    sessions.no_witness,
    sessions.remarks,
    sessions.unknown_claims,
    sessions.unclaimed_ops,
    sessions.excluded_ops,
    proof.weaker_rule,
    proof.cannot_corrupt,
    proof.surviving_corruptions,
    proof.unentered_overloads,
    proof.unregistered_forms,
    coverage.changed_lines,
    change.kernels_not_entered,
    # These three speak only where the rules above have found nothing missing.
    completeness.idle_sessions,
    completeness.nothing_executed,
    coverage.floors,
    entries.entries_that_do_not_run,
    entries.dtypes_to_narrow,
    functions.unproven_in_check,
    own_ops.unproven_ops,
    own_op_gaps.unclaimed_ops,
    own_op_gaps.unproven_dtypes,
    own_op_gaps.unchecked_gradients,
    functions.delegated_work,
    change.drift,
    change.ruled_files,
    change.repeated_tests,
    change.new_claims,
    change.claims_of_absent_backends,
    baseline.other_baseline,
    baseline.broad_baseline,
    tolerances.loosened_tolerances,
    baseline.new_claims,
    baseline.lost_claims,
    proof.refused_dtypes,
    baseline.lost_proofs,
    baseline.lost_accuracy,
    baseline.fixed_cells,
    lost_tests.lost_tests,
    waivers.frequent_failures,
    waivers.expired,
    # Last, because any rule above may use a waiver.
    waivers.unused,
    waivers.broad,
]
