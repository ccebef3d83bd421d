version: 1
framework: torch
backends:
  cpu:
    dtypes: [fp32, fp16, bf16, int64]   # the catalog has fp64, int32 and bool too
    install: [torch==2.13.0]
  onednn:
    dtypes: [fp32, bf16]
    install: [torch==2.13.0]
  cuda:
    dtypes: [fp64, fp32, fp16, bf16]
suites:
  catalog: {kind: catalog}
gate:
  require: [cpu, onednn]
waivers: torch-waivers.yaml
