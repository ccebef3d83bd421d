# yaml-language-server: $schema=pipeline.schema.json
# One verdict from four kinds of host. github.yml and gitlab.yml are exported from this file.
version: 1
framework: paddle
ci:
  image: python:3.12
  setup: [pip install . plugins/opgate-onednn plugins/opgate-xpu plugins/opgate-dcu plugins/opgate-cuda]
backends:
  onednn:
    dtypes: [fp32, bf16, int8, uint8]
    install: [paddlepaddle==3.3.1]
    ci: {shards: 2}
  xpu:
    arch: kl3
    dtypes: [fp32, fp16, bf16]
    ci:
      runner: [self-hosted, kl3]
      image: your-team/paddle-xpu:py310
      options: --device /dev/xpuctrl --device /dev/xpu0 -v /tmp/opgate-leases:/tmp/opgate-leases
  dcu:
    dtypes: [fp32, fp16, bf16]
    ci:
      runner: [self-hosted, dcu]
      image: your-team/paddle-dcu:py310
      options: >-
        --device /dev/kfd --device /dev/mkfd --device /dev/dri --group-add video -v /opt/hyhal:/opt/hyhal:ro
        -v /tmp/opgate-leases:/tmp/opgate-leases
  cuda:
    dtypes: [fp64, fp32, fp16, bf16]
    ci:
      runner: [self-hosted, gpu]
      options: --gpus all -v /tmp/opgate-leases:/tmp/opgate-leases
      shards: 3
gate:
  require: [onednn, xpu, dcu, cuda]
waivers: waivers.yaml
timings: timings.json   # copy opgate-results/timings.json here; without it, jobs count alike
