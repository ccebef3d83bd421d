# Faults of the Paddle wheel that only the samples of nightly.yaml show. The reasons are model-labelled.

- backend: cpu
  op: [addmm_grad, prelu_grad]
  test: '*_alone-*'
  fails: 'crash: killed by SIGSEGV'
  reason: These gradient kernels crash unless the gradient of every input is wanted.
  build: [3.0.*, 3.1.*, 3.2.*, 3.3.*]

- backend: onednn
  op: [legacy_matmul_grad, matmul_grad, prelu_grad]
  test: '*_alone-*'
  fails: 'crash: killed by SIGSEGV'
  reason: These oneDNN gradient kernels crash when only one input's gradient is wanted, as in a model's first linear layer.
  build: [3.0.*, 3.1.*, 3.2.*, 3.3.*]

- backend: cpu
  op: [stack_grad, unstack_grad]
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

- backend: onednn
  op: batch_norm_grad
  test: '*_alone-*'
  fails: 'error: ValueError: InvalidArgumentError: Required tensor shall not be nullptr, but received nullptr. [Hint: tensor should not be null.] (at'
  reason: batch_norm_grad gives no gradient, or raises, unless those of the input, the scale and the bias are wanted together.
  build: [3.0.*, 3.1.*, 3.2.*, 3.3.*]

- backend: cpu
  op: [atan2_grad, bmm_grad, index_add_grad, layer_norm_grad, legacy_matmul_grad, matmul_grad]
  test: '*-empty*_alone-*'
  fails:
    - 'error: ValueError: (InvalidArgument) Pointer A should not be null. [Hint: A should not be null.] (at #)'
    - 'error: ValueError: (InvalidArgument) Required tensor shall not be nullptr, but received nullptr. [Hint: tensor should not be null.] (at #)'
    - 'error: ValueError: InvalidArgumentError: Required tensor shall not be nullptr, but received nullptr. [Hint: tensor should not be null.] (at'
  reason: With an empty input, these gradient kernels raise when only one input's gradient is wanted.
  build: [3.0.*, 3.1.*, 3.2.*, 3.3.*]

- backend: onednn
  op: [conv2d_grad, conv3d_grad, depthwise_conv2d_grad]
  test: '*-empty*_alone-*'
  fails: 'error: ValueError: InvalidArgumentError: The input tensor''s layout should be ONEDNN, but got NCHW. [Hint: Expected input->layout() == DataL'
  reason: With an empty input, these gradient kernels raise when only one input's gradient is wanted.
  build: [3.0.*, 3.1.*, 3.2.*, 3.3.*]

- backend: cpu
  op: layer_norm_grad
  test: '*_alone-*'
  fails: 'mismatch: gradient of input 0: wrong value'
  reason: layer_norm_grad leaves the scale out of dx when the scale's own gradient is not wanted.
  build: [3.0.*, 3.1.*, 3.2.*, 3.3.*]

- backend: cpu
  op: tensor_unfold_grad
  test: ['*+axis*', '*+fuzz*', '*+large*', '*+offset*', '*+step*', '*+tiny*', '*+zero*']
  fails: 'mismatch: gradient of input 0: wrong value'
  error: 1
  rate: 0.25
  reason: tensor_unfold_grad overwrites where windows overlap, and does not add.
  build: [3.0.*, 3.1.*, 3.2.*, 3.3.*]

- backend: cpu
  op: [dist, p_norm]
  dtype: fp64
  test: "*+*"
  fails: 'mismatch: output 0: wrong value'
  error: 7e-7
  rate: 0.25
  reason: In fp64, these norms take their root with an fp32 exponent.
  build: [3.0.*, 3.1.*, 3.2.*, 3.3.*]

- backend: cpu
  op: label_smooth
  dtype: fp64
  test: ['*+fuzz*', '*+nan*', '*-widths]', '*-long_axes]']
  fails: 'mismatch: output 0: wrong value*'
  error: 1e-8
  rate: 0.3
  reason: In fp64, label_smooth divides its epsilon in fp32.
  build: [3.0.*, 3.1.*, 3.2.*, 3.3.*]

- backend: cpu
  op: [amax_grad, amin_grad, max_grad, min_grad]
  test: ['*+fuzz*', '*+rank*']
  fails: 'mismatch: gradient of input 0: wrong value'
  error: any
  reason: Over several axes of a 5-D input, these gradients are uninitialised memory.
  build: [3.0.*, 3.1.*, 3.2.*, 3.3.*]

- backend: cpu
  op: logsumexp
  test: '*+infinite*'
  fails: 'mismatch: output 0: wrong value'
  error: 1
  reason: logsumexp gives NaN where the largest element is infinite.
  build: [3.0.*, 3.1.*, 3.2.*, 3.3.*]

- backend: cpu
  op: [abs_grad, asinh_grad, logsigmoid, logsigmoid_grad, softshrink, thresholded_relu]
  test: '*+infinite*'
  fails: ['mismatch: gradient of input 0: wrong value', 'mismatch: output 0: wrong value']
  error: any
  reason: These kernels give NaN at an infinity, where the function has a limit.
  build: [3.0.*, 3.1.*, 3.2.*, 3.3.*]

- backend: cpu
  op: [acosh_grad, norm, sqrt, sqrt_grad]
  test: ['*+infinite*', '*+minus_infinite*']
  fails: ['mismatch: gradient of input 0: wrong value', 'mismatch: output 0: wrong value']
  error: any
  reason: Vectorised fp32 sqrt gives NaN for +inf, and so do the kernels that use it.
  build: [3.0.*, 3.1.*, 3.2.*, 3.3.*]

- backend: cpu
  op: pow
  test: '*+infinite*'
  fails: 'mismatch: output 0: wrong value'
  error: 1
  reason: Vectorised pow gives +inf for -inf cubed.
  build: [3.0.*, 3.1.*, 3.2.*, 3.3.*]

- backend: cpu
  op: [celu_grad, silu_grad]
  test: ['*+fuzz*', '*+huge*', '*+infinite*', '*+large*', '*+top*']
  fails: 'mismatch: gradient of input 0: wrong value'
  error: any
  rate: 0.35
  reason: These gradients give NaN where an exponential inside them overflows.
  build: [3.0.*, 3.1.*, 3.2.*, 3.3.*]

- backend: cpu
  op: [bicubic_interp, bicubic_interp_grad, bilinear_interp, bilinear_interp_grad, legacy_bilinear_interp,
    legacy_bilinear_interp_grad, linear_interp, linear_interp_grad, trilinear_interp]
  test: ['*+corners*', '*+fuzz*', '*+mixed*', '*+scale*', '*+size*']
  fails: ['mismatch: gradient of input 0: wrong value', 'mismatch: output 0: wrong value']
  error: 10
  rate: 0.85
  reason: Resizing to a length of 1 takes the first pixel instead of the centre, and fp64 weights are computed in fp32.
  build: [3.0.*, 3.1.*, 3.2.*, 3.3.*]

- backend: cpu
  op: [cross_entropy_with_softmax, softmax]
  test: '*+nan*'
  fails: ['mismatch: output 0: wrong value', 'mismatch: output 1: wrong value']
  error: 1
  reason: 'In a row that holds NaN, these give ordinary numbers: on the CPU once the row fills a vector.'
  build: [3.0.*, 3.1.*, 3.2.*, 3.3.*]

- backend: onednn
  op: [log_softmax, softmax]
  test: '*+nan*'
  fails: 'mismatch: output 0: wrong value'
  error: 1
  reason: 'In a row that holds NaN, these give ordinary numbers: on the CPU once the row fills a vector.'
  build: [3.0.*, 3.1.*, 3.2.*, 3.3.*]

- backend: cpu
  op: [cross_entropy_with_softmax, log_softmax]
  test: ['*+huge*', '*+large*', '*+minus_infinite*']
  fails: 'mismatch: output 0: wrong value'
  error: 1
  reason: log_softmax and the loss clip each logit to 64 below the largest.
  build: [3.0.*, 3.1.*, 3.2.*, 3.3.*]

- backend: cpu
  op: [equal, not_equal]
  test: '*+bottom*'
  fails: 'mismatch: output 0: wrong value'
  error: 1
  reason: equal and not_equal take floats that differ by less than 1e-8 for the same.
  build: [3.0.*, 3.1.*, 3.2.*, 3.3.*]

- backend: cpu
  op: erfinv
  test: ['*+bottom*', '*+fuzz*', '*+tiny*', '*-large_counts]']
  fails: 'mismatch: output 0: wrong value*'
  error: 3
  rate: 0.4
  reason: erfinv loses all the digits of a small input.
  build: [3.0.*, 3.1.*, 3.2.*, 3.3.*]

- backend: cpu
  op: [group_norm, group_norm_grad]
  test: ['*+fuzz*', '*+offset*']
  fails:
    - 'mismatch: gradient of input 0: wrong value'
    - 'mismatch: gradient of input 1: wrong value'
    - 'mismatch: output 0: wrong value'
  error: 0.05
  reason: group_norm takes its variance as a difference of two sums, which cancels for a large mean.
  build: [3.0.*, 3.1.*, 3.2.*, 3.3.*]

- backend: cpu
  op: logcumsumexp
  test: ['*+minus_infinite*', '*+nan*']
  fails: 'mismatch: output 0: wrong value'
  error: 1
  reason: logcumsumexp gives the least finite number for NaN and for -inf.
  build: [3.0.*, 3.1.*, 3.2.*, 3.3.*]

- backend: cpu
  op: [fc, relu]
  test: '*+nan*'
  fails: 'mismatch: output 0: wrong value'
  error: 1
  reason: relu, clip and exp lose a NaN, also where they are fused into another kernel.
  build: [3.0.*, 3.1.*, 3.2.*, 3.3.*]

- backend: onednn
  op: [clip, exp, fc, fused_conv2d, fused_conv3d, fused_matmul, relu, relu6]
  test: '*+nan*'
  fails: 'mismatch: output 0: wrong value'
  error: 1
  reason: relu, clip and exp lose a NaN, also where they are fused into another kernel.
  build: [3.0.*, 3.1.*, 3.2.*, 3.3.*]

- backend: cpu
  op: [max_pool2d_with_index, max_pool3d_with_index, maxout, pool2d, pool3d]
  test: '*+nan*'
  fails: ['mismatch: output 0: wrong value', 'mismatch: output 1: wrong value']
  reason: These maxima and minima skip NaN.
  build: [3.0.*, 3.1.*, 3.2.*, 3.3.*]

- backend: onednn
  op: [max, max_raw, min, min_raw, pool2d]
  test: '*+nan*'
  fails: 'mismatch: output 0: wrong value'
  error: 1
  reason: These maxima and minima skip NaN.
  build: [3.0.*, 3.1.*, 3.2.*, 3.3.*]

- backend: cpu
  op: [max_pool2d_with_index, max_pool2d_with_index_grad, max_pool3d_with_index, max_pool3d_with_index_grad, pool2d,
    pool2d_grad, pool3d, pool3d_grad]
  test: ['*+fuzz*', '*+mixed*']
  fails:
    - 'error: ValueError: an output has another shape than its gradient'
    - 'mismatch: output 0: wrong shape'
    - 'mismatch: output 1: wrong shape'
  rate: 0.25
  reason: With ceil_mode, pooling keeps a last window that lies outside the input, and fills it with NaN or garbage.
  build: [3.0.*, 3.1.*, 3.2.*, 3.3.*]

- backend: onednn
  op: [pool2d, pool2d_grad]
  test: ['*+fuzz*', '*+mixed*']
  fails:
    - 'error: ValueError: The shape of grad_output#* should be the same as the shape of output#*'
    - 'mismatch: output 0: wrong shape'
  rate: 0.15
  reason: With ceil_mode, pooling keeps a last window that lies outside the input, and fills it with NaN or garbage.
  build: [3.0.*, 3.1.*, 3.2.*, 3.3.*]

- backend: onednn
  op: [pool2d, pool2d_grad]
  test: ['*+fuzz*', '*+mixed*']
  fails:
    - 'error: RuntimeError: std::exception'
    - 'mismatch: gradient of input 0: wrong value'
    - 'mismatch: output 0: wrong value'
  error: 0.4
  reason: With ceil_mode, oneDNN pooling counts the overhang as padding, or raises for a window outside the input.
  build: [3.0.*, 3.1.*, 3.2.*, 3.3.*]

- backend: cpu
  op: [index_select_grad, put_along_axis_grad]
  test: '*+negative_index*'
  fails:
    - crash
    - 'mismatch: gradient of input 0: wrong value'
    - 'mismatch: gradient of input 2: wrong value'
  error: 2
  reason: These gradients do not count a negative index from the end, as their forward kernels do.
  build: [3.0.*, 3.1.*, 3.2.*, 3.3.*]

- backend: cpu
  op: sigmoid_cross_entropy_with_logits_grad
  test: '*+zero*'
  fails: 'mismatch: gradient of input 0: wrong value'
  error: 1
  reason: At a logit of exactly 0, the gradient is off by the whole of the gradient that flows in.
  build: [3.0.*, 3.1.*, 3.2.*, 3.3.*]

- backend: cpu
  op: [fmax, fmin, matmul, trunc]
  dtype: int64
  test: '*+extreme*'
  fails: 'mismatch: output 0: wrong value'
  reason: These int64 kernels go through a float64, and lose the last digits.
  build: [3.0.*, 3.1.*, 3.2.*, 3.3.*]

- backend: cpu
  op: [mean_all, mean_all_grad]
  dtype: bf16
  test: ['*+fuzz*', '*+long*', '*+longest*']
  fails: ['mismatch: gradient of input 0: wrong value', 'mismatch: output 0: wrong value']
  reason: bf16 mean_all adds up and counts its elements in bf16.
  build: [3.0.*, 3.1.*, 3.2.*, 3.3.*]

- backend: cpu
  op: [shuffle_channel, shuffle_channel_grad]
  test: "*+*"
  fails: ['mismatch: gradient of input 0: wrong value', 'mismatch: output 0: wrong value']
  error: any
  rate: 1
  reason: shuffle_channel and its gradient copy four bytes for each element, and the gradient does not invert the shuffle.
  build: [3.0.*, 3.1.*, 3.2.*, 3.3.*]

- backend: cpu
  op: [fused_elementwise_add, fused_elementwise_div, fused_elementwise_mul, fused_elementwise_sub]
  test: '*+fuzz*'
  fails: 'mismatch: output 0: wrong value'
  error: 9
  rate: 0.55
  reason: The CPU's fused elementwise kernels silently ignore the activation and the output scale.
  build: [3.0.*, 3.1.*, 3.2.*, 3.3.*]

- backend: onednn
  op: [add_grad, divide_grad, multiply_grad, subtract_grad]
  test: ['*+broadcast*', '*+fuzz*']
  fails: 'error: RuntimeError: std::exception'
  rate: 0.15
  reason: These oneDNN gradients raise when a broadcast adds an axis beside one of size 1, or stretches both operands.
  build: [3.0.*, 3.1.*, 3.2.*, 3.3.*]

- backend: onednn
  op: [divide_grad, subtract_grad]
  test: ['*+broadcast*', '*+fuzz*', '*+huge*', '*+large*', '*+long*', '*+rank*', '*+tiny*', '*+top*', '*+zero*']
  fails: ['mismatch: gradient of input 0: wrong value', 'mismatch: gradient of input 1: wrong value']
  rate: 1
  reason: oneDNN subtract_grad and divide_grad give dy the wrong sign, and a wrong dx when x is broadcast.
  build: [3.0.*, 3.1.*, 3.2.*, 3.3.*]

- backend: onednn
  op: [add_grad, multiply_grad]
  test: '*+fuzz*'
  fails: ['mismatch: gradient of input 0: wrong value', 'mismatch: gradient of input 1: wrong value']
  error: 3
  rate: 0.15
  reason: For some broadcasts, these oneDNN gradients are summed over the wrong axes.
  build: [3.0.*, 3.1.*, 3.2.*, 3.3.*]

- backend: onednn
  op: divide
  test: ['*+broadcast*', '*+fuzz*', '*+long*']
  fails: 'mismatch: output 0: wrong value'
  rate: 0.3
  reason: oneDNN division gives y / x when x has fewer elements than y.
  build: [3.0.*, 3.1.*, 3.2.*, 3.3.*]

- backend: onednn
  op: batch_norm
  test: "*+*"
  fails: ['mismatch: output 0: wrong value', 'mismatch: output 1: wrong value']
  rate: 0.75
  reason: Under oneDNN, a training step of batch_norm leaves the running mean and variance as they were.
  build: [3.0.*, 3.1.*, 3.2.*, 3.3.*]

- backend: onednn
  op: [bilinear_interp, legacy_bilinear_interp]
  test: ['*+corners*', '*+fuzz*', '*+mixed*']
  fails: 'mismatch: output 0: wrong value'
  error: 4
  rate: 0.5
  reason: oneDNN bilinear interpolation ignores align_corners.
  build: [3.0.*, 3.1.*, 3.2.*, 3.3.*]

- backend: onednn
  op: [legacy_nearest_interp, nearest_interp]
  test: ['*+fuzz*', '*+mixed*', '*+scale*', '*+size*']
  fails: 'mismatch: output 0: wrong value'
  error: 50
  rate: 0.9
  reason: Unless it enlarges by a whole factor, oneDNN nearest interpolation picks other pixels than the documented ones.
  build: [3.0.*, 3.1.*, 3.2.*, 3.3.*]

- backend: onednn
  op: [fc, gelu, legacy_matmul, matmul]
  test: ['*+infinite*', '*+minus_infinite*']
  fails: 'mismatch: output 0: wrong value'
  error: any
  reason: These oneDNN kernels give NaN for an infinite input, where the result is infinite or zero.
  build: [3.0.*, 3.1.*, 3.2.*, 3.3.*]

- backend: onednn
  op: fused_elementwise_sub
  test: '*+fuzz*'
  fails: 'mismatch: output 0: wrong value'
  error: 10
  rate: 0.3
  reason: oneDNN fused_elementwise_sub does not apply scale_out to y.
  build: [3.0.*, 3.1.*, 3.2.*, 3.3.*]

- backend: onednn
  op: [fused_matmul, legacy_matmul, legacy_matmul_grad, matmul, matmul_grad, matmul_with_flatten_grad]
  test: '*+fuzz*'
  fails:
    - 'mismatch: gradient of input 0: wrong value'
    - 'mismatch: gradient of input 1: wrong value'
    - 'mismatch: output 0: wrong value'
  error: any
  rate: 0.25
  reason: On some CPUs, a oneDNN product of transposed operands with an inner size of 1 is uninitialised memory.
  build: [3.0.*, 3.1.*, 3.2.*, 3.3.*]

- backend: onednn
  op: [slice, slice_grad]
  test: ['*+ends*', '*+fuzz*', '*+mixed*', '*+starts*']
  fails: 'error: RuntimeError: std::exception'
  rate: 0.35
  reason: oneDNN slice raises on a start before the beginning of the axis, which the CPU kernel clamps.
  build: [3.0.*, 3.1.*, 3.2.*, 3.3.*]

- backend: onednn
  op: [slice, slice_grad]
  test: '*+fuzz*'
  fails: 'crash: killed by SIGFPE'
  rate: 0.15
  reason: oneDNN slice divides by zero when its result is empty.
  build: [3.0.*, 3.1.*, 3.2.*, 3.3.*]

- backend: cpu
  op: [acosh_grad, asinh_grad, atan2_grad]
  test: '*+top*'
  fails: ['mismatch: gradient of input 0: wrong value', 'mismatch: gradient of input 1: wrong value']
  error: any
  reason: Where the square of an input overflows, these gradients are 0 or NaN.
  build: 3.3.*

- backend: cpu
  op: gelu_grad
  test: '*-tanh+top*'
  fails: 'mismatch: gradient of input 0: wrong value'
  error: any
  reason: Where the square of the input overflows, the gradient of gelu's tanh form is NaN.
  build: 3.3.*

- backend: onednn
  op: [gelu_grad, mish_grad]
  test: '*+top*'
  fails: 'mismatch: gradient of input 0: wrong value'
  error: any
  reason: Where the square of the input overflows, these oneDNN gradients are not finite.
  build: 3.3.*

- backend: cpu
  op: swish_grad
  test: '*+top*'
  fails: 'mismatch: gradient of input 0: wrong value'
  error: 1
  reason: For a large input the terms of this gradient cancel, and leave 0 in place of 1.
  build: 3.3.*

- backend: cpu
  op: [floor_divide, remainder, trunc_divide]
  dtype: [int32, int64]
  test: '*+least*'
  fails: 'crash: killed by SIGFPE'
  reason: Dividing the least integer by -1 traps.
  build: 3.3.*

- backend: cpu
  op: arange
  dtype: [int32, int64]
  test: '*+fractional_end*'
  fails: 'mismatch: output 0: wrong shape'
  reason: In an integer dtype, arange truncates a fractional end, and so loses its last element.
  build: 3.3.*

- backend: cpu
  op: [arange, arange_tensor]
  dtype: fp32
  test: '*+long*'
  fails: 'mismatch: output 0: wrong value'
  error: 0.0006
  reason: arange adds up its steps, and drifts. In fp32 it is 80 steps off after 95,000.
  build: 3.3.*

- backend: cpu
  op: arange
  dtype: fp64
  test: '*+longest*'
  fails: 'mismatch: output 0: wrong value'
  error: 2e-12
  reason: arange adds up its steps, and drifts.
  build: 3.3.*

- backend: cpu
  op: [bicubic_interp, bilinear_interp, legacy_bilinear_interp, linear_interp, trilinear_interp]
  dtype: fp64
  test: '*+long_copies*'
  fails: 'mismatch: output 0: wrong value'
  error: 5e-8
  reason: In fp64, the weights of a resize are computed in fp32.
  build: 3.3.*

- backend: cpu
  op: [bicubic_interp_grad, bilinear_interp_grad, legacy_bilinear_interp_grad, legacy_nearest_interp_grad,
    linear_interp_grad, nearest_interp_grad, trilinear_interp_grad]
  dtype: bf16
  test: '*+long_copies*'
  fails: 'mismatch: gradient of input 0: wrong value'
  error: 0.5
  reason: In bf16, the additions to one pixel's gradient are each rounded to bf16, so the sum stops growing.
  build: 3.3.*

- backend: cpu
  op: [embedding_grad, gather_grad, index_put, index_select_grad]
  dtype: bf16
  test: '*+repeated_indices*'
  fails: ['mismatch: gradient of input 0: wrong value', 'mismatch: gradient of input 1: wrong value', 'mismatch: output 0: wrong value']
  error: 0.5
  reason: In bf16, the additions to one place are each rounded to bf16, so the sum stops growing.
  build: 3.3.*

- backend: cpu
  op: log_softmax
  test: '*-middle_axis+longest4-*'
  fails: timeout
  reason: Along an axis that is not the last, its time grows with the square of the length. 70,001 take minutes.
  build: [3.0.*, 3.1.*, 3.2.*, 3.3.*]
  run: false

# Faults of Paddle 3.0.

- backend: cpu
  op: [legacy_matmul_grad, matmul_grad]
  test: '*-empty*-input0_alone-*'
  fails: 'crash: killed by SIGSEGV'
  reason: With an empty input, these gradient kernels crash when only the first input's gradient is wanted.
  build: 3.0.*

- backend: cpu
  op: elementwise_pow_grad
  test: '*+zero*'
  fails: ['mismatch: gradient of input 0: wrong value', 'mismatch: gradient of input 1: wrong value']
  error: any
  reason: The gradients of a power are NaN at a base of 0.
  build: 3.0.*

- backend: cpu
  op: gather_grad
  test: "*+*"
  fails: 'mismatch: gradient of input 0: wrong value'
  rate: 1
  reason: Along a later axis, gather_grad gives every slice the gradient of the first.
  build: 3.0.*

- backend: cpu
  op: trilinear_interp_grad
  test: ['*+fuzz*', '*+mixed*', '*+scale*', '*+size*']
  fails: 'mismatch: gradient of input 0: wrong value'
  rate: 0.85
  reason: Resizing to a length of 1 takes the first pixel instead of the centre.
  build: [3.0.*, 3.1.*, 3.2.*]

- backend: cpu
  op: [equal, not_equal]
  test: '*+tiny*'
  fails: 'mismatch: output 0: wrong value'
  error: 1
  reason: equal and not_equal take floats that differ by less than 1e-8 for the same.
  build: 3.0.*

- backend: cpu
  op: heaviside
  test: ['*+broadcast*', '*+fuzz*']
  fails: 'mismatch: output 0: wrong value'
  rate: 0.3
  reason: heaviside swaps its operands when x has fewer axes than y.
  build: 3.0.*

- backend: cpu
  op: [maximum, minimum]
  test: '*+nan*'
  fails: 'mismatch: output 0: wrong value'
  error: 1
  reason: maximum and minimum lose a NaN in their first operand.
  build: 3.0.*

# Smallest input: 70 elements, in windows of 33 that are 17 apart
- backend: cpu
  op: tensor_unfold_grad
  test: "*-with_far_steps-*"
  fails: "mismatch: gradient of input 0: wrong value"
  error: any
  reason: tensor_unfold_grad leaves the elements after the last window uninitialised.
  build: [3.0.*, 3.1.*, 3.2.*, 3.3.*]
