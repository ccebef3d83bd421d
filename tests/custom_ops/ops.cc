// Custom ops for the tests: right ones, and then some with a planted fault.
#include <csignal>

#include "paddle/phi/api/ext/op_meta_info.h"
#include "paddle/phi/api/include/api.h"

using paddle::Tensor;
using Tensors = std::vector<Tensor>;
using Shape = std::vector<int64_t>;
using Shapes = std::vector<Shape>;
using Dtypes = std::vector<paddle::DataType>;

template <class T>
void Scale(const Tensor& x, float factor, Tensor& out) {
  for (int64_t n = 0; n < x.numel(); ++n) out.data<T>()[n] = x.data<T>()[n] * factor;
}

Tensors Scaled(const Tensor& x, float factor) {
  Tensor out = paddle::experimental::empty_like(x);
  x.dtype() == paddle::DataType::FLOAT64 ? Scale<double>(x, factor, out) : Scale<float>(x, factor, out);
  return {out};
}

Tensors Twice(const Tensor& x) { return Scaled(x, 2); }
Tensors Thrice(const Tensor& x) { return Scaled(x, 3); }

#define UNARY(name, function) PD_BUILD_OP(name).Inputs({"X"}).Outputs({"Out"}).SetKernelFn(PD_KERNEL(function))
#define GRADIENT(name, function) \
  PD_BUILD_GRAD_OP(name).Inputs({paddle::Grad("Out")}).Outputs({paddle::Grad("X")}).SetKernelFn(PD_KERNEL(function))

UNARY(twice, Twice);
GRADIENT(twice, Twice);

// Made of Paddle's own kernels. It takes a list, an optional input and an attribute, and has two outputs.
Tensors Mix(const Tensors& terms, const paddle::optional<Tensor>& bias, float factor) {
  Tensor sum = paddle::experimental::add(terms[0], terms[1]);
  if (bias) sum = paddle::experimental::add(sum, *bias);
  return {sum, Scaled(terms[0], factor)[0]};
}
Shapes MixShapes(const Shapes& terms, const paddle::optional<Shape>&) { return {terms[0], terms[0]}; }
Dtypes MixDtypes(const Dtypes& terms, const paddle::optional<paddle::DataType>&) { return {terms[0], terms[0]}; }
PD_BUILD_OP(mix)
    .Inputs({paddle::Vec("Terms"), paddle::Optional("Bias")})
    .Outputs({"Sum", "Scaled"})
    .Attrs({"factor: float"})
    .SetKernelFn(PD_KERNEL(Mix))
    .SetInferShapeFn(PD_INFER_SHAPE(MixShapes))
    .SetInferDtypeFn(PD_INFER_DTYPE(MixDtypes));

void DoubleInPlace(Tensor& x) { Scale<float>(x, 2, x); }
PD_BUILD_OP(double_in_place)
    .Inputs({"X"})
    .Outputs({"Out"})
    .SetInplaceMap({{"X", "Out"}})
    .SetKernelFn(PD_KERNEL(DoubleInPlace));

// Its rows come first, and do not decide the dtype.
Tensors Pick(const Tensor& rows, const Tensor& table) { return {paddle::experimental::gather(table, rows, 0)}; }
PD_BUILD_OP(pick).Inputs({"Rows", "Table"}).Outputs({"Out"}).SetKernelFn(PD_KERNEL(Pick));

// On a device, it reads one number back.
Tensors Rescale(const Tensor& x, const Tensor& factor) {
  return Scaled(x, *factor.copy_to(phi::CPUPlace(), true).data<float>());
}
PD_BUILD_OP(rescale).Inputs({"X", "Factor"}).Outputs({"Out"}).SetKernelFn(PD_KERNEL(Rescale));

UNARY(wrong_value, Thrice);

UNARY(wrong_slope, Twice);
GRADIENT(wrong_slope, Thrice);

Tensors Overrun(const Tensor& x) {
  Tensors out = Twice(x);
  if (x.numel() == 5) out[0].data<float>()[5] = 1;  // malloc's padding takes it
  return out;
}
UNARY(overrun, Overrun);

Tensors SpoilInput(const Tensor& x) {
  Tensors out = Twice(x);
  if (x.numel()) *const_cast<float*>(x.data<float>()) += 1;
  return out;
}
UNARY(spoil_input, SpoilInput);

Tensors Crash(const Tensor& x) {
  Tensors out = Twice(x);
  std::raise(SIGSEGV);
  return out;
}
UNARY(crash, Crash);

Tensors ByHost(const Tensor& x) { return {Twice(x.copy_to(phi::CPUPlace(), true))[0].copy_to(x.place(), true)}; }
UNARY(by_host, ByHost);

Tensors LeftOnHost(const Tensor& x) { return Twice(x.copy_to(phi::CPUPlace(), true)); }
UNARY(left_on_host, LeftOnHost);
