// Puts faults into Paddle's CPU kernels for fp32, when it is loaded. vision_model.py compiles it.
#include <algorithm>

#include "paddle/phi/core/kernel_factory.h"
#include "paddle/phi/core/kernel_utils.h"
#include "paddle/phi/kernels/activation_grad_kernel.h"
#include "paddle/phi/kernels/activation_kernel.h"
#include "paddle/phi/kernels/conv_kernel.h"
#include "paddle/phi/kernels/cross_entropy_kernel.h"
#include "paddle/phi/kernels/elementwise_add_kernel.h"
#include "paddle/phi/kernels/matmul_kernel.h"
#include "paddle/phi/kernels/momentum_kernel.h"
#include "paddle/phi/kernels/pool_kernel.h"

extern "C" {
int vision_step = 0;
}

namespace {

using In = const phi::DenseTensor&;
using Out = phi::DenseTensor*;

template <class Wrong, class... Arguments>
struct Planted {
  static inline const Wrong* wrong;
  static inline void (*right)(const phi::DeviceContext&, Arguments...);

  static void Kernel(const phi::CPUContext& device, Arguments... arguments) {
    (*wrong)([&](auto&&... changed) { right(device, changed...); }, arguments...);
  }
};

// `wrong` takes the right kernel, and then that kernel's arguments.
template <class Wrong, class... Arguments>
void Plant(const char* op, void (*)(const phi::CPUContext&, Arguments...), Wrong wrong) {
  using Fault = Planted<Wrong, Arguments...>;
  const phi::KernelKey key(phi::Backend::CPU, phi::DataLayout::ALL_LAYOUT, phi::DataType::FLOAT32);
  phi::Kernel& registered = phi::KernelFactory::Instance().kernels()[op][key];
  Fault::wrong = new Wrong(wrong);
  Fault::right = reinterpret_cast<decltype(Fault::right)>(registered.variadic_fn_);
  registered.fn_ = PHI_KERNEL(Fault::Kernel);
  registered.variadic_fn_ = PHI_VARIADIC_KERNEL(Fault::Kernel);
}

#define LIKE(kernel) decltype(&phi::kernel<float, phi::CPUContext>)()

template <class Change>
void Each(Out out, Change change) {
  std::transform(out->data<float>(), out->data<float>() + out->numel(), out->data<float>(), change);
}

void Saturate(Out out, float limit) {
  Each(out, [=](float value) { return std::min(value, limit); });
}

__attribute__((constructor)) void PlantAll() {
  Plant("relu", LIKE(ReluKernel), [](auto right, In x, Out out) { right(x, out), Saturate(out, 3); });
  Plant("add", LIKE(AddKernel), [](auto right, In x, In y, Out out) { right(x, y, out), Saturate(out, 4); });
  Plant("matmul", LIKE(MatmulKernel), [](auto right, In x, In y, bool turns_x, bool turns_y, Out out) {
    right(x, y, turns_x, turns_y, out);
    if (vision_step >= 3) Each(out, [](float value) { return value * 1.05f; });
  });
  Plant("conv2d", LIKE(ConvKernel), [](auto right, In x, In weight, auto&... rest) {
    right(x, weight, rest...);
    const Out out = std::get<6>(std::tie(rest...));
    if (weight.dims()[2] == 1) out->data<float>()[out->numel() - 1] = 0;  // a pointwise one drops its last element
  });
  Plant("pool2d", LIKE(Pool2dKernel),
        [](auto right, In x, auto& size, auto& strides, auto& pads, bool ceils, bool excludes, auto& layout,
           auto& /* kind */, auto&... rest) { right(x, size, strides, pads, ceils, excludes, layout, "max", rest...); });
  Plant("cross_entropy_with_softmax", LIKE(CrossEntropyWithSoftmaxKernel),
        [](auto right, In x, In labels, bool is_soft, bool uses_softmax, bool is_stable, int /* ignored */, auto... rest) {
          right(x, labels, is_soft, uses_softmax, is_stable, -100, rest...);
        });
  Plant("relu_grad", LIKE(ReluGradKernel), [](auto right, In out, In grad_output, Out gradient) {
    const std::vector<float> unmasked(grad_output.data<float>(), grad_output.data<float>() + grad_output.numel());
    right(out, grad_output, gradient);
    if (out.dims()[2] == 4) std::copy(unmasked.begin(), unmasked.end(), gradient->data<float>());
  });
  Plant("momentum", LIKE(MomentumDenseKernel),
        [](auto right, In weight, In gradient, In speed, In rate, auto& master, float mu, bool /* nesterov */, auto&... rest) {
          right(weight, gradient, speed, rate, master, mu, false, rest...);
        });
}

}  // namespace
