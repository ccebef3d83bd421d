# torchvulkan, a torch device that others wrote. `nox -s vulkan` runs it on lavapipe, which needs no GPU.
version: 1
framework: torch
backends:
  vulkan:
    dtypes: [fp32, fp16, int64]
    install: [torch==2.13.0, torchvulkan==0.2.1]
suites:
  catalog: {kind: catalog}
gate:
  require: [vulkan]
  coverage: 70
waivers: vulkan-waivers.yaml
