# Every key of the release. None has its default, where there is another value to give.
version: 1
framework: paddle
source: ../Paddle
timings: timings.json
waivers: every-key-waivers.yaml
ci:
  runner: [linux, large]
  image: python:3.12
  setup: [pip install opgate]
backends:
  cpu:
    dtypes: [fp64, float32, BF16]
    ops: ["silu*", "tri?"]
    python: /opt/image/bin/python
    claims: example-claims.yaml
  xpu:
    dtypes: [fp32, fp16, int8]
    install: [dist/paddlepaddle_xpu-*.whl, scipy]
    arch: KL3
    env: {XPU_DEBUG: "1", LEVEL: 3.10}
    jobs_per_device: 2
    variants:
      act_lut: {env: {XPU_PADDLE_ACT_LUT: "1"}, ops: ["silu*"], dtypes: [fp16]}
    tolerances:
      - {op: "matmul*", dtype: [fp32], relative: 0.001, reason: It multiplies in a narrower type.}
    ci:
      runner: [self-hosted, kl3]
      image: team/paddle-xpu:py310
      setup: [pip install opgate opgate-xpu]
      options: --device /dev/xpuctrl
      shards: 3
suites:
  catalog:
    kind: catalog
    backends: [cpu, xpu]
    timeout: 60
    devices: 2
    samples: ordinary
    modules: [own_ops.py]
    retries: 1
  unit:
    kind: pytest
    backends: [xpu]
    timeout: 90.5
    devices: all
    paths: [test/xpu, "test/legacy_test/test_*.py"]
    exclude: ["test_slow_*", "test/xpu/test_a.py::test_b"]
    select: {fp32: not fp16, float16: fp16}
    pythonpath: [., test]
    preload: [op_test]
    setup: paddle_setup:before_file
    args: [-W, ignore]
    env: {FLAGS_check_nan_inf: "1"}
    cwd: build
    overrides:
      "test_dist_*": {timeout: 300, devices: 2}
      "test_parallel_*": {devices: all}
    retries: 2
  cpp:
    kind: command
    backends: [cpu]
    timeout: 1800
    devices: 2
    run: ["{python}", run_tests.py, "{backend}", "{junit}"]
    junit: "reports/*.xml"
    env: {CTEST_PARALLEL_LEVEL: "2"}
    cwd: build
gate:
  require: [cpu, xpu_fp32]
  coverage: {cpu: 50, xpu: 12.5}
  evidence: reached
  flaky: fail
  changed_lines: {reports: ["coverage/*.xml"], since: origin/main, floor: 80}
