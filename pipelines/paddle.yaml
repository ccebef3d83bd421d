# Paddle's own test folders, unmodified. Point `source`, or OPGATE_SOURCE, at a checkout, and give each backend
# the wheel that was built from it.
version: 1
framework: paddle
source: ../../Paddle
backends:
  onednn:
    dtypes: [fp32, fp16, bf16, int8, uint8]
    install: [paddlepaddle==3.3.1, scipy]
  xpu:
    arch: kl3
    dtypes: [fp32, fp16, bf16, int64, int32, int8, bool]
    install: [paddlepaddle-xpu, scipy, parameterized, hypothesis]
  dcu:
    dtypes: &gpu [fp64, fp32, fp16, bf16, int64, int32, int8, bool]
    install: [paddlepaddle-dcu, scipy, parameterized, hypothesis]
  cuda:
    dtypes: *gpu
    install: [paddlepaddle-gpu, scipy, parameterized, hypothesis]
suites:
  mkldnn: &paddle_tests
    kind: pytest
    backends: [onednn]
    paths: ["test/*dnn/test_*.py"]   # test/mkldnn, later test/onednn
    exclude: [test_onnx_format_quantization_*]   # it downloads a model and a data set
    pythonpath: [., test/legacy_test, test, test/deprecated/legacy_test, test/deprecated/mkldnn, tools]
    preload: [op_test]
    setup: paddle_setup:before_file
  unit:
    <<: *paddle_tests
    backends: [xpu]
    paths: [test/xpu/test_*.py]
    exclude: []
    overrides:
      "test_collective_*": {devices: 2, timeout: 300}
    retries: 1
  legacy:
    <<: *paddle_tests
    backends: [dcu, cuda]
    paths: [test/legacy_test/test_*.py]
    exclude: []
    overrides:
      "test_dist_*": {devices: 2, timeout: 300}
      "test_parallel_*": {devices: all, timeout: 300}
    retries: 1
