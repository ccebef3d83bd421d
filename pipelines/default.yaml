version: 1
framework: paddle
backends:
  cpu:
    dtypes: [fp64, fp32, bf16, int64]   # the catalog has fp16, bool and the other integers too
    install: [paddlepaddle==3.3.1]
  onednn:
    dtypes: [fp32, bf16, int8, uint8]
    install: [paddlepaddle==3.3.1]
  xpu:
    arch: kl3
    dtypes: [fp32, fp16, bf16]
    variants:
      act_lut: {env: {XPU_PADDLE_ACT_LUT: "1"}, ops: ["silu*", "swish*"], dtypes: [fp32, fp16]}
  dcu:
    dtypes: [fp32, fp16, bf16]
  cuda:
    dtypes: [fp64, fp32, fp16, bf16]
suites:
  catalog: {kind: catalog}
gate:
  require: [cpu]
  coverage:
    cpu: 45
    onednn: {3.0.*: 25, "*": 40}   # in 3.0, empty inputs and to_static fault many more cells
waivers: waivers.yaml
