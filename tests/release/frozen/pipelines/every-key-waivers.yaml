- backend: [xpu]
  op: "matmul*"
  dtype: [fp16, bfloat16]
  test: "*-vector_right-*"
  reason: It hangs the card.
  until: 2999-01-01
  build: ["3.3.*", 3.10]
  run: false
