# Paddle's own test folders, unmodified. Point `source`, or OPGATE_SOURCE, at a checkout, and give each backend
# the wheel that was built from it. The cards also replay the calls of test/legacy_test, so record those first:
#   opgate record --pipeline pipelines/paddle.yaml --suite legacy -o pipelines/legacy.trace
# Some calls cannot be replayed, such as the sparse ones. They leave the first run incomplete; `opgate waive` names them.
version: 1
framework: paddle
source: ../../Paddle
backends:
  onednn:
    dtypes: [fp32, fp16, bf16, int8, uint8]
    install: [paddlepaddle==3.3.1, scipy, parameterized, hypothesis]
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
  mkldnn:
    kind: pytest
    backends: [onednn]
    paths: ["test/*dnn/test_*.py"]   # test/mkldnn, later test/onednn
    exclude: [test_onnx_format_quantization_*]   # it downloads a model and a data set
    pythonpath: [test/mkldnn, test/onednn, test/legacy_test, test, test/deprecated/legacy_test, test/deprecated/mkldnn]
    preload: [op_test]
    # No `setup`: in static mode, a tenth of these tests skip themselves.
  unit: &on_cards
    kind: pytest
    backends: [xpu]
    paths: [test/xpu/test_*.py]
    pythonpath: [., tools, test/legacy_test, test, test/deprecated/legacy_test]
    preload: [op_test]
    setup: paddle_setup:before_file
    retries: 1
    overrides:   # these drop or replace the lease's mask in their children, which then take the host's first cards
      "test_collective_*": &every_card {devices: all, timeout: 300}
      "test_dist_*": *every_card
      "test_fleet_*": *every_card
      "test_parallel_*": *every_card
  legacy:
    <<: *on_cards
    backends: [dcu, cuda]
    paths: [test/legacy_test/test_*.py]
  replay:
    kind: replay
    backends: [xpu, dcu, cuda]
    traces: [legacy.trace]
    max_calls: 12
