# torch's registry has no dtypes, so coverage is of these declared claims.
add: &numbers [fp64, fp32, fp16, bf16, int64, int32]
bmm: &floats [fp64, fp32, fp16, bf16]
convolution: *floats
convolution_backward: *floats
full: &all [fp64, fp32, fp16, bf16, int64, int32, bool]
full_like: *all
mm: *floats
mul: *numbers
silu: *floats
silu_backward: *floats
stack: *all
tril: *all
triu: *all
