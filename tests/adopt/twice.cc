// A custom op that is right, unless the environment plants a fault in it.
#include <cstdlib>

#include "paddle/phi/api/ext/op_meta_info.h"
#include "paddle/phi/api/include/api.h"

std::vector<paddle::Tensor> Twice(const paddle::Tensor& x) {
  paddle::Tensor out = paddle::experimental::empty_like(x);
  float factor = std::getenv("PLANT_FAULT") ? 3 : 2;
  for (int64_t n = 0; n < x.numel(); ++n) out.data<float>()[n] = factor * x.data<float>()[n];
  return {out};
}

PD_BUILD_OP(twice).Inputs({"X"}).Outputs({"Out"}).SetKernelFn(PD_KERNEL(Twice));
