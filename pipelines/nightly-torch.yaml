# torch.yaml with generated samples. `--seed N` repeats a night's random ones.
version: 1
framework: torch
backends:
  cpu:
    dtypes: [fp64, fp32, fp16, bf16, int64]
    install: [torch==2.13.0]
  onednn:
    dtypes: [fp32, bf16]
    install: [torch==2.13.0]
  cuda:
    dtypes: [fp64, fp32, fp16, bf16]
suites:
  catalog: {kind: catalog, samples: deep, fuzz: 4}
history: ../.opgate/torch-history.db
gate:
  require: [cpu, onednn]
waivers: [torch-waivers.yaml, nightly-torch-waivers.yaml]
