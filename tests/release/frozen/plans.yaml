# What the release's `opgate plan` gave for each file in pipelines/.
default.yaml:
  digest: 32f929d5092741c1218fe7de030dbd3ecfb0113cf2a280944738542659876566
  sessions:
  - name: cpu_fp64
    backend: cpu
    dtype: fp64
    suites: [catalog]
  - name: cpu_fp32
    backend: cpu
    dtype: fp32
    suites: [catalog]
  - name: cpu_bf16
    backend: cpu
    dtype: bf16
    suites: [catalog]
  - name: cpu_int64
    backend: cpu
    dtype: int64
    suites: [catalog]
  - name: onednn_fp32
    backend: onednn
    dtype: fp32
    suites: [catalog]
  - name: onednn_bf16
    backend: onednn
    dtype: bf16
    suites: [catalog]
  - name: onednn_int8
    backend: onednn
    dtype: int8
    suites: [catalog]
  - name: onednn_uint8
    backend: onednn
    dtype: uint8
    suites: [catalog]
  - name: xpu_fp32
    backend: xpu
    dtype: fp32
    suites: [catalog]
  - name: xpu_fp16
    backend: xpu
    dtype: fp16
    suites: [catalog]
  - name: xpu_bf16
    backend: xpu
    dtype: bf16
    suites: [catalog]
  - name: dcu_fp32
    backend: dcu
    dtype: fp32
    suites: [catalog]
  - name: dcu_fp16
    backend: dcu
    dtype: fp16
    suites: [catalog]
  - name: dcu_bf16
    backend: dcu
    dtype: bf16
    suites: [catalog]
  - name: cuda_fp64
    backend: cuda
    dtype: fp64
    suites: [catalog]
  - name: cuda_fp32
    backend: cuda
    dtype: fp32
    suites: [catalog]
  - name: cuda_fp16
    backend: cuda
    dtype: fp16
    suites: [catalog]
  - name: cuda_bf16
    backend: cuda
    dtype: bf16
    suites: [catalog]
example.yaml:
  digest: ca1cf9e355f9ca9e943c48aa14bf72e6248bc878f5468f972a99d32a241d66af
  sessions:
  - name: example_fp32
    backend: example
    dtype: fp32
    suites: [catalog]
  - name: example_bf16
    backend: example
    dtype: bf16
    suites: [catalog]
fleet.yaml:
  digest: b9f4d0f2fac4f503fc3c69d37244a4f3b17bba6b223bacf5d0eeca584bed7988
  sessions:
  - name: onednn_fp32
    backend: onednn
    dtype: fp32
    suites: [catalog]
  - name: onednn_bf16
    backend: onednn
    dtype: bf16
    suites: [catalog]
  - name: onednn_int8
    backend: onednn
    dtype: int8
    suites: [catalog]
  - name: onednn_uint8
    backend: onednn
    dtype: uint8
    suites: [catalog]
  - name: xpu_fp32
    backend: xpu
    dtype: fp32
    suites: [catalog]
  - name: xpu_fp16
    backend: xpu
    dtype: fp16
    suites: [catalog]
  - name: xpu_bf16
    backend: xpu
    dtype: bf16
    suites: [catalog]
  - name: dcu_fp32
    backend: dcu
    dtype: fp32
    suites: [catalog]
  - name: dcu_fp16
    backend: dcu
    dtype: fp16
    suites: [catalog]
  - name: dcu_bf16
    backend: dcu
    dtype: bf16
    suites: [catalog]
  - name: cuda_fp64
    backend: cuda
    dtype: fp64
    suites: [catalog]
  - name: cuda_fp32
    backend: cuda
    dtype: fp32
    suites: [catalog]
  - name: cuda_fp16
    backend: cuda
    dtype: fp16
    suites: [catalog]
  - name: cuda_bf16
    backend: cuda
    dtype: bf16
    suites: [catalog]
paddle.yaml:
  digest: 0e3cf9bc25183f879449265049b2aeff3aac4290fa1328e527055772ebb59f0f
  sessions:
  - name: onednn_mkldnn
    backend: onednn
    dtype: null
    suites: [mkldnn]
  - name: xpu_unit
    backend: xpu
    dtype: null
    suites: [unit]
  - name: dcu_legacy
    backend: dcu
    dtype: null
    suites: [legacy]
  - name: cuda_legacy
    backend: cuda
    dtype: null
    suites: [legacy]
torch.yaml:
  digest: 712bdf0c89d6c0e87d854c290574863f1949b65c710e46d6e562ba1f3eeacc24
  sessions:
  - name: cpu_fp32
    backend: cpu
    dtype: fp32
    suites: [catalog]
  - name: cpu_fp16
    backend: cpu
    dtype: fp16
    suites: [catalog]
  - name: cpu_bf16
    backend: cpu
    dtype: bf16
    suites: [catalog]
  - name: cpu_int64
    backend: cpu
    dtype: int64
    suites: [catalog]
  - name: cuda_fp64
    backend: cuda
    dtype: fp64
    suites: [catalog]
  - name: cuda_fp32
    backend: cuda
    dtype: fp32
    suites: [catalog]
  - name: cuda_fp16
    backend: cuda
    dtype: fp16
    suites: [catalog]
  - name: cuda_bf16
    backend: cuda
    dtype: bf16
    suites: [catalog]
every-key.yaml:
  digest: b399fdcb541e07f8af1752607aee9eb42cfb440ed6d373483fa90405f885baac
  sessions:
  - name: cpu_fp64
    backend: cpu
    dtype: fp64
    suites: [catalog]
  - name: cpu_fp32
    backend: cpu
    dtype: fp32
    suites: [catalog]
  - name: cpu_bf16
    backend: cpu
    dtype: bf16
    suites: [catalog]
  - name: cpu_cpp
    backend: cpu
    dtype: null
    suites: [cpp]
  - name: xpu_fp32
    backend: xpu
    dtype: fp32
    suites: [catalog, unit]
  - name: xpu_fp16
    backend: xpu
    dtype: fp16
    suites: [catalog, unit]
  - name: xpu_int8
    backend: xpu
    dtype: int8
    suites: [catalog]
