# Faults of the Paddle wheel. `opgate explain BACKEND OP DTYPE --script` shows each without opgate.

# Smallest input: fp64 [1.] with bound or factor 0.1, static graph
- backend: cpu
  op: [clip, scale]
  dtype: fp64
  test: "*-no_float32-static]"
  fails: "mismatch: output 0: wrong value"
  error: 2e-8
  reason: In a static graph, clip and scale round their fp64 constants to fp32.
  build: [3.0.*, 3.1.*, 3.2.*, 3.3.*]

# Smallest input: fp64 pow([3.], 0.3)
- backend: cpu
  op: pow
  dtype: fp64
  test: "*-no_float32-*"
  fails: "mismatch: output 0: wrong value"
  error: 7e-9
  reason: pow rounds an fp64 exponent to fp32.
  build: [3.0.*, 3.1.*, 3.2.*, 3.3.*]

# Smallest input: fp64 pow([-inf] * 4, 3.0)
- backend: cpu
  op: pow
  dtype: fp64
  test: "*-special-*"
  fails: "mismatch: output 0: wrong value"
  error: 1
  reason: Vectorised fp64 pow gives +inf for -inf cubed.
  build: [3.0.*, 3.1.*, 3.2.*, 3.3.*]

# Smallest input: [nan, 1.25, -1.25]
- backend: cpu
  op: relu
  test: "*-nan-*"
  fails: "mismatch: output 0: wrong value"
  error: 1
  reason: relu turns NaN into 0.
  build: [3.0.*, 3.1.*, 3.2.*, 3.3.*]

# Smallest input: fp32 [-100.]
- backend: cpu
  op: silu_grad
  dtype: fp32
  test: "*-large-*"
  fails: "mismatch: gradient of input 0: wrong value"
  error: any
  reason: silu_grad gives NaN where exp(-x) overflows.
  build: [3.0.*, 3.1.*, 3.2.*, 3.3.*]

# Smallest input: shape [2, 0]; [0, 3, 2] for prelu_grad
- backend: onednn
  op: [cast, clip, clip_grad, prelu_grad, scale, softplus]
  test: "*-empty-*"
  fails: "error: RuntimeError: std::exception"
  reason: These oneDNN kernels raise on an empty input.
  build: [3.0.*, 3.1.*, 3.2.*, 3.3.*]

# Smallest input: [nan]
- backend: onednn
  op: [clip, exp]
  test: "*-special-*"
  fails: "mismatch: output 0: wrong value"
  error: 1
  reason: oneDNN clip turns NaN into the lower bound, and exp turns it into infinity.
  build: [3.0.*, 3.1.*, 3.2.*, 3.3.*]

# Smallest input: [nan]
- backend: onednn
  op: [relu, relu6]
  test: "*-nan-*"
  fails: "mismatch: output 0: wrong value"
  error: 1
  reason: oneDNN relu and relu6 turn NaN into 0.
  build: [3.0.*, 3.1.*, 3.2.*, 3.3.*]

# Smallest input: any input, alpha=-0.5
- backend: onednn
  op: elu_grad
  test: "*-negative_alpha-*"
  fails: "error: RuntimeError: std::exception"
  reason: oneDNN elu_grad raises for a negative alpha.
  build: [3.0.*, 3.1.*, 3.2.*, 3.3.*]

# Smallest input: x [1, 2, 4, 3], weight [3], NHWC
- backend: onednn
  op: [prelu, prelu_grad]
  test: "*-channels_last-*"
  fails: "error: ValueError: InvalidArgumentError: For mode #, size of weight Alpha must be equal to the number*"
  reason: oneDNN prelu takes axis 1 for the channels of an NHWC input, and raises.
  build: [3.0.*, 3.1.*, 3.2.*, 3.3.*]

# Smallest input: bf16 x [1, 2], weight [1]
- backend: onednn
  op: [prelu, prelu_grad]
  dtype: bf16
  fails: "error: ValueError: InvalidArgumentError: The type of data we are trying to retrieve (float32) does not*"
  reason: oneDNN prelu reads its bf16 weight as fp32, and raises.
  build: [3.0.*, 3.1.*, 3.2.*, 3.3.*]

# Smallest input: bf16 [1.]
- backend: onednn
  op: [softplus, fused_softplus]
  dtype: bf16
  fails: "mismatch: output 0: wrong value"
  error: any
  reason: oneDNN softplus reads half of the fp32 beta as a bf16, so its output ignores the input.
  build: [3.0.*, 3.1.*, 3.2.*, 3.3.*]

# Smallest input: [1.1], beta=2, threshold=2
- backend: onednn
  op: softplus
  dtype: fp32
  test: "*-low_threshold-*"
  fails: "mismatch: output 0: wrong value"
  error: 0.03
  reason: oneDNN softplus ignores its threshold.
  build: [3.0.*, 3.1.*, 3.2.*, 3.3.*]

# Smallest input: shapes [2, 3, 4] and [3], axis=1
- backend: cpu
  op: [equal_raw, not_equal_raw, greater_equal_raw, greater_than_raw, less_equal_raw, less_than_raw]
  test: ["*-middle_axis-*", "*-first_axes-*", "*-broadcast_left-*"]
  fails: "error: ValueError: (InvalidArgument) Broadcast dimension mismatch*"
  reason: The old IR's comparisons infer their shape without axis, and raise unless it names the last dimensions.
  build: [3.0.*, 3.1.*, 3.2.*, 3.3.*]

# Smallest input: shapes [2, 3, 4] and [3], axis=1
- backend: cpu
  op: [fused_elementwise_add, fused_elementwise_sub, fused_elementwise_mul, fused_elementwise_div]
  test: "*-middle_axis-*"
  fails: "error: ValueError: (InvalidArgument) Broadcast dimension mismatch*"
  reason: The fused elementwise ops infer their shape without axis, and raise unless it names the last dimensions.
  build: [3.0.*, 3.1.*, 3.2.*, 3.3.*]

# Smallest input: shapes [2, 3, 4] and [3], axis=1
- backend: onednn
  op: [fused_elementwise_add, fused_elementwise_sub, fused_elementwise_mul, fused_elementwise_div]
  test: "*-middle_axis-*"
  fails: "error: ValueError: (InvalidArgument) Broadcast dimension mismatch*"
  reason: The fused elementwise ops infer their shape without axis, and raise unless it names the last dimensions.
  build: [3.0.*, 3.1.*, 3.2.*, 3.3.*]

# Smallest input: any, with fuse_activation="relu"
- backend: cpu
  op: [fused_elementwise_add, fused_elementwise_sub, fused_elementwise_mul, fused_elementwise_div]
  test: "*-relu-*"
  fails: "mismatch: output 0: wrong value"
  error: 6
  reason: The CPU's fused elementwise kernels silently ignore the activation and the output scale.
  build: [3.0.*, 3.1.*, 3.2.*, 3.3.*]

# Smallest input: x = [1, inf]
- backend: cpu
  op: logsumexp
  test: "*-special-*"
  fails: "mismatch: output 0: wrong value"
  error: 1
  reason: logsumexp gives NaN where the largest element is infinite.
  build: [3.0.*, 3.1.*, 3.2.*, 3.3.*]

# Smallest input: x = [2, 0, 3]
- backend: cpu
  op: prod_grad
  test: "*-zeros-*"
  fails: "mismatch: gradient of input 0: wrong value"
  error: any
  reason: prod_grad gives NaN for an element that is zero.
  build: [3.0.*, 3.1.*, 3.2.*, 3.3.*]

# Smallest input: any in fp16
- backend: cpu
  op: sum_raw
  dtype: fp16
  fails: "error: ValueError: InvalidArgumentError: float16 can only be used on GPU or NPU or XPU place*"
  reason: The old IR's reduce_sum refuses fp16 on the CPU, although the kernel is registered.
  build: 3.3.*

# Smallest input: any in bf16
- backend: cpu
  op: remainder_grad
  dtype: bf16
  fails:
    - "error: RuntimeError: (NotFound) The kernel with key * of kernel `remainder` is not registered*"
    - "error: TypeError: *Check data type error for op: remainder*"
  reason: remainder_grad is registered in bf16 and remainder is not, so the forward call raises.
  build: [3.0.*, 3.1.*, 3.2.*, 3.3.*]

# Smallest input: 3 ** 39 in int64
- backend: cpu
  op: elementwise_pow
  dtype: int64
  test: "*-no_float64-*"
  fails: "mismatch: output 0: wrong value"
  error: 3e-19
  reason: int64 pow goes through a float64 and loses the last digits.
  build: [3.0.*, 3.1.*, 3.2.*, 3.3.*]

# Smallest input: two inputs of shape [] or [2, 0]
- backend: onednn
  op: add_n
  test: ["*-scalars-*", "*-empty-*"]
  fails: "error: RuntimeError: std::exception"
  reason: oneDNN add_n raises for 0-d and empty inputs.
  build: [3.0.*, 3.1.*, 3.2.*, 3.3.*]

# Smallest input: x = [1], y = [2]
# Smallest input: x with fewer elements than y
- backend: onednn
  op: [subtract_grad, divide_grad]
  test: ["*-same_shape-*", "*-broadcast_*-*", "*-scalar*-*", "*-off_width-*"]
  fails: "mismatch: gradient of input 1: wrong value"
  error: 10
  reason: oneDNN subtract_grad and divide_grad give dy the wrong sign.
  build: [3.0.*, 3.1.*, 3.2.*, 3.3.*]

- backend: onednn
  op: [subtract_grad, divide_grad]
  test: ["*-broadcast_left-*", "*-broadcast_both-*"]
  fails: "mismatch: gradient of input 0: wrong value"
  reason: When x has fewer elements than y, oneDNN subtract_grad and divide_grad give a wrong dx.
  build: [3.0.*, 3.1.*, 3.2.*, 3.3.*]

# Smallest input: shapes [3, 1] and [1, 4]
- backend: onednn
  op: [multiply_grad, divide_grad]
  test: ["*-broadcast_both-*", "*-broadcast_outer-*"]
  fails: "error: RuntimeError: std::exception"
  reason: oneDNN multiply_grad and divide_grad raise when both operands are broadcast.
  build: [3.0.*, 3.1.*, 3.2.*, 3.3.*]

# Smallest input: shapes [8] and [2, 3, 8]
- backend: onednn
  op: [divide, divide_raw, fused_elementwise_div]
  test: ["*-broadcast_left-*", "*-broadcast_both-*"]
  fails: "mismatch: output 0: wrong value"
  reason: oneDNN division gives y / x when x has fewer elements than y.
  build: [3.0.*, 3.1.*, 3.2.*, 3.3.*]

# Smallest input: x = [nan, 1, 2]
- backend: onednn
  op: [max, min]
  test: "*-special-*"
  fails: "mismatch: output 0: wrong value"
  error: 1
  reason: oneDNN max and min skip NaN, which the CPU kernels return.
  build: [3.0.*, 3.1.*, 3.2.*, 3.3.*]

# Smallest input: any in int8 or uint8, with scale_out=3.0
- backend: onednn
  op: fused_elementwise_sub
  test: "*-scaled-*"
  fails: "mismatch: output 0: wrong value"
  error: 0.2
  reason: oneDNN fused_elementwise_sub does not apply scale_out to y.
  build: [3.0.*, 3.1.*, 3.2.*, 3.3.*]

# Smallest input: fp64 [2], value 0.1, static
- backend: cpu
  op: pad
  dtype: fp64
  test: "*-no_float32-*static]"
  fails: "mismatch: output 0: wrong value"
  error: 2e-9
  reason: In a static graph, pad rounds an fp64 fill value to fp32.
  build: [3.0.*, 3.1.*, 3.2.*, 3.3.*]

# Smallest input: fp64 [1, 3, 1, 2], group 1
- backend: cpu
  op: [shuffle_channel, shuffle_channel_grad]
  dtype: fp64
  test: ["*-two_groups-*", "*-one_group-*", "*-pixel-*"]
  fails: ["mismatch: gradient of input 0: wrong value", "mismatch: output 0: wrong value"]
  error: any
  reason: shuffle_channel and its gradient copy four bytes for each element, so half of an fp64 result is uninitialised.
  build: [3.0.*, 3.1.*, 3.2.*, 3.3.*]

# Smallest input: [1, 12, 1, 1], group 4
- backend: cpu
  op: shuffle_channel_grad
  dtype: fp32
  test: ["*-two_groups-*", "*-pixel-*"]
  fails: "mismatch: gradient of input 0: wrong value"
  error: 0.9
  reason: shuffle_channel_grad does not invert the shuffle.
  build: [3.0.*, 3.1.*, 3.2.*, 3.3.*]

# Smallest input: any fp16 input, static or old IR
- backend: cpu
  op: [flatten, flatten_grad, unsqueeze, unsqueeze_with_xshape, unsqueeze_grad, strided_slice_grad]
  dtype: fp16
  test: ["*-static]", "*-old_ir]"]
  fails:
    - "error: RuntimeError: (PreconditionNotMet) op * kernel output args*"
    - "error: NotImplementedError: UnimplementedError: There are no kernels which are registered*"
  reason: In fp16, flatten, unsqueeze and strided_slice_grad have only a strided kernel, so a static graph raises.
  build: 3.3.*

# Smallest input: any uint8 inputs, static
- backend: onednn
  op: concat
  dtype: uint8
  test: "*-static]"
  fails: "error: TypeError: The data type of # in concat must be #, but received uint8."
  reason: In a static graph, paddle.concat rejects uint8, which its list of dtypes spells unit8.
  build: [3.0.*, 3.1.*, 3.2.*, 3.3.*]

# Smallest input: [2, 0] and [1, 0], axis 0
- backend: onednn
  op: [concat, concat_grad]
  test: "*-empty-*"
  fails: "crash: killed by SIGSEGV"
  reason: oneDNN concat crashes when all its inputs are empty.
  build: [3.1.*, 3.2.*, 3.3.*]

# Smallest input: [2, 3], [0, 3] and [1, 3], axis 0
- backend: onednn
  op: concat_grad
  test: "*-empty_part-*"
  fails: "error: ValueError: the framework gave no value"
  reason: oneDNN concat_grad gives no gradient for an empty input.
  build: [3.1.*, 3.2.*, 3.3.*]

# Smallest input: [2, 0], or any shape with a 0
- backend: onednn
  op: [flatten, flatten_grad, pad3d, reshape, reshape_grad, slice_grad, split, split_with_num, squeeze, stack,
    transpose, transpose_grad]
  test: ["*-empty-*", "*-constant_empty-*", "*-to_empty-*"]
  fails: "error: RuntimeError: std::exception"
  reason: These oneDNN kernels raise on an empty tensor.
  build: [3.0.*, 3.1.*, 3.2.*, 3.3.*]

# Smallest input: 0-d
- backend: onednn
  op: [flatten, flatten_grad]
  test: "*-scalar-*"
  fails: "error: RuntimeError: std::exception"
  reason: oneDNN flatten raises on a 0-d input.
  build: [3.0.*, 3.1.*, 3.2.*, 3.3.*]

# Smallest input: [2, 3, 2], old IR
- backend: onednn
  op: flatten_grad
  test: "*flatten_with_xshape_grad*"
  fails: "fallback: the kernel was not entered"
  reason: In the old IR, the gradient of oneDNN flatten silently runs the plain CPU kernel.
  build: [3.0.*, 3.1.*, 3.2.*, 3.3.*]

# Smallest input: [3, 4] to [2, -1, 2], old IR
- backend: onednn
  op: reshape_grad
  test: "*reshape_with_xshape_grad*"
  fails: "error: RuntimeError: could not reshape a memory descriptor"
  reason: In the old IR, oneDNN reshape_grad takes XShape, with its leading 0, for the input's shape and raises.
  build: [3.0.*, 3.1.*, 3.2.*, 3.3.*]

# Smallest input: [1, 1], axes 0 and 1
- backend: onednn
  op: squeeze_grad
  test: "*static]"
  fails: ["error: RuntimeError: std::exception", "mismatch: gradient of input 0: wrong shape"]
  reason: Outside the old IR, oneDNN squeeze_grad takes the input for XShape and drops its first axis, so it raises
    or gives a wrong shape.
  build: [3.0.*, 3.1.*, 3.2.*, 3.3.*]

# Smallest input: [3, 1] to [2, -1, 2]
- backend: onednn
  op: [expand, expand_grad]
  test: "*-kept-*"
  fails: "error: ValueError: InvalidArgumentError: The value # of the non-singleton dimension does not match the*"
  reason: oneDNN expand reads a -1 from the wrong axis when the rank grows.
  build: [3.1.*, 3.2.*, 3.3.*]

# Smallest input: [3] to [1, 3]
- backend: onednn
  op: expand_grad
  test: "*-leading_one-*"
  fails: "error: RuntimeError: std::exception"
  reason: oneDNN expand_grad raises when expand only adds axes of size 1.
  build: [3.0.*, 3.1.*, 3.2.*, 3.3.*]

# Smallest input: [3, 4], widths [1, 2, 0, 3]
- backend: onednn
  op: pad
  test: "*pad?fp32-*"
  fails: [crash, mismatch, error]
  error: any
  reason: oneDNN pad assumes two axes and writes past its output, which can crash the cases after it too.
  build: [3.0.*, 3.1.*, 3.2.*, 3.3.*]

# Smallest input: any fp16 input, on a CPU with avx512_core_fp16
- backend: onednn
  op: [pad3d, bilinear_interp, nearest_interp, legacy_bilinear_interp, legacy_nearest_interp]
  dtype: fp16
  fails: error
  reason: Paddle's change to oneDNN's layout does not know fp16, and raises before the kernel is entered.
  build: 3.3.*

# Smallest input: [3, 4], start -1000
- backend: onednn
  op: [slice, slice_grad]
  test: "*-clamped-*"
  fails: "error: RuntimeError: std::exception"
  reason: oneDNN slice raises on a start before the beginning of the axis, which the CPU kernel clamps.
  build: [3.0.*, 3.1.*, 3.2.*, 3.3.*]

# Smallest input: [2, 1, 2, 1, 3, 1, 2]
- backend: onednn
  op: transpose
  test: "*-7d-*"
  fails: "error: RuntimeError: std::exception"
  reason: oneDNN transpose raises on a 7-D input.
  build: [3.0.*, 3.1.*, 3.2.*, 3.3.*]

# Smallest input: [2, 3, 2], perm [-1, 0, -2]
- backend: onednn
  op: [transpose, transpose_grad]
  test: "*-from_end-*"
  fails: [timeout, crash]
  reason: oneDNN transpose indexes out of bounds with a negative axis, and may then spin for a minute.
  build: [3.0.*, 3.1.*, 3.2.*, 3.3.*]
  run: false

# Smallest input: [5], scale 2
- backend: onednn
  op: fused_transpose
  test: "*-scaled_vector-*"
  fails: "mismatch: output 0: wrong value"
  error: 0.3
  reason: oneDNN fused_transpose ignores its scale for a 1-D input.
  build: [3.0.*, 3.1.*, 3.2.*, 3.3.*]

# Smallest input: any, fp64 or fp16
- backend: cpu
  op: c_embedding_grad
  dtype: [fp64, fp16]
  fails: ["mismatch: gradient of input 0: wrong value", crash]
  error: any
  reason: 'The gradient is cleared as if it were fp32: too little in fp64, and out of bounds in fp16.'
  build: [3.0.*, 3.1.*, 3.2.*, 3.3.*]

# Smallest input: fill(x, nan)
- backend: cpu
  op: fill
  test: "*-nan-*"
  fails: "error: ValueError: (InvalidArgument) fill value should not be #, but received #*"
  reason: NaN is refused as a value.
  build: [3.0.*, 3.1.*, 3.2.*, 3.3.*]

# Smallest input: fp64 0.1 in a static graph; int64 2⁵³ + 1
- backend: cpu
  op: [arange, fill, full_like, full]
  dtype: [fp64, int64, int32]
  test: ["*-no_float32-static]", "*-no_float64-*"]
  fails: "mismatch: output 0: wrong value"
  error: 7e-9
  reason: The value is rounded through a narrower float.
  build: [3.0.*, 3.1.*, 3.2.*, 3.3.*]

# Smallest input: like [0, 4], shape [2, 5]
- backend: cpu
  op: full_batch_size_like
  test: "*-empty-*"
  fails: "mismatch: output 0: wrong shape"
  reason: An empty input gives the input's shape.
  build: [3.0.*, 3.1.*, 3.2.*, 3.3.*]

# Smallest input: x[1:3] = 2.5 in a static graph
- backend: cpu
  op: set_value_with_scalar_grad
  test: ["*-static]", "*-to_static]"]
  fails: "mismatch: gradient of input 0: wrong value"
  error: 5
  reason: The gradient flows into the overwritten elements too.
  build: [3.0.*, 3.1.*, 3.2.*, 3.3.*]

# Smallest input: x[2:2] = y
- backend: cpu
  op: [set_value_with_tensor, set_value_grad]
  test: "*-empty_slice-*"
  fails: "error: ValueError: (InvalidArgument) The value # of the non-singleton dimension does not match the*"
  reason: An empty slice raises.
  build: [3.0.*, 3.1.*, 3.2.*, 3.3.*]

# Smallest input: bool, in a static graph
- backend: cpu
  op: masked_select
  dtype: bool
  test: "*-static]"
  fails: "error: TypeError: The data type of # in paddle.tensor.search.mask_select must be #, but received bool."
  reason: The API's type check refuses a dtype that the kernel has.
  build: 3.3.*

# Smallest input: rescale_grad=0.25
- backend: cpu
  op: momentum
  test: "*-rescaled-*"
  fails: ["mismatch: output 0: wrong value", "mismatch: output 1: wrong value"]
  error: 1
  reason: The dense kernel ignores rescale_grad.
  build: [3.0.*, 3.1.*, 3.2.*, 3.3.*]

# Smallest input: beta=0.1, fp64
- backend: cpu
  op: addmm
  dtype: fp64
  test: "*-no_float32-*"
  fails: "mismatch: output 0: wrong value"
  error: 3e-8
  reason: alpha and beta are rounded to fp32.
  build: [3.0.*, 3.1.*, 3.2.*, 3.3.*]

# Smallest input: [2, 2, 0] × [2, 0, 3]
- backend: cpu
  op: bmm
  test: "*-empty_dim2-*"
  fails: "mismatch: output 0: wrong value"
  error: any
  reason: An empty sum gives uninitialised memory, not zeros.
  build: [3.0.*, 3.1.*, 3.2.*, 3.3.*]

# Smallest input: [2, 0] × [0, 3]
- backend: [cpu, onednn]
  op: [legacy_matmul, legacy_matmul_grad]
  test: "*-empty_dim1-*"
  fails: "error: ValueError: InvalidArgumentError: Unsatisfied mkl acceleration library requirements: The number*"
  reason: An empty inner dimension raises.
  build: [3.0.*, 3.1.*, 3.2.*, 3.3.*]

# Smallest input: [3, 2, 4] × [2, 1, 4, 2]
- backend: [cpu, onednn]
  op: [matmul, matmul_grad]
  test: "*-broadcast_ranks-*"
  fails:
    - "error: ValueError: (InvalidArgument) Input dimension size should be equal to*"
    - "error: ValueError: The shape of grad_output*"
    - crash
    - "mismatch: output 0: wrong shape"
  reason: Broadcasting between ranks infers a wrong shape, so the gradient raises and integer products write out of
    bounds.
  build: [3.0.*, 3.1.*, 3.2.*, 3.3.*]

# Smallest input: [2, 4] × [4, 0]
- backend: [cpu, onednn]
  op: [matmul_with_flatten, matmul_with_flatten_grad]
  test: ["*-empty_dim1-*", "*-empty_dim2-*"]
  fails: "error: RuntimeError: (PreconditionNotMet) The Input variable Y has not been initialized*"
  reason: An empty second operand is taken for an uninitialised one.
  build: [3.0.*, 3.1.*, 3.2.*, 3.3.*]

# Smallest input: x [3, 8], y [8], fp32
- backend: onednn
  op: [matmul_grad, legacy_matmul_grad, matmul_with_flatten_grad]
  test: ["*-vector_right-*", "*-batched_vector_right-*", "*-vectors-*", "*-one_dim2-*"]
  fails: "mismatch: gradient of input 0: wrong value"
  error: any
  reason: With a second operand of one column, dx is uninitialised memory.
  build: [3.0.*, 3.1.*, 3.2.*, 3.3.*]

# Smallest input: [2, 0] × [0, 3]
- backend: onednn
  op: [matmul, fused_matmul, matmul_grad, legacy_matmul_grad, matmul_with_flatten_grad]
  test: ["*-empty_dim0-*", "*-empty_dim1-*", "*-empty_dim2-*"]
  fails:
    - "mismatch: gradient of input 0: wrong value"
    - "mismatch: gradient of input 1: wrong value"
    - "mismatch: output 0: wrong value"
  error: any
  reason: An empty sum gives uninitialised memory, not zeros.
  build: [3.0.*, 3.1.*, 3.2.*, 3.3.*]

# Smallest input: [3, 4] × [4] with transpose_y; [0, 2, 3] × [1, 3, 4]
- backend: onednn
  op: [matmul, matmul_grad]
  test: ["*-vector_transposed-*", "*-empty_broadcast-*"]
  fails: "error: RuntimeError: std::exception"
  reason: A transposed vector, or a batch of 1 against an empty one, raises.
  build: [3.0.*, 3.1.*, 3.2.*, 3.3.*]

# Smallest input: [5] × [5]
- backend: onednn
  op: fused_matmul
  test: "*-vectors-*"
  fails: "mismatch: output 0: wrong shape"
  reason: The product of two vectors has the shape [1], not [].
  build: [3.0.*, 3.1.*, 3.2.*, 3.3.*]

# Smallest input: [2, 0]
- backend: onednn
  op: sgd
  test: "*-empty-*"
  fails: "crash: killed by SIGSEGV"
  reason: An empty parameter crashes the process.
  build: [3.0.*, 3.1.*, 3.2.*, 3.3.*]

# Smallest input: int8, one scale for each column
- backend: onednn
  op: matmul_with_flatten
  dtype: [int8, uint8]
  test: "*-per_column-*"
  fails: "mismatch: output 0: wrong value"
  error: 0.7
  reason: Every column gets the first scale.
  build: [3.0.*, 3.1.*, 3.2.*, 3.3.*]

# Smallest input: Shift_in=200, Shift_out=64
- backend: onednn
  op: requantize
  dtype: uint8
  test: "*-shifted_down-*"
  fails: "mismatch: output 0: wrong value"
  error: 2
  reason: A combined shift below 0 is clipped to 0.
  build: [3.0.*, 3.1.*, 3.2.*, 3.3.*]

# Smallest input: a 0-d input
- backend: onednn
  op: requantize
  test: "*-scalar-*"
  fails: "error: RuntimeError: could not create a primitive descriptor for a reorder primitive"
  reason: A 0-d input raises.
  build: [3.0.*, 3.1.*, 3.2.*, 3.3.*]

# Smallest input: width 4 to 6, fp64
- backend: cpu
  op: [bilinear_interp, legacy_bilinear_interp, bicubic_interp]
  dtype: fp64
  test: "*-thirds-*"
  fails: "mismatch: output 0: wrong value"
  error: 3e-7
  reason: Interpolation computes its weights in fp32, so an fp64 result is off by 1e-7.
  build: [3.0.*, 3.1.*, 3.2.*, 3.3.*]

# Smallest input: 3x4 to 1x1, align_corners=False
- backend: cpu
  op: [bilinear_interp, bilinear_interp_grad, legacy_bilinear_interp, legacy_bilinear_interp_grad, bicubic_interp,
    bicubic_interp_grad]
  test: "*-to_one_pixel-*"
  fails: ["mismatch: gradient of input 0: wrong value", "mismatch: output 0: wrong value"]
  error: 20
  reason: Resizing to a length of 1 takes the first pixel instead of the centre.
  build: [3.0.*, 3.1.*, 3.2.*, 3.3.*]

# Smallest input: any, outside the old IR
- backend: onednn
  op: [bilinear_interp, nearest_interp]
  test: ["*static]", "*-inference]", "*-parity]"]
  fails: "error: NotImplementedError: *not support [pir::ArrayAttribute<pir::DoubleAttribute>]*"
  reason: oneDNN interpolation raises in the new IR, whose executor cannot convert the scale attribute, a list of
    doubles.
  build: [3.2.*, 3.3.*]

- backend: onednn
  op: [bilinear_interp, nearest_interp]
  test: ["*corners-static]", "*shrunk-static]", "*-thirds-static]", "*_one_pixel-static]"]
  fails: "mismatch: output 0: wrong value"
  reason: In a static graph, oneDNN interpolation picks the same wrong pixels as in the old IR.
  build: [3.0.*, 3.1.*, 3.2.*]

- backend: onednn
  op: [bilinear_interp, nearest_interp]
  test: "*-empty_batch-static]"
  fails: "error: RuntimeError: std::exception"
  reason: oneDNN interpolation raises for an empty batch.
  build: [3.1.*, 3.2.*]

# Smallest input: 2x3 to 5x5, align_corners=True
- backend: onednn
  op: [bilinear_interp, legacy_bilinear_interp]
  test: "*corners-old_ir]"
  fails: "mismatch: output 0: wrong value"
  error: 0.4
  reason: oneDNN bilinear interpolation ignores align_corners.
  build: [3.0.*, 3.1.*, 3.2.*, 3.3.*]

# Smallest input: width 4 to 6
- backend: onednn
  op: [nearest_interp, legacy_nearest_interp]
  test: ["*shrunk-old_ir]", "*-thirds-old_ir]", "*-to_one_pixel-old_ir]"]
  fails: "mismatch: output 0: wrong value"
  error: 2
  reason: Unless it enlarges by a whole factor, oneDNN nearest interpolation picks other pixels than the documented
    ones.
  build: [3.0.*, 3.1.*, 3.2.*, 3.3.*]

# Smallest input: width 67 to 6
- backend: onednn
  op: [nearest_interp, legacy_nearest_interp]
  test: ["*-widths]", "*-long_axes]"]
  fails: "mismatch: output 0: wrong value with *"
  error: 20
  reason: When it shrinks a long axis too, oneDNN nearest interpolation picks other pixels than the documented ones.
  build: [3.0.*, 3.1.*, 3.2.*, 3.3.*]

# Smallest input: 1,024 equal indices, with gradients of 1
- backend: cpu
  op: [embedding_grad, gather_grad, index_select_grad]
  dtype: bf16
  test: ["*-widths]", "*-long_axes]"]
  fails: "mismatch: gradient of input ?: wrong value with axis *"
  error: 1
  reason: In bf16, the additions to one place are each rounded to bf16, so the sum stops growing.
  build: [3.0.*, 3.1.*, 3.2.*, 3.3.*]

# Smallest input: 384 ones
- backend: cpu
  op: mean_all
  dtype: bf16
  test: ["*-widths]", "*-long_axes]", "*_counts]"]
  fails: "mismatch: output 0: wrong value with *"
  error: 1
  reason: bf16 mean_all adds up and counts its elements in bf16.
  build: [3.0.*, 3.1.*, 3.2.*, 3.3.*]

# Smallest input: 259 elements, which bf16 rounds to 260
- backend: cpu
  op: mean_all_grad
  dtype: bf16
  test: ["*-widths]", "*-long_axes]"]
  fails: ["mismatch: *", crash]
  error: any
  reason: bf16 mean_all_grad holds its count in bf16, and writes that many elements, too few or beyond its output.
  build: [3.0.*, 3.1.*, 3.2.*, 3.3.*]
  run: false

# Smallest input: [1, 2, 1, 1] to 2x4
- backend: onednn
  op: [legacy_bilinear_interp, legacy_nearest_interp]
  test: "*-from_one_pixel-*"
  fails: ["mismatch: output 0: wrong value", crash]
  error: any
  reason: oneDNN interpolation of a 1x1 image with several channels returns garbage or aborts.
  build: [3.0.*, 3.1.*, 3.2.*, 3.3.*]

# Smallest input: any with channels last
- backend: onednn
  op: [conv2d_grad, depthwise_conv2d_grad, conv3d_grad]
  test: "*-channels_last-*"
  fails: ["mismatch: gradient of input 1: wrong shape", "mismatch: gradient of input 1: wrong value"]
  error: 3
  reason: With channels last, the oneDNN filter gradient comes back transposed.
  build: [3.0.*, 3.1.*, 3.2.*, 3.3.*]

# Smallest input: batch of 0
- backend: onednn
  op: [conv2d, conv2d_grad, depthwise_conv2d, depthwise_conv2d_grad, conv3d, conv3d_grad]
  test: "*-empty_batch-static]"
  fails: "error: ValueError: InvalidArgumentError: The input tensor's layout should be ONEDNN, but got NCHW*"
  reason: oneDNN convolution raises a layout error for an empty batch.
  build: [3.1.*, 3.2.*, 3.3.*]

# Smallest input: any, bf16
- backend: onednn
  op: [conv2d, depthwise_conv2d]
  dtype: bf16
  test: ["*static]", "*-parity]"]
  fails: "mismatch: output 0: wrong dtype"
  reason: In the new IR, oneDNN convolution returns fp32 for bf16 inputs.
  build: [3.0.*, 3.1.*, 3.2.*, 3.3.*]

# Smallest input: any, bf16, under to_static
- backend: onednn
  op: [conv2d_grad, depthwise_conv2d_grad]
  dtype: bf16
  test: ["*-to_static]", "*-parity]"]
  fails: "error: ValueError: InvalidArgumentError: The type of data we are trying to retrieve (bfloat16) does not*"
  reason: Under to_static, the oneDNN gradient of a bf16 convolution raises a layout error.
  build: 3.3.*

# Smallest input: any, in a static graph
- backend: onednn
  op: conv2d_transpose
  test: ["*static]", "*-parity]"]
  fails: "error: ValueError: InvalidArgumentError: ConvTransposeOneDNN works only for inference*"
  reason: A static graph picks oneDNN conv2d_transpose, which then raises because it is only for inference.
  build: [3.0.*, 3.1.*, 3.2.*, 3.3.*]

# Smallest input: any max pool under to_static
- backend: onednn
  op: pool2d_grad
  test: ["*-max_tiled-to_static]", "*-max_tiled-parity]"]
  fails: "mismatch: gradient of input 0: wrong value"
  error: 0.9
  reason: Under to_static, the oneDNN gradient of max pooling is zero where it should flow.
  build: [3.1.*, 3.2.*, 3.3.*]

# Smallest input: batch of 0
- backend: onednn
  op: [pool2d, pool2d_grad]
  test: "*_empty_batch-*"
  fails: "crash: killed by SIGABRT"
  reason: oneDNN pooling aborts the process for an empty batch.
  build: [3.0.*, 3.1.*, 3.2.*, 3.3.*]

# Smallest input: 4x4, window 3, stride 2, padding 1, ceil_mode, not exclusive
- backend: onednn
  op: [pool2d, pool2d_grad]
  test: "*-avg_inclusive_ceil-*"
  fails: ["mismatch: gradient of input 0: wrong value", "mismatch: output 0: wrong value"]
  error: 0.3
  reason: oneDNN average pooling counts the overhang of ceil_mode as padding.
  build: [3.0.*, 3.1.*, 3.2.*, 3.3.*]

# Smallest input: x = [0, -100]
- backend: cpu
  op: [log_softmax, cross_entropy_with_softmax]
  test: ["*-far_apart-*", "*-masked-*"]
  fails: "mismatch: output 0: wrong value"
  error: 1
  reason: log_softmax and the loss clip each logit to 64 below the largest, so a far smaller or masked one gives about
    -64.
  build: [3.0.*, 3.1.*, 3.2.*, 3.3.*]

# Smallest input: x of shape [8]
- backend: cpu
  op: [layer_norm, layer_norm_grad]
  test: "*-vector-*"
  fails: "error: ValueError: (InvalidArgument) # in Op(LayerNorm) should be*greater than zero*"
  reason: layer_norm raises for a 1-D input, which its Python function accepts.
  build: [3.0.*, 3.1.*, 3.2.*, 3.3.*]

# Smallest input: x of shape [8]
- backend: onednn
  op: layer_norm
  test: "*-vector-*"
  fails: "error: ValueError: (InvalidArgument) # in Op(LayerNorm) should be*greater than zero*"
  reason: layer_norm raises for a 1-D input, which its Python function accepts.
  build: [3.0.*, 3.1.*, 3.2.*, 3.3.*]

# Smallest input: x of shape [2, 0, 2, 2]
- backend: cpu
  op: [lrn, lrn_grad]
  test: "*-empty_dim1-*"
  fails: "crash: killed by SIGSEGV"
  reason: lrn crashes for an input without channels.
  build: [3.0.*, 3.1.*, 3.2.*, 3.3.*]

# Smallest input: any, with origin_mode=True
- backend: cpu
  op: fusion_gru
  test: "*-origin_mode-*"
  fails: "mismatch: output 0: wrong value"
  error: 0.9
  reason: fusion_gru ignores origin_mode, which the oneDNN kernel obeys.
  build: [3.0.*, 3.1.*, 3.2.*, 3.3.*]

# Smallest input: x of shape [0, 3]
- backend: onednn
  op: [softmax, softmax_grad, log_softmax, layer_norm, batch_norm]
  test: ["*-empty-*", "*-empty_batch-*"]
  fails: "error: RuntimeError: std::exception"
  reason: These oneDNN kernels raise for an empty input, which the CPU kernels take.
  build: [3.0.*, 3.1.*, 3.2.*, 3.3.*]

# Smallest input: x = [0.5, nan, 1]
- backend: onednn
  op: [softmax, log_softmax]
  test: "*-nan-*"
  fails: "mismatch: output 0: wrong value"
  error: 1
  reason: In a row that holds NaN, oneDNN softmax gives about 0 and log_softmax gives -inf in place of NaN.
  build: [3.0.*, 3.1.*, 3.2.*, 3.3.*]

# Smallest input: any, with bias=None
- backend: onednn
  op: layer_norm
  test: "*-scale_only-*"
  fails: "mismatch: output 0: wrong value"
  error: 2
  reason: oneDNN layer_norm silently ignores a scale that comes without a bias.
  build: [3.0.*, 3.1.*, 3.2.*, 3.3.*]

# Smallest input: x of shape [2, 3, 4], normalized_shape=[3, 4]
- backend: onednn
  op: layer_norm
  test: "*-two_axes-*"
  fails: "error: ValueError: InvalidArgumentError: MKL-DNN Layer Norm supports only last logical axis:# as*"
  reason: oneDNN layer_norm is chosen for a normalisation over several axes, and raises.
  build: [3.0.*, 3.1.*, 3.2.*, 3.3.*]

# Smallest input: bf16 x, scale and bias
- backend: onednn
  op: layer_norm
  dtype: bf16
  test: "*-narrow_weights-*"
  fails: "error: ValueError: InvalidArgumentError: The type of data we are trying to retrieve (float32) does not*"
  reason: oneDNN layer_norm raises unless its scale and bias are fp32.
  build: [3.0.*, 3.1.*, 3.2.*, 3.3.*]

# Smallest input: any, with weight=None, bias=None
- backend: onednn
  op: [batch_norm, batch_norm_grad]
  test: "*-plain-*"
  fails: "crash: killed by SIGSEGV"
  reason: oneDNN batch_norm dereferences a null pointer when it has no scale and bias.
  build: [3.0.*, 3.1.*, 3.2.*, 3.3.*]

# Smallest input: x = [2, 4], one channel, training=True
- backend: onednn
  op: batch_norm
  test: ["*-statistics-*", "*-returned_statistics-*"]
  fails: ["mismatch: output 0: wrong value", "mismatch: output 1: wrong value"]
  reason: Under oneDNN, a training step of batch_norm leaves the running mean and variance as they were.
  build: [3.0.*, 3.1.*, 3.2.*, 3.3.*]

# Smallest input: any, with training=False
- backend: onednn
  op: batch_norm_grad
  test: "*-frozen_gradient-*"
  fails: "error: RuntimeError: PreconditionNotMetError: Tensor holds no memory*"
  reason: With frozen statistics, oneDNN batch_norm_grad asks for the batch's, which were never computed, and raises.
  build: [3.0.*, 3.1.*, 3.2.*, 3.3.*]

# Smallest input: any, reading Cell
- backend: onednn
  op: fusion_lstm
  test: "*-cell-*"
  fails: "error: RuntimeError: PreconditionNotMetError: Tensor holds no memory*"
  reason: oneDNN fusion_lstm never writes its Cell output.
  build: [3.0.*, 3.1.*, 3.2.*, 3.3.*]

# Smallest input: any uint8, with use_peepholes=True
- backend: onednn
  op: fusion_lstm
  dtype: uint8
  test: "*-peepholes-*"
  fails: "error: RuntimeError: could not create a primitive descriptor for an LSTM forward propagation primitive"
  reason: In uint8, oneDNN fusion_lstm raises with peepholes, which are the op's default.
  build: [3.0.*, 3.1.*, 3.2.*, 3.3.*]

# Smallest input: one uint8 sequence of several steps
- backend: onednn
  op: multi_gru
  dtype: uint8
  test: ["*-one_layer-*", "*-two_layers-*", "*-origin_mode-*", "*-off_width-*", "*-ragged-*", "*-fp32_out-*"]
  fails: "error: RuntimeError: could not create a primitive descriptor for a GRU forward propagation primitive"
  reason: In uint8, multi_gru raises for more than one step, because oneDNN rejects the batch-major layout that it
    asks for.
  build: [3.0.*, 3.1.*, 3.2.*, 3.3.*]

- backend: cpu
  op: isinf
  dtype: bf16
  test: "*-mixed*"
  fails: "mismatch: output 0: wrong value"
  reason: In bf16, isinf takes NaN for an infinity.
  build: [3.0.*, 3.1.*, 3.2.*]

- backend: cpu
  op: leaky_relu
  dtype: fp64
  test: "*-no_float32-*"
  fails: "mismatch: output 0: wrong value"
  reason: leaky_relu rounds an fp64 slope to fp32.
  build: [3.0.*, 3.1.*, 3.2.*]

- backend: cpu
  op: [addmm_grad, broadcast_tensors_grad, cholesky_solve_grad, cross_grad, prelu_grad, solve_grad]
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

- backend: onednn
  op: batch_norm_grad
  test: '*_alone-*'
  fails: 'error: ValueError: InvalidArgumentError: Required tensor shall not be nullptr, but received nullptr. [Hint: tensor should not be null.] (at'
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
  error: 1
  reason: layer_norm_grad leaves the scale out of dx when the scale's own gradient is not wanted.
  build: [3.0.*, 3.1.*, 3.2.*, 3.3.*]

- backend: cpu
  op: triangular_solve_grad
  test: '*_alone-*'
  fails: 'mismatch: gradient of input 0: wrong value'
  error: any
  reason: triangular_solve_grad gives uninitialised memory for the matrix when the right side's gradient is not wanted.
  build: [3.0.*, 3.1.*, 3.2.*, 3.3.*]

- backend: onednn
  op: concat_grad
  test: '*_alone-*'
  fails: ['mismatch: gradient of input 1: wrong value', 'mismatch: gradient of input 2: wrong value']
  error: 0.7
  reason: In the old IR, oneDNN concat_grad takes an input's gradient from the wrong place when an earlier input wants none.
  build: [3.0.*, 3.1.*, 3.2.*, 3.3.*]

- backend: cpu
  op: tensor_unfold_grad
  test: '*-overlapping-*'
  fails: 'mismatch: gradient of input 0: wrong value'
  error: 0.5
  reason: tensor_unfold_grad overwrites where windows overlap, and does not add.
  build: [3.0.*, 3.1.*, 3.2.*, 3.3.*]

- backend: cpu
  op: slogdet_grad
  test: '*-batched-*'
  fails: 'error: ValueError: The shape of grad_output#* should be the same as the shape of output#*'
  reason: In a static graph, slogdet's output is given the input's shape, so its gradient cannot be built.
  build: [3.0.*, 3.1.*, 3.2.*, 3.3.*]

- backend: cpu
  op: [diagonal, diagonal_grad]
  dtype: bf16
  test: '*-batched-*'
  fails:
    - 'error: RuntimeError: (PreconditionNotMet) op [pd_op.diagonal] kernel output args # defs should equal op outputs # [Hint: Expected op_item->nu'
    - 'error: RuntimeError: RuntimeError: (PreconditionNotMet) op [pd_op.diagonal] kernel output args # defs should equal op outputs # [Hint: Expect'
  reason: In bf16, diagonal has only a strided kernel, so a static graph raises.
  build: [3.0.*, 3.1.*, 3.2.*, 3.3.*]

- backend: cpu
  op: [dist, p_norm]
  dtype: fp64
  test: '*-cubic-*'
  fails: 'mismatch: output 0: wrong value'
  error: 2e-8
  reason: In fp64, these norms take their root with an fp32 exponent.
  build: [3.0.*, 3.1.*, 3.2.*, 3.3.*]

# Smallest input: 2⁵³ + 1 in int64
- backend: cpu
  op: [fmax, fmin, matmul, trunc]
  dtype: int64
  test: '*+wide_integers-*'
  fails: 'mismatch: output 0: wrong value'
  error: 300
  reason: These int64 kernels go through a float64, and lose the last digits.
  build: [3.0.*, 3.1.*, 3.2.*, 3.3.*]

# Smallest input: (-1) ** (2⁵³ + 1) in int64
- backend: cpu
  op: elementwise_pow
  dtype: int64
  test: '*+wide_integers-*'
  fails: 'mismatch: output 0: wrong value'
  error: 2
  reason: int64 pow goes through a float64, in which a large odd exponent is even.
  build: [3.0.*, 3.1.*, 3.2.*, 3.3.*]

# Smallest input: fp64 1 and the next number
- backend: cpu
  op: [equal, equal_raw, not_equal, not_equal_raw]
  dtype: fp64
  test: '*+close_values-*'
  fails: 'mismatch: output 0: wrong value'
  error: 3
  reason: equal and not_equal take fp64 numbers that differ in their last digits for the same.
  build: [3.0.*, 3.1.*, 3.2.*, 3.3.*]

# Smallest input: a window of three ones
- backend: cpu
  op: lp_pool2d
  dtype: fp64
  fails: 'mismatch: output 0: wrong value'
  error: 3e-8
  reason: In fp64, lp_pool2d takes its root in fp32.
  build: [3.0.*, 3.1.*, 3.2.*, 3.3.*]

# Smallest input: fp64 [1, 2], order 3
- backend: cpu
  op: [dist_grad, lp_pool2d_grad, p_norm_grad]
  dtype: fp64
  fails: ['mismatch: gradient of input 0: wrong value', 'mismatch: gradient of input 1: wrong value']
  error: 5e-8
  reason: In fp64, these gradients start from a root that has the precision of fp32.
  build: [3.0.*, 3.1.*, 3.2.*, 3.3.*]

# Smallest input: a window of three
- backend: cpu
  op: [pool2d_grad, pool3d_grad]
  dtype: fp64
  test: '*-avg_*'
  fails: 'mismatch: gradient of input 0: wrong value'
  error: 2e-8
  reason: In fp64, the gradient of an average is scaled by a factor in fp32.
  build: [3.0.*, 3.1.*, 3.2.*, 3.3.*]

# Smallest input: any, on a CPU without AVX-512
- backend: cpu
  op: [fused_bias_residual_layernorm, fused_rms_norm_quant]
  dtype: fp32
  fails: "crash: killed by SIGILL"
  reason: The fused norms use AVX-512 without asking whether the CPU has it.
  build: [3.0.*, 3.1.*, 3.2.*, 3.3.*]

# Faults that were mended by 3.3.1.

# Smallest input: any, on a CPU without AVX-512
- backend: cpu
  op: rms_norm
  dtype: fp32
  fails: "crash: killed by SIGILL"
  reason: rms_norm uses AVX-512 without asking whether the CPU has it.
  build: [3.0.*, 3.1.*, 3.2.*, 3.3.0]

# Smallest input: [1, 3, 1, 1] to 3x3
- backend: onednn
  op: [bilinear_interp, nearest_interp]
  test: "*-from_one_pixel-static]"
  fails: ["mismatch: output 0: wrong value", crash]
  error: any
  reason: In a static graph too, oneDNN interpolation of a 1x1 image with several channels damages the heap, which can
    crash the cases after it.
  build: [3.0.*, 3.1.*, 3.2.*]
  run: false

# Smallest input: shapes [3] and [4, 3], both transposed
- backend: cpu
  op: matmul_grad
  test: "*-vector_transposed-*"
  fails: "error: RuntimeError: (PreconditionNotMet) Tensor's dimension is out of bound*"
  reason: matmul_grad transposes a vector, which matmul does not, and raises.
  build: [3.0.*, 3.1.0]

# Smallest input: x [0, 3]
- backend: cpu
  op: layer_norm_grad
  test: "*-empty_batch-*"
  fails: ["mismatch: gradient of input 1: wrong value", "mismatch: gradient of input 2: wrong value"]
  error: any
  reason: For an empty batch, the gradients of the scale and the bias are uninitialised memory.
  build: [3.0.*, 3.1.0]

# Smallest input: [2, 0], axis 1
- backend: cpu
  op: prod
  test: "*-empty_reduced-*"
  fails: "mismatch: output 0: wrong value"
  error: any
  reason: An empty product is not 1.
  build: 3.1.0

# Smallest input: shapes [2, 0] and [0, 3]
- backend: cpu
  op: [matmul, matmul_grad, legacy_matmul_grad, mv, mv_grad]
  test: ["*-empty_dim0-*", "*-empty_dim1-*", "*-empty_dim2-*"]
  fails:
    - "mismatch: gradient of input 0: wrong value"
    - "mismatch: gradient of input 1: wrong value"
    - "mismatch: output 0: wrong value"
  error: any
  reason: An empty sum gives uninitialised memory, not zeros.
  build: 3.0.*

# Smallest input: shapes [0, 2, 3] and [0, 3, 4]
- backend: [cpu, onednn]
  op: [matmul, matmul_grad]
  test: ["*-empty_batch-*", "*-empty_broadcast-*"]
  fails:
    - "error: ValueError: an output has another shape than its gradient"
    - "error: ValueError: The shape of grad_output*"
    - "mismatch: output 0: wrong shape"
  reason: The product of empty batches has a wrong shape.
  build: 3.0.*

# Smallest input: shapes [2, 0, 3] and [2, 3, 4]
- backend: cpu
  op: bmm_grad
  test: "*-empty_dim?-*"
  fails:
    - "error: RuntimeError: (PreconditionNotMet) Tensor's dimension is out of bound*"
    - "error: ValueError: (InvalidArgument) Pointer ? should not be null*"
  reason: bmm_grad raises for the empty inputs that bmm takes.
  build: 3.0.*

# Smallest input: [1, 0] to [3, 0]
- backend: cpu
  op: expand_grad
  test: "*-empty-*"
  fails: "crash: killed by SIGFPE"
  reason: expand_grad divides by the size of an empty axis.
  build: 3.0.*

# Smallest input: x [1, 4, 2, 2], with a gradient for the scale only
- backend: cpu
  op: group_norm_grad
  test: "*_alone-*"
  fails: "error: ValueError: *Required tensor shall not be nullptr*"
  reason: group_norm_grad raises when the input's own gradient is not wanted.
  build: 3.0.*

# Smallest input: x [2, 3, 1], index [2, 0], axis 1
- backend: cpu
  op: gather_grad
  test: ["*-middle_axis-*", "*-middle_axis+repeated_indices-*", "*-negative_axis-*"]
  fails: "mismatch: gradient of input 0: wrong value"
  error: 0.6
  reason: Along a later axis, gather_grad gives every slice the gradient of the first.
  build: 3.0.*

# Smallest input: [2, 1], axis 1
- backend: cpu
  op: [amax_grad, amin_grad]
  test: "*-one_reduced-*"
  fails: "mismatch: gradient of input 0: wrong value"
  error: any
  reason: Over an axis of size 1, these gradients are not written.
  build: 3.0.*

# Smallest input: x = [nan], y = [1]
- backend: cpu
  op: [maximum, minimum]
  test: "*-special-*"
  fails: "mismatch: output 0: wrong value"
  error: 1
  reason: maximum and minimum lose a NaN in their first operand.
  build: 3.0.*

# Smallest input: x = [-1], y = [[2], [3]]
- backend: cpu
  op: heaviside
  test: "*-broadcast_left-*"
  fails: "mismatch: output 0: wrong value"
  error: 1
  reason: heaviside swaps its operands when x has fewer axes than y.
  build: 3.0.*

# Smallest input: fp64 1 and 1 + 1e-12
- backend: cpu
  op: [equal, not_equal]
  dtype: fp64
  test: "*-neighbours-*"
  fails: "mismatch: output 0: wrong value"
  error: 3
  reason: equal and not_equal take floats that differ by less than 1e-8 for the same.
  build: 3.0.*

# Smallest input: the gradient of tanh under to_static
- backend: onednn
  op: ["*_grad", cast, scale]
  test: ["*_grad[*-to_static]", "*_grad[*-parity]"]
  fails:
    - "error: RuntimeError: (NotFound) The output tensor Fake_var is not in RunProgram(Grad)Op's internal scope*"
    - "crash: killed by SIGSEGV"
  reason: With oneDNN, to_static loses the outputs of a backward program, and raises or crashes.
  build: 3.0.*

# Smallest input: shape [2, 0]
- backend: onednn
  op: [abs, abs_grad, add, add_grad, divide, divide_grad, elu, elu_grad, exp, exp_grad, expand, expand_grad, gelu,
    gelu_grad, hardswish, hardswish_grad, leaky_relu, leaky_relu_grad, mish, mish_grad, multiply, multiply_grad, prelu,
    relu, relu_grad, relu6, relu6_grad, round, sigmoid, sigmoid_grad, sqrt, sqrt_grad, subtract, subtract_grad, sum,
    sum_grad, swish, swish_grad, tanh, tanh_grad]
  test: ["*-empty-*", "*-empty_broadcast-*", "*-empty_kept-*", "*-empty_reduced-*"]
  fails: "error: RuntimeError: std::exception"
  reason: These oneDNN kernels raise on an empty input.
  build: 3.0.*

# Smallest input: [3, 1] to [2, -1, 2]
- backend: onednn
  op: [expand, expand_grad]
  test: ["*-kept-*", "*-to_empty-*"]
  fails: ["error: RuntimeError: std::exception", "mismatch: output 0: wrong shape"]
  reason: oneDNN expand misreads a size of -1 or 0.
  build: 3.0.*

# Smallest input: running statistics that are a column of a matrix
- backend: cpu
  op: batch_norm
  test: ["*-statistics-layouts]", "*-statistics-far_offsets]"]
  fails: ["mismatch: output ?: wrong value with input ? strided", "mismatch: output ?: wrong value with tensor ? with rows *"]
  error: 1
  reason: Training updates a dense copy of strided running statistics, and leaves them as they were.
  build: "3.*"

# Smallest input: a transposed 2x3 gradient
- backend: cpu
  op: check_finite_and_unscale
  test: "*-layouts]"
  fails: "mismatch: output ?: wrong value with input *"
  error: any
  reason: The unscaled values of a gradient that is not contiguous are written back as if it were.
  build: "3.*"

# Smallest input: any, with the filter as an input of the model, and two runs of one predictor with different filters
- backend: onednn
  op: [conv2d, conv2d_transpose, conv3d]
  test: "*-inference_repeats]"
  fails: "mismatch: output 0: wrong value with *"
  error: any
  reason: In a predictor, oneDNN convolutions keep the filter of the first run, also if the filter is an input.
  build: [3.0.*, 3.1.*, 3.2.*, 3.3.*]

# Smallest input: _C_ops.cumsum_([1., 2., 3.], 0, False, True, False)
- backend: cpu
  op: cumsum
  test: "*-with_exclusive-in_place]"
  fails: "mismatch: output 0: wrong value"
  error: 1
  reason: An exclusive cumsum in place overwrites each element before it reads it, and gives zeros.
  build: [3.0.*, 3.1.*, 3.2.*, 3.3.*]

# Smallest input: 4,096 values around 1
- backend: cpu
  op: [reduce_as, sum, sum_raw]
  dtype: bf16
  test: ["*-widths]", "*-long_axes]", "*-large_counts]"]
  fails: "mismatch: output 0: wrong value with *"
  error: 1
  reason: A bf16 sum keeps its partial sums in bf16, and so drifts or stops growing.
  build: 3.0.*
