silu: [fp32, bf16]
tril: [fp32]
add: [fp32]   # the device has no such kernel
