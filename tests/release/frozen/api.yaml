# The release's public names, each with its parameters. `=...` stands for a default; null, for a name alone.
opgate.plugin:
  BackendSpec: null
  BackendSpec.opgate_detect: (self, host, hooks)
  BackendSpec.opgate_health: (self, host, device)
  BackendSpec.opgate_install: (self, framework, device)
  BackendSpec.opgate_pin: (self, devices)
  BackendSpec.opgate_runner: (self, framework, device)
  BackendSpec.opgate_source: (self, arch)
  BackendSpec.opgate_tolerance: (self, cell, device, framework)
  Cell: (backend, op, dtype)
  Cell.backend: null
  Cell.dtype: null
  Cell.op: null
  Cell.parse: (text)
  DType: null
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
  DType.STRING: null
  DType.is_float: null
  DType.long_name: null
  DType.parse: (text)
  Detection: (status, reason=..., devices=...)
  Detection.absent: (reason)
  Detection.unusable: (reason)
  Detection.usable: (devices, note=...)
  Device: (index, model, arch, memory_mib, dtypes, capabilities=..., id=..., shared=...)
  Device.identity: null
  Health: (fit, reason=...)
  Host: (root=..., env=..., machine=..., tool_seconds=...)
  Host.can_open: (self, path)
  Host.cpu_model: null
  Host.field: (self, path, key)
  Host.memory_mib: null
  Host.names: (self, folder, pattern=...)
  Host.path: (self, path)
  Host.pci: (self)
  Host.read: (self, path)
  Host.run: (self, tools, *arguments, folders=...)
  Install: (packages, index=...)
  PciFunction: (address, vendor, device, subsystem_vendor, subsystem_device, class_code, driver)
  PciFunction.path: null
  RunnerRef: (path, options=..., fork=..., prepare=..., device_errors=...)
  Source: (keys, defines=..., suffixes=..., folders=..., generic=..., cmake_option=..., op_list=..., op_yaml=..., unrelated=...)
  Status: null
  Status.USABLE: null
  Status.UNUSABLE: null
  Status.ABSENT: null
  Tolerance: (relative, reason)
  ToolError: null
  ToolError.rubbish: (tool, output)
  hookimpl: null
  hookspec: null
  host_install: (framework)
opgate.plugin.kit:
  Conformance: null
  Conformance.devices: null
  Conformance.equip: (self, host)
  Conformance.tool: null
  FakeHost: (root)
  FakeHost.detect: (self, backend, **env)
  FakeHost.file: (self, path, text=...)
  FakeHost.host: (self, **env)
  FakeHost.pci: (self, address, driver=..., class_code=..., **ids)
  FakeHost.tool: (self, name, output, status=..., hang=...)
opgate.catalog:
  FLOATS: null
  INTS: null
  NUMBERS: null
  QUANTISED: null
  REALS: null
  Array: null
  Aten: (kernel, call=..., grad=...)
  Case: (op, sample, dtype)
  Case.arrays: (self, gradient)
  Case.cotangents: null
  Case.differentiated: null
  Case.expected: null
  Case.expected_gradients: null
  Case.inputs: null
  DType: null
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
  DType.STRING: null
  DType.is_float: null
  DType.long_name: null
  DType.parse: (text)
  Input: (shape, low, high, dtype, values, distinct, grad)
  Op: (name, reference, samples, *, dtypes=..., paddle=..., torch=..., old_ir=..., grad=..., grad_outputs=..., pointwise=..., out=..., slack=..., steps=..., skip_modes=..., verify=..., unfused=..., pattern=...)
  Op.samples_for: (self, dtype)
  Sample: (name, inputs, attrs, is_edge=..., has_gradient=..., is_strided=..., in_main_modes=...)
  Sample.edge: (self, main_modes=...)
  Sample.forward_only: (self)
  Sample.given: (self, *inputs, **attrs)
  Sample.strided: (self)
  Tensor: (values, dtype)
  Tensor.from_framework: (array)
  Tensor.from_storage: (storage, dtype)
  Tensor.rounded: (values, dtype)
  Tensor.storage: (self)
  old_op: (kind, inputs, outputs=..., /, **fixed)
  sample: (name, /, *inputs, **attrs)
  tensor: (*shape, low=..., high=..., dtype=..., values=..., distinct=..., grad=...)
opgate.worker:
  Build: (framework, version, id)
  Cell: (backend, op, dtype)
  Cell.backend: null
  Cell.dtype: null
  Cell.op: null
  Cell.parse: (text)
  DType: null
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
  DType.STRING: null
  DType.is_float: null
  DType.long_name: null
  DType.parse: (text)
  Fusion: (mode, must, never=..., passes=...)
  NoSuchOpError: null
  NoWitnessError: null
  Runner: (backend, options)
  Runner.attach: (self, cards)
  Runner.build: (self)
  Runner.claims: (self)
  Runner.device_count: (self)
  Runner.fusion: (self, op, dtype)
  Runner.kernel: (self, op, gradient)
  Runner.modes: (self, case, gradient, every)
  Runner.run: (self, case, mode, gradient)
  Runner.script: (self, case, mode, gradient)
  Runner.witness: (self, cache)
  UnfitBuildError: (reason, *, may_lack=...)
  Witness: null
  Witness.changed: (self)
  Witness.corrupt: (self, cell)
  Witness.take: (self)
  compile_for_paddle: (source, cache, flags=...)
opgate.worker.paddle:
  PaddleRunner: (backend, options)
  PaddleRunner.attach: (self, cards)
  PaddleRunner.build: (self)
  PaddleRunner.cell: (self, op, key)
  PaddleRunner.claims: (self)
  PaddleRunner.configure_predictor: (self, config)
  PaddleRunner.copies_traced_results: null
  PaddleRunner.device_count: (self)
  PaddleRunner.flags: (self)
  PaddleRunner.fusion: (self, op, dtype)
  PaddleRunner.kernel: (self, op, gradient)
  PaddleRunner.modes: (self, case, gradient, every)
  PaddleRunner.old_ir_attributes: (self, case)
  PaddleRunner.run: (self, case, mode, gradient)
  PaddleRunner.script: (self, case, mode, gradient)
  PaddleRunner.witness: (self, cache)
opgate.worker.torch:
  TorchRunner: (backend, options)
  TorchRunner.attach: (self, cards)
  TorchRunner.build: (self)
  TorchRunner.claims: (self)
  TorchRunner.device_count: (self)
  TorchRunner.fusion: (self, op, dtype)
  TorchRunner.kernel: (self, op, gradient)
  TorchRunner.modes: (self, case, gradient, every)
  TorchRunner.run: (self, case, mode, gradient)
  TorchRunner.script: (self, case, mode, gradient)
  TorchRunner.witness: (self, cache)
opgate.nox:
  register: (pipeline=...)
opgate.model:
  Build: null
  Cell: null
  DType: null
  Detection: null
  Device: null
  Drift: null
  Filter: null
  Health: null
  Job: null
  Outcome: null
  Result: null
  Status: null
  Tolerance: null
  UsageError: null
  matches: null
  unknown: null
opgate.dask:
  dask_setup: (worker)
opgate.cli:
  main: (argv=...)
opgate.plugin.loader:
  load: (name)
  detect: (name, host)
  installed: ()
opgate.catalog.samples:
  OFF_WIDTH: null
  SPECIALS: null
  sizes: (make, *dimensions)
  shapes: (*ordinary, **options)
  unary: (low=..., high=..., special=..., **attrs)
  binary: (left=..., right=..., special=..., **attrs)
  extended: (samples, *more)
  off_kinks: (samples)
