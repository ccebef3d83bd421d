// The kernels of a torch device whose cards are host memory. It is not hardware.
// There is one kernel of each kind that a vendor writes. All other ops go to the CPU.
#include <ATen/ExpandUtils.h>
#include <ATen/native/CPUFallback.h>
#include <ATen/ops/tanh_ops.h>

#include <cmath>

#include "torch_runtime.h"

namespace example {

using at::Tensor;

// opgate finds a kernel's dtypes by calling it. This is how torch's own kernels refuse one.
void RequireFloat(const char* kernel, const Tensor& tensor) {
  const auto dtype = tensor.scalar_type();
  const bool is_known = dtype == at::kFloat || dtype == at::kBFloat16;
  TORCH_CHECK_NOT_IMPLEMENTED(is_known, '"', kernel, "\" not implemented for '", dtype, "'");
}

// Where the nth element lies, in row-major order.
int64_t Offset(const Tensor& tensor, int64_t n) {
  int64_t offset = 0;
  for (int64_t axis = tensor.dim() - 1; axis >= 0; --axis) {
    offset += n % tensor.size(axis) * tensor.stride(axis);
    n /= tensor.size(axis);
  }
  return offset;
}

float Load(const Tensor& tensor, int64_t n) {
  if (tensor.scalar_type() == at::kBFloat16) return tensor.const_data_ptr<at::BFloat16>()[Offset(tensor, n)];
  return tensor.const_data_ptr<float>()[Offset(tensor, n)];
}

// Stands for the launch of a kernel on the card: `element(n)` gives the nth element of `out`.
template <class Element>
Tensor& Launch(const char* kernel, Tensor& out, const Element& element) {
  RequireFloat(kernel, out);
  for (int64_t n = 0; n < out.numel(); ++n) {
    if (out.scalar_type() == at::kBFloat16) {
      out.mutable_data_ptr<at::BFloat16>()[Offset(out, n)] = element(n);
    } else {
      out.mutable_data_ptr<float>()[Offset(out, n)] = element(n);
    }
  }
  return out;
}

Tensor Unary(const char* kernel, const Tensor& self, float (*function)(float)) {
  Tensor out = self.new_empty(self.sizes());
  return Launch(kernel, out, [&](int64_t n) { return function(Load(self, n)); });
}

// An operand may have another dtype or shape than the result, and a Python number arrives on the CPU.
template <class Function>
Tensor& Binary(const char* kernel, const Tensor& left, const Tensor& right, Tensor& out, const Function& function) {
  out.resize_(at::infer_size(left.sizes(), right.sizes()));
  const Tensor x = left.to(out.options()).expand(out.sizes());
  const Tensor y = right.to(out.options()).expand(out.sizes());
  return Launch(kernel, out, [&](int64_t n) { return function(Load(x, n), Load(y, n)); });
}

void FallBack(const c10::OperatorHandle& op, torch::jit::Stack* stack) { at::native::cpu_fallback(op, stack); }

// A structured op: torch makes `add` and `add_` of this one form.
Tensor& AddOut(const Tensor& self, const Tensor& other, const at::Scalar& alpha, Tensor& out) {
  return Binary("add", self, other, out, [scale = alpha.toFloat()](float x, float y) { return x + scale * y; });
}

float Rectified(float x) { return x < 0 ? 0 : x; }

Tensor Relu(const Tensor& self) { return Unary("relu", self, Rectified); }

Tensor& ReluInPlace(Tensor& self) {
  return Launch("relu_", self, [&](int64_t n) { return Rectified(Load(self, n)); });
}

// The gradient of relu.
Tensor& ThresholdBackwardOut(const Tensor& gradient, const Tensor& self, const at::Scalar& threshold, Tensor& out) {
  const auto passed = [limit = threshold.toFloat()](float flowing, float x) { return x <= limit ? 0 : flowing; };
  return Binary("threshold_backward", gradient, self, out, passed);
}

// Only this form is registered, so `silu_` and `silu.out` go to the CPU.
Tensor Silu(const Tensor& self) {
  return Unary("silu", self, [](float x) { return x / (1 + std::exp(-x)); });
}

// The card counts, the host reads the count to allocate the result, and the card fills that in.
Tensor MaskedSelect(const Tensor& self, const Tensor& mask) {
  const auto sizes = at::infer_size(self.sizes(), mask.sizes());
  const Tensor values = self.expand(sizes);
  const Tensor flags = mask.expand(sizes);
  const auto is_chosen = [&](int64_t n) { return flags.const_data_ptr<bool>()[Offset(flags, n)]; };

  const Tensor count = self.new_empty({1}, at::kLong);
  int64_t& counted = *count.mutable_data_ptr<int64_t>();
  counted = 0;
  for (int64_t n = 0; n < flags.numel(); ++n) counted += is_chosen(n);

  Tensor out = self.new_empty({count.cpu().item<int64_t>()});
  int64_t next = 0;
  return Launch("masked_select", out, [&](int64_t) {
    while (!is_chosen(next)) ++next;
    return Load(values, next++);
  });
}

// A fallback inside a registered kernel: only fp32 runs on the card.
Tensor Tanh(const Tensor& self) {
  if (self.scalar_type() != at::kFloat) return at::native::call_fallback_fn<FallBack, at::_ops::tanh>::call(self);
  return Unary("tanh", self, [](float x) { return std::tanh(x); });
}

// A fallback that is written by hand.
Tensor Sigmoid(const Tensor& self) { return self.cpu().sigmoid().to(self.device()); }

// An op that torch does not have.
Tensor SquaredRelu(const Tensor& self) {
  return Unary("squared_relu", self, [](float x) { return Rectified(x) * Rectified(x); });
}

// The pipeline has no case for this overload, and `opgate explain` says so.
Tensor ScaledSquaredRelu(const Tensor& self, double scale) {
  Tensor out = SquaredRelu(self);
  return Launch("squared_relu", out, [&](int64_t n) { return scale * Load(out, n); });
}

TORCH_LIBRARY_IMPL(aten, PrivateUse1, library) {
  library.impl("add.out", AddOut);
  library.impl("relu", Relu);
  library.impl("relu_", ReluInPlace);
  library.impl("threshold_backward.grad_input", ThresholdBackwardOut);
  library.impl("silu", Silu);
  library.impl("masked_select", MaskedSelect);
  library.impl("tanh", Tanh);
  library.impl("sigmoid", Sigmoid);
}

TORCH_LIBRARY(example, library) {
  library.def("squared_relu(Tensor self) -> Tensor");
  library.impl("squared_relu", c10::DispatchKey::PrivateUse1, SquaredRelu);
  library.def("squared_relu.scaled(Tensor self, float scale) -> Tensor");
  library.impl("squared_relu.scaled", c10::DispatchKey::PrivateUse1, ScaledSquaredRelu);
}

// These have no gradient. Older versions of torch refuse a device's custom op that says nothing of autograd.
TORCH_LIBRARY_IMPL(example, AutogradPrivateUse1, library) {
  library.impl("squared_relu", torch::CppFunction::makeFallthrough());
  library.impl("squared_relu.scaled", torch::CppFunction::makeFallthrough());
}

TORCH_LIBRARY_IMPL(_, PrivateUse1, library) { library.fallback(torch::CppFunction::makeFromBoxedFunction<FallBack>()); }

}  // namespace example
