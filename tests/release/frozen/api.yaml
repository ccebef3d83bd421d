# The names that the docs show, each with its parameters. `=...` stands for a default; null, for a name alone.
opgate.plugin:
  BackendSpec.opgate_detect: (self, host, hooks)
  BackendSpec.opgate_groups: (self, devices, count)
  BackendSpec.opgate_health: (self, host, device)
  BackendSpec.opgate_install: (self, framework, device)
  BackendSpec.opgate_pin: (self, devices)
  BackendSpec.opgate_runner: (self, framework, device)
  BackendSpec.opgate_source: (self, arch)
  BackendSpec.opgate_tolerance: (self, cell, device, framework)
  Cell.backend: null
  Cell.dtype: null
  Cell.op: null
  DType.FP64: null
  DType.FP32: null
  DType.FP16: null
  DType.BF16: null
  DType.FP8_E4M3: null
  DType.FP8_E5M2: null
  DType.INT64: null
  DType.INT32: null
  DType.INT16: null
  DType.INT8: null
  DType.UINT64: null
  DType.UINT32: null
  DType.UINT16: null
  DType.UINT8: null
  DType.BOOL: null
  DType.COMPLEX64: null
  DType.COMPLEX128: null
  DType.parse: (text)
  Detection.absent: (reason)
  Detection.unusable: (reason)
  Detection.usable: (devices, note=...)
  Device: (index, model, arch, memory_mib, dtypes, capabilities=..., id=..., shared=...)
  Health: (fit, reason=...)
  Host.can_open: (self, path)
  Host.names: (self, folder, pattern=...)
  Host.pci: (self)
  Host.read: (self, path)
  Host.run: (self, tools, *arguments, folders=...)
  Install: (packages, index=...)
  RunnerRef: (path, options=..., fork=..., prepare=..., device_errors=...)
  Source: (keys, defines=..., suffixes=..., folders=..., generic=..., cmake_option=..., op_list=..., op_yaml=..., unrelated=...)
  Tolerance: (relative, reason)
  ToolError.rubbish: (tool, output)
  hookimpl: null
  hookspec: null
opgate.plugin.kit:
  Conformance.equip: (self, host)
  Conformance.tool: null
  FakeHost.file: (self, path, text=...)
  FakeHost.pci: (self, address, driver=..., class_code=..., **ids)
  FakeHost.tool: (self, name, output, status=..., hang=...)
opgate.catalog:
  Aten: (kernel, call=..., grad=...)
  DType: null
  Domain: (*, values=..., special=..., shapes=..., attrs=..., where=..., negative_indices=..., accuracy=..., conventions=..., corners=..., repeated_indices=..., promotes=...)
  Op: (name, reference, samples, *, dtypes=..., paddle=..., torch=..., old_ir=..., grad=..., grad_outputs=..., pointwise=..., out=..., slack=..., steps=..., skip_modes=..., verify=..., unfused=..., pattern=..., domain=..., function=..., writes=..., traits=...)
  Sample.edge: (self, main_modes=...)
  Tensor.from_framework: (array)
  Tensor.storage: (self)
  Traits: (*, writes=..., about_layout=..., ties=..., packed=..., computes_in_fp32=..., rounds_within=...)
  computed: (function, *, dtype=..., grad=...)
  corrupted: (tensor, corruption)
  sample: (name, /, *inputs, **attrs)
  tensor: (*shape, low=..., high=..., dtype=..., values=..., distinct=..., grad=..., passed=...)
opgate.worker:
  Cell: (backend, op, dtype)
  Corruption: null
  Runner: (backend, options)
  Runner.claims: (self)
  Runner.configure: (self, module)
  Runner.device_count: (self)
  Runner.fusion: (self, op, dtype)
  Runner.witness: (self, cache)
  UnfitBuildError: (reason, *, may_lack=...)
  Witness.changed: (self)
  Witness.corrupt_output: (self, cell, output, corruption)
  Witness.corruptions: null
  Witness.look: (self)
  Witness.stop_corrupting: (self)
  Witness.take: (self)
opgate.worker.paddle:
  PaddleRunner: (backend, options)
  PaddleRunner.claims: (self)
  PaddleRunner.device_count: (self)
opgate.worker.torch:
  TorchRunner: (backend, options)
  TorchRunner.claims: (self)
  TorchRunner.device_count: (self)
  TorchRunner.work_counter: (self, cache)
opgate.nox:
  register: (pipeline=...)
