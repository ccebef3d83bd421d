# The default pipeline with generated samples. `--seed N` repeats a night's random ones.
version: 1
framework: paddle
backends:
  cpu:
    dtypes: [fp64, fp32, bf16, int64]
    install: [paddlepaddle==3.3.1]
  onednn:
    dtypes: [fp32, bf16, int8, uint8]
    install: [paddlepaddle==3.3.1]
  xpu:
    arch: kl3
    dtypes: [fp32, fp16, bf16]
  dcu:
    dtypes: [fp32, fp16, bf16]
  cuda:
    dtypes: [fp64, fp32, fp16, bf16]
suites:
  catalog: {kind: catalog, samples: deep, fuzz: 4}
history: ../.opgate/history.db
gate:
  require: [cpu]
waivers: [waivers.yaml, nightly-waivers.yaml]
