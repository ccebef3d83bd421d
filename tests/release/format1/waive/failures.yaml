
- backend: cpu
  test:
  - cpp::(command)
  reason: Failed when the gate was adopted
  until: 2999-01-01

- backend: cpu
  test:
  - catalog::diag[fp32-planted-eager]@table
  reason: Failed when the gate was adopted
  until: 2999-01-01

- backend: cpu
  test:
  - catalog::kron[fp32-planted-eager]
  - catalog::kron[fp64-planted-eager]
  reason: Failed when the gate was adopted
  until: 2999-01-01

- backend: cpu
  test:
  - unit::tests/test_kernels.py::test_always_fails
  reason: Failed when the gate was adopted
  until: 2999-01-01
