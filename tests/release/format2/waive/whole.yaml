
- backend: cpu
  test:
  - catalog::diag[fp32-planted-eager]@table
  fails: 'mismatch: output 0: wrong shape'
  exact: true
  reason: Known.
  until: 2999-01-01

- backend: cpu
  test:
  - catalog::kron[fp32-planted-eager]
  fails: 'mismatch: output 0: wrong value'
  exact: true
  reason: Known.
  until: 2999-01-01

- backend: cpu
  test:
  - cpp::sums
  fails: 'mismatch: the sum is wrong'
  exact: true
  reason: Known.
  until: 2999-01-01

- backend: cpu
  session: cpu_fp32
  test:
  - unit::tests/test_kernels.py::test_sizes[2]
  fails: 'mismatch: assert size == #'
  exact: true
  reason: Known.
  until: 2999-01-01
