- backend: cpu
  op: fused_elementwise_*
  test: "*-relu-*"
  fails: "mismatch: output 0: wrong value"
  reason: The CPU's fused elementwise kernels ignore the activation.
  build: [3.0.*, 3.1.*, 3.2.*, 3.3.*]

- backend: cpu
  op: set_value_with_scalar_grad
  test: "*static]"
  fails: "mismatch: gradient of input 0: wrong value"
  reason: In a static graph, the gradient flows into the overwritten elements too.
  build: [3.0.*, 3.1.*, 3.2.*, 3.3.*]

- backend: cpu
  op: shuffle_channel_grad
  fails: "mismatch: gradient of input 0: wrong value"
  reason: It does not invert the shuffle.
  build: [3.0.*, 3.1.*, 3.2.*, 3.3.*]

- backend: cpu
  op: [addmm_grad, broadcast_tensors_grad, cholesky_solve_grad, cross_grad, prelu_grad, solve_grad]
  test: '*_alone-*'
  fails: 'crash: killed by SIGSEGV'
  reason: These gradient kernels crash unless the gradient of every input is wanted.
  build: [3.0.*, 3.1.*, 3.2.*, 3.3.*]

- backend: cpu
  op: [meshgrid_grad, qr_grad, unstack_grad]
  test: '*_alone-*'
  fails: 'crash: killed by SIGSEGV'
  reason: These gradients crash when only one of several outputs has a gradient, or only one input wants one.
  build: [3.0.*, 3.1.*, 3.2.*, 3.3.*]

- backend: cpu
  op: batch_norm_grad
  test: '*_alone-*'
  fails: 'error: ValueError: the framework gave no value'
  reason: batch_norm_grad gives no gradient, or raises, unless those of the input, the scale and the bias are wanted together.
  build: [3.0.*, 3.1.*, 3.2.*, 3.3.*]

- backend: cpu
  op: [instance_norm_grad, legacy_matmul_grad, multi_dot_grad, pow_double_grad]
  test: '*_alone-*'
  fails:
    - 'error: RuntimeError: (NotFound) The output DenseTensor DX can not be nullptr [Hint: dx should not be null.] (at #)'
    - 'error: ValueError: (InvalidArgument) Required tensor shall not be nullptr, but received nullptr. [Hint: tensor should not be null.] (at #)'
    - 'error: ValueError: (InvalidArgument) The X@GRAD in InstanceNormGradInferMeta can''t be nullptr. [Hint: Expected x_grad != nullptr, but recei'
    - 'error: ValueError: InvalidArgumentError: Required tensor shall not be nullptr, but received nullptr. [Hint: tensor should not be null.] (at'
    - 'error: ValueError: InvalidArgumentError: The X@GRAD in InstanceNormGradInferMeta can''t be nullptr. [Hint: Expected x_grad != nullptr, but r'
  reason: These gradient kernels raise on a null tensor when only some gradients are wanted.
  build: [3.0.*, 3.1.*, 3.2.*, 3.3.*]

- backend: cpu
  op: layer_norm_grad
  test: '*_alone-*'
  fails: 'mismatch: gradient of input 0: wrong value'
  reason: layer_norm_grad leaves the scale out of dx when the scale's own gradient is not wanted.
  build: [3.0.*, 3.1.*, 3.2.*, 3.3.*]

- backend: cpu
  op: triangular_solve_grad
  test: '*_alone-*'
  fails: 'mismatch: gradient of input 0: wrong value'
  reason: triangular_solve_grad gives uninitialised memory for the matrix when the right side's gradient is not wanted.
  build: [3.0.*, 3.1.*, 3.2.*, 3.3.*]

- backend: cpu
  op: tensor_unfold_grad
  test: '*-overlapping-*'
  fails: 'mismatch: gradient of input 0: wrong value'
  reason: tensor_unfold_grad overwrites where windows overlap, and does not add.
  build: [3.0.*, 3.1.*, 3.2.*, 3.3.*]

- backend: cpu
  op: slogdet_grad
  test: '*-batched-*'
  fails: 'error: ValueError: The shape of grad_output#* should be the same as the shape of output#*'
  reason: In a static graph, slogdet's output is given the input's shape, so its gradient cannot be built.
  build: [3.0.*, 3.1.*, 3.2.*, 3.3.*]

- backend: cpu
  op: [fused_bias_residual_layernorm, fused_rms_norm_quant]
  fails: "crash: killed by SIGILL"
  reason: They use AVX-512 without asking whether the CPU has it.
  build: [3.0.*, 3.1.*, 3.2.*, 3.3.*]

- backend: cpu
  op: rms_norm
  fails: "crash: killed by SIGILL"
  reason: It uses AVX-512 without asking whether the CPU has it.
  build: [3.0.*, 3.1.*, 3.2.*, 3.3.0]

- backend: cpu
  op: gather_grad
  test: "*-middle_axis-*"
  fails: "mismatch: gradient of input 0: wrong value"
  reason: Along a later axis, it gives every slice the gradient of the first.
  build: 3.0.*

- backend: cpu
  op: group_norm_grad
  test: "*_alone-*"
  fails: "error: ValueError: *Required tensor shall not be nullptr*"
  reason: It raises when the input's own gradient is not wanted.
  build: 3.0.*
