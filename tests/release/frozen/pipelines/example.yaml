# The example device, which is not hardware. This pipeline fails on purpose: tril is wrong, and add falls back.
version: 1
framework: paddle
backends:
  example:
    dtypes: [fp32, bf16]
    install: [paddlepaddle==3.3.1]
    env: {OPGATE_EXAMPLE_CARDS: "2"}
    claims: example-claims.yaml
suites:
  catalog: {kind: catalog, samples: ordinary}
gate:
  require: [example]
