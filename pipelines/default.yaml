version: 1
framework: paddle
backends:
  cpu:
    dtypes: [fp64, fp32, fp16, bf16, int64, int32, bool]
    install: [paddlepaddle==3.3.1]
  onednn:
    dtypes: [fp32, bf16, int8, uint8]
    install: [paddlepaddle==3.3.1]
suites:
  catalog: {kind: catalog}
gate:
  require: [cpu]
waivers: waivers.yaml
