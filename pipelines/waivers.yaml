# Faults of the Paddle wheel. docs/faults.md has the smallest input for each.
- backend: onednn
  op: matmul_grad
  test: "*-vector_right-*"
  reason: With a 1-D second operand, oneDNN matmul_grad returns uninitialised memory for dx.
  build: 3.3.1

- backend: onednn
  op: [depthwise_conv2d, depthwise_conv2d_grad]
  dtype: bf16
  reason: oneDNN depthwise_conv2d returns fp32 for bf16 inputs.
  build: 3.3.1

- backend: cpu
  op: full_like
  test: "*-no_float32-*static]"
  reason: In a static graph, full_like rounds an fp64 fill value to fp32.
  build: 3.3.1
