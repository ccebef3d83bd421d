// Kernels that do nothing, under the names of those that a CPU build of Paddle lacks.
#include <string>

#include "paddle/phi/core/dense_tensor.h"
#include "paddle/phi/core/kernel_factory.h"

#define API extern "C" __attribute__((visibility("default")))

namespace {
// Eager mode looks up each input's description by its position, and never counts them.
constexpr int kArguments = 32;
int calls = 0;

// The caller cleans up the arguments, so this one function serves every signature.
void Count() { ++calls; }
}  // namespace

// Registers a CPU kernel of this name in each dtype.
API void add_stub(const char* name) {
  for (int number = 1; number < static_cast<int>(phi::DataType::NUM_DATA_TYPES); ++number) {
    const auto dtype = static_cast<phi::DataType>(number);
    phi::Kernel kernel([](phi::KernelContext*) { Count(); }, reinterpret_cast<void*>(&Count));
    for (int position = 0; position < kArguments; ++position) {
      auto* arguments = kernel.mutable_args_def();
      arguments->AppendInput(phi::Backend::CPU, phi::DataLayout::ALL_LAYOUT, dtype, typeid(const phi::DenseTensor&));
      arguments->AppendOutput(phi::Backend::CPU, phi::DataLayout::ALL_LAYOUT, dtype, typeid(phi::DenseTensor*));
    }
    const phi::KernelKey key(phi::Backend::CPU, phi::DataLayout::ALL_LAYOUT, dtype);
    phi::KernelFactory::Instance().kernels()[name][key] = kernel;
  }
}

// How many stubs have been called.
API int stub_calls() { return calls; }
