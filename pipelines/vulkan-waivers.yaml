# Faults of torchvulkan 0.2.1 on lavapipe. Each was repeated with a plain torch script, without opgate.
# `build` is the version of torch, so look at these again when torchvulkan's version changes.

# Smallest input: asin(0.46)
- backend: vulkan
  op: [asin, acos]
  dtype: fp32
  fails: "mismatch: output 0: wrong value"
  error: 0.00005
  reason: asin and acos are off by up to 6e-5, where the CPU's are off by 1e-7.
  build: 2.13.0*

# Smallest input: degree 10, between -1 and 1
- backend: vulkan
  op: ["special_chebyshev_polynomial_?", "special_shifted_chebyshev_polynomial_?"]
  fails: "mismatch: output 0: wrong value"
  error: 0.0004
  reason: A Chebyshev polynomial of a high degree is off by up to 1e-3.
  build: 2.13.0*

# Smallest input: elu(3, alpha=-1), which gives -16.09
- backend: vulkan
  op: elu
  test: "*-negative_alpha-*"
  fails: "mismatch: output 0: wrong value"
  error: 5
  reason: With a negative alpha, elu is wrong on both sides of zero.
  build: 2.13.0*

# Smallest input: pow(-inf, 0.5)
- backend: vulkan
  op: pow
  test: "*-special-*"
  fails: "mismatch: output 0: wrong value"
  error: any
  reason: pow gives NaN for -inf to a fractional power, which is inf or 0.
  build: 2.13.0*

# Smallest input: tensor([False, True]) + tensor([-2., 3.]), which gives [0, 3]
- backend: vulkan
  op: add
  test: "*+bool_input0-*"
  fails: "mismatch: output 0: wrong value"
  error: any
  reason: With a mask as its first operand, add gives the product.
  build: 2.13.0*

# Smallest input: layer_norm(x, [8]).backward(), with x in fp16
- backend: vulkan
  op: native_layer_norm_backward
  dtype: fp16
  test: ["*-plain-*", "*-near_epsilon-*", "*-with_small_eps-*", "*-with_large_eps-*"]
  fails: "error: RuntimeError: tensor does not have a device"
  reason: In fp16, the gradient of a layer norm without a scale raises.
  build: 2.13.0*

- backend: vulkan
  op: native_layer_norm_backward
  dtype: fp16
  fails: "mismatch: gradient of input 1: wrong value"
  error: 0.0003
  reason: With an fp16 input and an fp32 scale, layer norm's gradient of the scale has only fp16's precision.
  build: 2.13.0*

- backend: vulkan
  op: [batch_norm_backward, native_batch_norm_backward]
  dtype: fp16
  fails: "mismatch: gradient of input 3: wrong value"
  error: 0.003
  reason: With an fp16 input and an fp32 scale, batch norm's gradient of the scale has only fp16's precision.
  build: 2.13.0*

- backend: vulkan
  op: gelu_backward
  dtype: fp16
  test: "*-tanh-*"
  fails: "mismatch: gradient of input 0: wrong value"
  error: 0.008
  reason: In fp16, the gradient of gelu's tanh form has six times the CPU's error.
  build: 2.13.0*

# The backward kernel is right when it is given the CPU's forward result.
- backend: vulkan
  op: _softmax_backward_data
  dtype: fp16
  test: ["*-matrix-*", "*-off_width-*"]
  fails: "mismatch: gradient of input 0: wrong value"
  error: 0.006
  reason: The forward softmax rounds each step to fp16. It stays within its tolerance, and its gradient does not.
  build: 2.13.0*

- backend: vulkan
  op: _log_softmax_backward_data
  dtype: fp16
  test: "*-matrix-*"
  fails: "mismatch: gradient of input 0: wrong value"
  error: 0.006
  reason: In fp16, the gradient of log_softmax has one and a half times the CPU's error, just beyond the tolerance.
  build: 2.13.0*

- backend: vulkan
  op: mode
  test: "*-out]"
  fails: "error: RuntimeError: mode only supports CPU, CUDA and XPU device type*"
  reason: mode has no kernel for its out form, and torch's own refuses the device.
  build: 2.13.0*

# These have no dtype, because many other kernels call them for their indices.
- backend: vulkan
  op: [arange, range, linspace, logspace, eye, tril_indices, triu_indices]
  fails: fallback
  reason: Ranges and patterns are made on the host, and then copied to the device.
  build: 2.13.0*

- backend: vulkan
  op: [argmax, argmin]
  test: "*-empty_kept-*"
  fails: fallback
  reason: An empty input is sent to the CPU's kernel.
  build: 2.13.0*

- backend: vulkan
  op: [arange, linspace, logspace, eye, bernoulli, normal, multinomial, randperm]
  test: "*-out_targets]"
  fails: "mismatch: moved, or given other strides with the target *"
  reason: These kernels make an `out=` tensor contiguous, and so overwrite the elements between its own.
  build: 2.13.0*

- backend: vulkan
  op: [asinh, atan]
  dtype: fp32
  test: "*-repeats]"
  fails: "mismatch: output 0: wrong value with other values"
  error: 3e-5
  reason: Near zero, the result has only four or five digits.
  build: 2.13.0*

- backend: vulkan
  op: [asinh, atanh, sinh]
  dtype: fp16
  test: "*-repeats]"
  fails: "mismatch: output 0: wrong value with other values"
  error: 0.13
  reason: Near zero, the formula cancels in fp16, and the result is off by up to a tenth.
  build: 2.13.0*

- backend: vulkan
  op: _softmax
  dtype: fp16
  test: "*+accuracy-*"
  fails: "mismatch: output 0: inaccurate"
  error: 0.002
  reason: The error is 7 to 12 times that of one rounding, and grows with the length of a row.
  build: 2.13.0*

- backend: vulkan
  op: [index_select, scatter_reduce]
  dtype: fp16
  test: "*-widths]"
  fails: "mismatch: *: wrong value with *"
  error: 0.02
  reason: Each addition to one place is rounded to fp16, so a sum of hundreds of terms is 2% off.
  build: 2.13.0*
