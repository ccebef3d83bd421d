# The example device on torch. It is not hardware. This pipeline fails on purpose: sigmoid and bf16 tanh fall back.
version: 1
framework: torch
backends:
  example:
    dtypes: [fp32, bf16]
    install: [torch==2.13.0]
    env: {OPGATE_EXAMPLE_CARDS: "2"}
suites:
  catalog: {kind: catalog, modules: [example_ops.py]}
gate:
  require: [example]
