# Faults of the torch wheel. `opgate explain BACKEND OP DTYPE --script` shows each without opgate.

# Smallest input: bf16 x of shape [8], fp32 weight
- backend: cpu
  op: native_layer_norm_backward
  dtype: [fp16, bf16]
  test: ["*-matrix-*", "*-3d-*", "*-vector-*", "*-off_width-*", "*-scale_only-*", "*-two_axes-*"]
  fails: ["mismatch: gradient of input 1: wrong value", "mismatch: gradient of input 2: wrong value"]
  error: 0.004
  reason: With a narrow input and an fp32 scale, the scale's fp32 gradient has only the input's precision.
  build: 2.13.0*

# Smallest input: bf16 conv3d with a 2x1x2 filter, on a CPU for which oneDNN has no bf16, such as one with only AVX2
- backend: cpu
  op: convolution_backward
  dtype: bf16
  test: "catalog::conv3d_grad*-volume-*"
  fails: "mismatch: gradient of input 0: wrong value"
  error: 0.02
  reason: Without oneDNN, conv3d sums dx in bf16, and so rounds at each position of the filter.
  build: 2.13.0*

# Smallest input: half of the 2x2 identity
- backend: cpu
  op: linalg_matrix_exp
  dtype: [fp16, bf16]
  fails: "mismatch: output 0: wrong value"
  error: any
  reason: In 16 bits, matrix_exp neither computes a result nor refuses the dtype, and returns garbage.
  build: 2.*

# Smallest input: an image of ones, which gives up to 1.047 in bf16
- backend: cpu
  op: grid_sampler_2d
  dtype: bf16
  test: ["*-cubic-*", "*-cubic+*"]
  fails: "mismatch: output 0: wrong value"
  error: 0.05
  reason: The bicubic weights are computed in 16 bits, where their terms cancel, so they do not add up to 1.
  build: 2.13.0*

- backend: cpu
  op: grid_sampler_2d_backward
  dtype: [fp16, bf16]
  test: ["*-cubic-*", "*-cubic+*"]
  fails: ["mismatch: gradient of input 0: wrong value", "mismatch: gradient of input 1: wrong value"]
  error: 0.05
  reason: The bicubic weights are computed in 16 bits, where their terms cancel, so they do not add up to 1.
  build: 2.13.0*

# Smallest input: 32 ones in bf16, which `SGD(fused=True).step()` leaves as they were
- backend: cpu
  op: _fused_sgd
  dtype: [fp16, bf16]
  fails: ["mismatch: output 1: wrong value", "mismatch: output 7: wrong value"]
  error: any
  reason: In 16 bits, the vector loop updates neither the parameter nor its momentum. Only the tail is right.
  build: 2.*

# Smallest input: [nan]
- backend: cpu
  op: softshrink
  test: "*-nan-*"
  fails: "mismatch: output 0: wrong value"
  error: 1
  reason: softshrink turns NaN into 0.
  build: [2.4.*, 2.5.*]

# Smallest input: fp16 [3, 3], dim 1
- backend: cpu
  op: mean
  dtype: [fp16, bf16]
  test: "*-out]"
  fails: "mismatch: output 0: wrong value"
  error: any
  reason: In 16 bits, mean does not write its result to `out`.
  build: [2.4.*, 2.5.*]

# Smallest input: out=torch.zeros(*shape, 2)[..., 0]
- backend: [cpu, onednn]
  op: [_softmax, _softmax_backward_data, _log_softmax, _log_softmax_backward_data, gelu, narrow_copy, im2col, col2im,
       avg_pool3d, avg_pool3d_backward, "adaptive_max_pool3d*", "max_pool3d_with_indices*", "fractional_max_pool?d*",
       max_unpool2d,
       "reflection_pad2d*", "reflection_pad3d*", "replication_pad2d*", "replication_pad3d*", upsample_bicubic2d_backward,
       "slow_conv_transpose?d", _slow_conv2d_forward]
  test: "*-out_targets]"
  fails: "mismatch: * with the target *"
  error: any
  reason: These kernels write to an `out=` tensor as if it were contiguous.
  build: 2.13.0*

# Smallest input: a contiguous image, and an `out=` tensor that is channels last or transposed
- backend: cpu
  op: [native_batch_norm, _native_batch_norm_legit, "_upsample_*2d_aa"]
  test: "*-out_targets]"
  fails: ["mismatch: output 0: wrong value with the target channels last", "mismatch: output 0: wrong value with the target transposed"]
  error: 10
  reason: These kernels fill a dense `out=` tensor in the order of their input.
  build: 2.13.0*

# Smallest input: grad_input=torch.empty(1, 2, 2, 4, 2).mT
- backend: cpu
  op: adaptive_avg_pool3d_backward
  test: "*-layouts]"
  fails: "mismatch: output 0: wrong value with input 1 *"
  error: 10
  reason: It writes to `grad_input`, which has the input's layout, as if that were contiguous.
  build: 2.13.0*

# Smallest input: a transposed bf16 image, with an fp32 bias
- backend: cpu
  op: [native_batch_norm_backward, batch_norm_backward]
  dtype: [fp16, bf16]
  test: ["*-layouts]", "*-far_offsets]"]
  fails: "mismatch: gradient of input 4: wrong value with *"
  error: 0.002
  reason: For a 16-bit input that is not contiguous, the bias's fp32 gradient has only the input's precision.
  build: 2.13.0*

# Smallest input: torch.randn(97).bfloat16()[1:].view(3, 32)
- backend: cpu
  op: _weight_int8pack_mm
  test: "*-layouts]"
  fails: "crash: killed by SIGSEGV"
  reason: The vector loop assumes that its operands are aligned.
  build: 2.13.0*

# Smallest input: x of shape [3, 8], a weight of shape [8], and a 0-d `out`
- backend: cpu
  op: binary_cross_entropy
  test: "*-with_reduction_*-out]"
  fails: "error: RuntimeError: output with shape # doesn't match the broadcast shape #"
  reason: With a weight, the out form of a mean or a sum raises for an `out` that has the result's shape.
  build: 2.13.0*

# Smallest input: a bf16 x of shape [3, 67]
- backend: cpu
  op: _weight_int8pack_mm
  test: ["*-widths]", "*-long_axes]", "*-large_counts]", "*-races]"]
  fails: "crash: killed by SIGSEGV"
  reason: The vector loop assumes that a row's length is a multiple of its own.
  build: 2.13.0*

# Smallest input: 4,096 equal indices or values
- backend: cpu
  op: [adaptive_avg_pool3d, embedding_dense_backward, histc, histogram]
  dtype: [fp16, bf16]
  test: ["*-widths]", "*-long_axes]", "*-large_counts]"]
  fails: "mismatch: *: wrong value with *"
  error: 1
  reason: Each addition to one place is rounded to 16 bits, so a sum of ones stops at 256 in bf16, and at 2,048 in fp16.
  build: 2.13.0*
