# Cut down from the release's file: one waiver of each shape.
# Faults of the Paddle wheel. docs/faults.md has the smallest input for each.
- backend: cpu
  op: [clip, scale]
  dtype: fp64
  test: "*-no_float32-static]"
  reason: In a static graph, clip and scale round their fp64 constants to fp32.
  build: [3.2.2, 3.3.1]

- backend: cpu
  op: pow
  dtype: fp64
  test: "*-no_float32-*"
  reason: pow rounds an fp64 exponent to fp32.
  build: [3.2.2, 3.3.1]

- backend: cpu
  op: relu
  test: "*-nan-*"
  reason: relu turns NaN into 0.
  build: [3.2.2, 3.3.1]

- backend: onednn
  op: [cast, clip, clip_grad, prelu_grad, scale, softplus]
  test: "*-empty-*"
  reason: These oneDNN kernels raise on an empty input.
  build: [3.2.2, 3.3.1]

- backend: onednn
  op: elu_grad
  test: "*-negative_alpha-*"
  reason: oneDNN elu_grad raises for a negative alpha.
  build: [3.2.2, 3.3.1]

- backend: onednn
  op: [prelu, prelu_grad]
  dtype: bf16
  reason: oneDNN prelu reads its bf16 weight as fp32, and raises.
  build: [3.2.2, 3.3.1]

- backend: onednn
  op: softplus
  dtype: fp32
  test: "*-low_threshold-*"
  reason: oneDNN softplus ignores its threshold.
  build: [3.2.2, 3.3.1]

- backend: cpu
  op: [equal_raw, not_equal_raw, greater_equal_raw, greater_than_raw, less_equal_raw, less_than_raw]
  test: ["*-middle_axis-*", "*-first_axes-*", "*-broadcast_left-*"]
  reason: The old IR's comparisons infer their shape without axis, and raise unless it names the last dimensions.
  build: [3.2.2, 3.3.1]

- backend: cpu
  op: [fused_elementwise_add, fused_elementwise_sub, fused_elementwise_mul, fused_elementwise_div]
  test: "*-middle_axis-*"
  reason: The fused elementwise ops infer their shape without axis, and raise unless it names the last dimensions.
  build: [3.2.2, 3.3.1]

- backend: cpu
  op: sum_raw
  dtype: fp16
  reason: The old IR's reduce_sum refuses fp16 on the CPU, although the kernel is registered.
  build: 3.3.1

- backend: cpu
  op: remainder_grad
  dtype: bf16
  reason: remainder_grad is registered in bf16 and remainder is not, so the forward call raises.
  build: [3.2.2, 3.3.1]

- backend: onednn
  op: add_n
  test: ["*-scalars-*", "*-empty-*"]
  reason: oneDNN add_n raises for 0-d and empty inputs.
  build: [3.2.2, 3.3.1]

- backend: onednn
  op: [subtract_grad, divide_grad]
  test: ["*-same_shape-*", "*-broadcast_*-*", "*-scalar*-*", "*-off_width-*"]
  reason: oneDNN subtract_grad and divide_grad give dy the wrong sign.
  build: [3.2.2, 3.3.1]

- backend: cpu
  op: [shuffle_channel, shuffle_channel_grad]
  dtype: fp64
  test: ["*-two_groups-*", "*-one_group-*", "*-pixel-*"]
  reason: shuffle_channel and its gradient copy four bytes for each element, so half of an fp64 result is uninitialised.
  build: [3.2.2, 3.3.1]

- backend: cpu
  op: shuffle_channel_grad
  dtype: fp32
  test: ["*-two_groups-*", "*-pixel-*"]
  reason: shuffle_channel_grad does not invert the shuffle.
  build: [3.2.2, 3.3.1]

- backend: cpu
  op: [flatten, flatten_grad, unsqueeze, unsqueeze_with_xshape, unsqueeze_grad, strided_slice_grad]
  dtype: fp16
  test: ["*-static]", "*-old_ir]"]
  reason: In fp16, flatten, unsqueeze and strided_slice_grad have only a strided kernel, so a static graph raises.
  build: 3.3.1

- backend: onednn
  op: [pad3d, bilinear_interp, nearest_interp, legacy_bilinear_interp, legacy_nearest_interp]
  dtype: fp16
  reason: Paddle's change to oneDNN's layout does not know fp16, and raises before the kernel is entered.
  build: 3.3.1

- backend: onednn
  op: [transpose, transpose_grad]
  test: "*-from_end-*"
  reason: oneDNN transpose indexes out of bounds with a negative axis, and may then spin for a minute.
  build: [3.2.2, 3.3.1]
  run: false

- backend: cpu
  op: c_embedding_grad
  dtype: [fp64, fp16]
  reason: 'The gradient is cleared as if it were fp32: too little in fp64, and out of bounds in fp16.'
  build: [3.2.2, 3.3.1]

- backend: cpu
  op: [arange, fill, full_like, full]
  dtype: [fp64, int64, int32]
  test: ["*-no_float32-static]", "*-no_float64-*"]
  reason: The value is rounded through a narrower float.
  build: [3.2.2, 3.3.1]

- backend: cpu
  op: set_value_with_scalar_grad
  test: ["*-static]", "*-to_static]"]
  reason: The gradient flows into the overwritten elements too.
  build: [3.2.2, 3.3.1]

- backend: cpu
  op: masked_select
  dtype: bool
  test: "*-static]"
  reason: The API's type check refuses a dtype that the kernel has.
  build: 3.3.1

- backend: [cpu, onednn]
  op: [legacy_matmul, legacy_matmul_grad]
  test: "*-empty_dim1-*"
  reason: An empty inner dimension raises.
  build: [3.2.2, 3.3.1]

- backend: [cpu, onednn]
  op: [matmul_with_flatten, matmul_with_flatten_grad]
  test: ["*-empty_dim1-*", "*-empty_dim2-*"]
  reason: An empty second operand is taken for an uninitialised one.
  build: [3.2.2, 3.3.1]

- backend: onednn
  op: matmul_with_flatten
  dtype: [int8, uint8]
  test: "*-per_column-*"
  reason: Every column gets the first scale.
  build: [3.2.2, 3.3.1]

- backend: onednn
  op: [conv2d, depthwise_conv2d]
  dtype: bf16
  test: ["*static]", "*-parity]"]
  reason: In the new IR, oneDNN convolution returns fp32 for bf16 inputs.
  build: [3.2.2, 3.3.1]

- backend: onednn
  op: [conv2d_grad, depthwise_conv2d_grad]
  dtype: bf16
  test: ["*-to_static]", "*-parity]"]
  reason: Under to_static, the oneDNN gradient of a bf16 convolution raises a layout error.
  build: 3.3.1

- backend: onednn
  op: multi_gru
  dtype: uint8
  test: ["*-one_layer-*", "*-two_layers-*", "*-origin_mode-*", "*-off_width-*", "*-ragged-*", "*-fp32_out-*"]
  reason: In uint8, multi_gru raises for more than one step, because oneDNN rejects the batch-major layout that it
    asks for.
  build: [3.2.2, 3.3.1]
