version: 1
framework: torch
backends:
  cpu:
    dtypes: [fp64]
    ops: [gather, mm, tanh, tanh_backward]
    install: [torch==2.4.1]
suites:
  catalog: {kind: catalog}
  unit: {kind: pytest, paths: [test_torch.py]}
