
- backend: cpu
  test:
  - catalog::kron[fp32-planted-eager]
  fails: 'mismatch: output 0: wrong value'
  exact: true
  reason: Known.
  until: 2999-01-01

- backend: cpu
  session: cpu_fp32
  test:
  - unit::tests/test_kernels.py::test_flaky
  fails: 'mismatch: raise AssertionError(#)'
  exact: true
  reason: Known.
  until: 2999-01-01
