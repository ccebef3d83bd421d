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
