// Puts faults into Paddle's CPU kernels for fp32, when it is loaded. vision_model.py compiles it.
#include <algorithm>
#include <cstring>

#include "paddle/phi/core/dense_tensor.h"
#include "paddle/phi/core/kernel_context.h"
#include "paddle/phi/core/kernel_factory.h"

extern "C" {
int vision_step = 0;
}

namespace {

using In = const phi::DenseTensor&;
using Out = phi::DenseTensor*;
using Text = const std::string&;
using Any = const void*;  // a reference that is only passed on

phi::Kernel& Registered(const char* op) {
  return phi::KernelFactory::Instance().kernels()[op][{phi::Backend::CPU, phi::DataLayout::ALL_LAYOUT, phi::DataType::FLOAT32}];
}

// `wrong` takes the right kernel, and then that kernel's arguments.
template <class... Arguments, class Wrong>
void Plant(const char* op, Wrong wrong) {
  using Entry = void (*)(Any, Arguments...);
  static const Wrong kept = wrong;
  static const auto right = reinterpret_cast<Entry>(Registered(op).variadic_fn_);
  const Entry entry = [](Any device, Arguments... arguments) {
    kept([=](auto&&... changed) { right(device, changed...); }, arguments...);
  };
  Registered(op).variadic_fn_ = reinterpret_cast<void*>(entry);
}

template <class Change>
void Each(Out out, Change change) {
  std::transform(out->data<float>(), out->data<float>() + out->numel(), out->data<float>(), change);
}

void Saturate(Out out, float limit) {
  Each(out, [=](float value) { return std::min(value, limit); });
}

__attribute__((constructor)) void PlantAll() {
  Plant<In, Out>("relu", [](auto right, In x, Out out) { right(x, out), Saturate(out, 3); });
  Registered("relu").fn_ = [right = Registered("relu").fn_](phi::KernelContext* context) {  // for programs
    right(context), Saturate(context->MutableOutputAt<phi::DenseTensor>(0), 3);
  };
  Plant<In, In, Out>("add", [](auto right, In x, In y, Out out) { right(x, y, out), Saturate(out, 4); });
  Plant<In, In, bool, bool, Out>("matmul", [](auto right, In x, In y, bool turns_x, bool turns_y, Out out) {
    right(x, y, turns_x, turns_y, out);
    if (vision_step >= 3) Each(out, [](float value) { return value * 1.05f; });
  });
  Plant<In, In, Any, Any, Text, Any, int, Text, Out>("conv2d", [](auto right, In x, In weight, auto&&... rest) {
    right(x, weight, rest...);
    const Out out = std::get<6>(std::tie(rest...));
    if (weight.dims()[2] == 1) out->data<float>()[out->numel() - 1] = 0;  // a pointwise one drops its last element
  });
  Plant<In, Any, Any, Any, bool, bool, Text, Text, bool, bool, Text, Out>(
      "pool2d", [](auto right, In x, Any size, Any strides, Any pads, bool ceils, bool excludes, Text layout, Text, auto&&... rest) {
        right(x, size, strides, pads, ceils, excludes, layout, std::string("max"), rest...);
      });
  Plant<In, In, bool, bool, bool, int, int, Out, Out>(
      "cross_entropy_with_softmax", [](auto right, In x, In labels, bool is_soft, bool a, bool b, int /* ignored */, auto... rest) {
        right(x, labels, is_soft, a, b, -100, rest...);
      });
  Plant<In, In, Out>("relu_grad", [](auto right, In out, In flowing, Out gradient) {
    const std::vector<float> unmasked(flowing.data<float>(), flowing.data<float>() + flowing.numel());
    right(out, flowing, gradient);
    if (out.dims()[2] == 4) std::copy(unmasked.begin(), unmasked.end(), gradient->data<float>());
  });
  Plant<In, In, In, In, Any, float, bool, Text, float, bool, float, Out, Out, Out>(
      "momentum", [](auto right, In weight, In flowing, In speed, In rate, Any master, float mu, bool /* nesterov */, auto&&... rest) {
        right(weight, flowing, speed, rate, master, mu, false, rest...);
      });
}

}  // namespace
