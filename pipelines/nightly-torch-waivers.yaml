# Faults of the torch wheel that only the samples of nightly-torch.yaml show. The reasons are model-labelled.

- backend: cpu
  op: [elu_backward, hardshrink_backward, hardswish_backward, hardtanh_backward, softshrink_backward]
  test: '*+nan*'
  fails: 'mismatch: gradient of input 0: wrong value'
  error: 2
  reason: At NaN, these gradients give one answer in the vector loop and another in its tail.
  build: 2.13.0*

- backend: cpu
  op: erf
  dtype: bf16
  test: ['*+bottom*', '*+tiny*']
  fails: 'mismatch: output 0: wrong value'
  error: 1
  reason: In bf16, erf gives 0 for a small input.
  build: 2.13.0*

- backend: cpu
  op: _scaled_dot_product_flash_attention_for_cpu
  test: '*+nan*'
  fails: 'mismatch: output 0: wrong value'
  error: 1
  reason: CPU flash attention gives zeros for a query that holds NaN.
  build: 2.13.0*

- backend: cpu
  op: [fmod, remainder]
  test: '*+top*'
  fails: 'mismatch: output 0: wrong value'
  error: any
  reason: Vectorised fmod and remainder give NaN where the quotient overflows, and their tails do not.
  build: 2.13.0*

# The next two depend on the CPU. An AMD EPYC with only AVX2 gives +inf, and there they are noted as unused.
- backend: cpu
  op: gelu
  test: '*+infinite*'
  fails: 'mismatch: output 0: wrong value'
  error: any
  reason: Through oneDNN, gelu gives NaN for +inf.
  build: 2.13.0*

- backend: onednn
  op: gelu
  test: '*+infinite*'
  fails: 'mismatch: output 0: wrong value'
  error: any
  reason: Through oneDNN, gelu gives NaN for +inf.
  build: 2.13.0*

- backend: cpu
  op: native_layer_norm_backward
  test: ['*+fuzz*', '*+large*', '*+long*', '*+tiny*', '*+zero*']
  fails: ['mismatch: gradient of input 1: wrong value', 'mismatch: gradient of input 2: wrong value']
  error: 1
  rate: 1
  reason: With a narrow input and an fp32 scale, the scale's fp32 gradient has only the input's precision.
  build: 2.13.0*

- backend: cpu
  op: _log_softmax
  dtype: fp16
  test: '*+longest*'
  fails: 'mismatch: output 0: wrong value'
  error: any
  reason: In fp16, log_softmax rounds its sum to fp16, and gives -inf for a row of more than 65,504 equal logits.
  build: 2.13.0*

- backend: cpu
  op: _logcumsumexp
  dtype: [fp16, bf16]
  test: '*logcumsumexp_grad*+fuzz*'
  fails: 'mismatch: gradient of input 0: wrong value'
  error: 0.06
  rate: 0.15
  reason: The gradient is a chain of logarithms and exponentials, each rounded to 16 bits.
  build: 2.13.0*

- backend: cpu
  op: glu_backward
  dtype: [fp16, bf16]
  test: '*+fuzz*'
  fails: 'mismatch: gradient of input 0: wrong value'
  error: 0.06
  reason: The sigmoid is rounded to 16 bits before it is taken from 1, so the gradient of a large gate is lost.
  build: 2.13.0*

- backend: cpu
  op: native_group_norm_backward
  dtype: [fp16, bf16]
  test: '*+fuzz*'
  fails: 'mismatch: gradient of input 0: wrong value'
  error: 0.1
  reason: The mean and the deviation are saved in 16 bits, so a gradient that should cancel to 0 does not.
  build: 2.13.0*

- backend: cpu
  op: pow
  dtype: fp16
  test: '*pow_grad*+fuzz*'
  fails: ['mismatch: gradient of input 0: wrong value', 'mismatch: gradient of input 1: wrong value']
  error: any
  reason: A step of the gradient overflows in fp16, where the gradient itself does not.
  build: 2.13.0*

- backend: cpu
  op: [special_airy_ai, special_bessel_j0, special_bessel_j1, special_bessel_y0, special_bessel_y1]
  dtype: fp64
  fails: 'mismatch: output 0: wrong value'
  error: 0.000005
  reason: Above 5 for the Bessel functions, and below -2.09 for Airy's, an fp64 result has only six or seven digits.
  build: 2.13.0*

- backend: cpu
  op: special_shifted_chebyshev_polynomial_u
  test: '*+tiny*'
  fails: 'mismatch: output 0: wrong value'
  error: 0.0001
  reason: Near the end of its range, a high degree is a quotient of two sines that have both lost digits.
  build: 2.13.0*

- backend: cpu
  op: [std_mean, var_mean]
  test: ['*+infinite*', '*+minus_infinite*']
  fails: 'mismatch: output 1: wrong value'
  error: 1
  reason: The mean of values that hold an infinity is NaN here, where mean itself gives that infinity.
  build: 2.13.0*

- backend: cpu
  op: [acosh, asinh, atan2]
  test: '*_grad*+top*'
  fails: ['mismatch: gradient of input 0: wrong value', 'mismatch: gradient of input 1: wrong value']
  error: 1
  reason: Where the square of an input overflows, these gradients are 0.
  build: 2.13.0*

- backend: cpu
  op: [acosh, asinh, atan2]
  dtype: fp16
  test: ['*_grad*+large*', '*_grad*+huge*']
  fails: ['mismatch: gradient of input 0: wrong value', 'mismatch: gradient of input 1: wrong value']
  error: 1
  reason: Where the square of an input overflows, as it does from 256 in fp16, these gradients are 0.
  build: 2.13.0*

- backend: cpu
  op: gelu_backward
  test: '*-tanh+top*'
  fails: 'mismatch: gradient of input 0: wrong value'
  error: any
  reason: Where the square of the input overflows, the gradient of gelu's tanh form is NaN.
  build: 2.13.0*

- backend: cpu
  op: div
  dtype: [int32, int64]
  test: '*-rounded_by_trunc+least*'
  fails: 'crash: killed by SIGFPE'
  reason: Dividing the least integer by -1 traps with rounding_mode="trunc".
  build: 2.13.0*

- backend: cpu
  op: arange
  dtype: int64
  test: '*+fractional_end*'
  fails: 'mismatch: output 0: wrong shape'
  reason: In int64, arange truncates a fractional end, and so loses its last element.
  build: 2.13.0*

- backend: cpu
  op: linspace
  dtype: fp16
  test: '*+longest*'
  fails: 'mismatch: output 0: wrong value'
  error: 1
  reason: In fp16, linspace rounds its count of steps to fp16, so beyond 65,504 its step is 0.
  build: 2.13.0*

- backend: cpu
  op: [_adaptive_avg_pool3d, adaptive_avg_pool3d]
  dtype: [fp16, bf16]
  test: ['*+long_window*', '*+longest_window*']
  fails: 'mismatch: output 0: wrong value'
  error: 0.5
  reason: In 16 bits, the window's sum is kept in 16 bits, and stops growing.
  build: 2.13.0*

- backend: cpu
  op: [_upsample_bicubic2d_aa_backward, _upsample_bilinear2d_aa_backward, _upsample_lanczos2d_aa_backward,
    upsample_nearest1d_backward]
  test: '*+scale_to_*'
  fails: 'mismatch: gradient of input 0: wrong value for its forward pass'
  error: 0.5
  reason: Where a fractional scale keeps or doubles the size, the forward pass ignores it, and the gradient does not.
  build: 2.13.0*

- backend: cpu
  op: [upsample_bicubic2d_backward, upsample_nearest3d_backward]
  test: ['*+fuzz*', '*+mixed*', '*+scale*']
  fails: 'mismatch: gradient of input 0: wrong value for its forward pass'
  error: 1
  rate: 0.2
  reason: Where a fractional scale keeps or doubles the size, only one of the forward pass and the gradient ignores it.
  build: 2.13.0*

- backend: cpu
  op: [_upsample_bicubic2d_aa, _upsample_bilinear2d_aa, _upsample_lanczos2d_aa]
  test: '*+scale_to_half_the_size*'
  fails: 'mismatch: output 0: wrong value'
  error: 0.6
  reason: Resizing to a width of 1 gives every row the value of the first.
  build: 2.13.0*

- backend: cpu
  op: [_embedding_bag_backward, _embedding_bag_dense_backward, _index_put_impl, embedding_dense_backward, index,
    index_add, put]
  dtype: [fp16, bf16]
  test: '*+repeated_indices*'
  fails: ['mismatch: gradient of input 0: wrong value', 'mismatch: gradient of input 1: wrong value', 'mismatch: output 0: wrong value']
  error: 0.5
  reason: In 16 bits, the additions to one place are each rounded to 16 bits, so the sum stops growing.
  build: 2.13.0*

- backend: cpu
  op: hardsigmoid_backward
  dtype: fp64
  fails: 'mismatch: gradient of input 0: wrong value'
  error: 2e-8
  reason: In fp64, the slope is a sixth in fp32.
  build: 2.13.0*

# Smallest input: aten.mul_.Scalar(tensor(0.05, dtype=half), 2 ** 17)
- backend: cpu
  op: mul
  dtype: fp16
  test: "*-with_number_beyond_fp16-in_place]"
  fails: "mismatch: output 0: wrong value"
  error: any
  reason: mul_.Scalar rounds its number to fp16 first, and so overflows where the other overloads do not.
  build: 2.13.0*

- backend: cpu
  op: [_compute_linear_combination, _histogramdd_from_bin_cts, _histogramdd_from_bin_tensors, addbmm,
    _scaled_dot_product_flash_attention_for_cpu_backward, grid_sampler_2d_backward, grid_sampler_3d_backward, index]
  dtype: [fp16, bf16]
  test: ['*-widths]', '*-long_axes]', '*-large_counts]']
  fails: 'mismatch: *: wrong value with *'
  error: 1
  reason: Along a long axis, each partial sum is rounded to 16 bits, so the sum drifts or stops growing.
  build: 2.13.0*

- backend: cpu
  op: [_log_softmax, nll_loss_forward]
  dtype: fp16
  test: ['*-long_axes]', '*-large_counts]']
  fails: 'mismatch: output 0: wrong value with *'
  error: any
  reason: An inner sum is held in fp16 and overflows, though the result is small.
  build: 2.13.0*

- backend: cpu
  op: [grid_sampler_2d, grid_sampler_3d]
  test: '*-huge_counts]'
  fails: 'mismatch: output 0: wrong value with *'
  error: 0.5
  reason: In fp32, in an image with over 2^31 rows, every point gives 0.
  build: 2.13.0*

- backend: cpu
  op: mm
  dtype: int64
  test: '*-far_offsets]'
  fails: 'crash: killed by SIGSEGV'
  reason: An int64 matrix whose rows lie over 2^31 elements apart is read at a wrapped address.
  build: 2.13.0*
