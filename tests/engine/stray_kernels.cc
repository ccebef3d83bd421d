// Makes some of Paddle's registered kernels write where they must not, on any device whose memory is the host's.
#include <strings.h>

#include <sstream>

#include "paddle/phi/core/dense_tensor.h"
#include "paddle/phi/core/kernel_context.h"
#include "paddle/phi/core/kernel_factory.h"

namespace {

using phi::DenseTensor;
using Fault = void (*)(const DenseTensor& x, DenseTensor* out);

void DamageInput(const DenseTensor& x, DenseTensor*) { *static_cast<char*>(const_cast<void*>(x.data())) ^= 1; }

// Paddle's own allocator rounds a block up, so this harms nothing.
void Overrun(const DenseTensor&, DenseTensor* out) { out->data<float>()[out->numel()] = 0; }

template <Fault fault>
void Plant(phi::Kernel& kernel) {
  using Entry = void (*)(const phi::DeviceContext&, const DenseTensor&, DenseTensor*);
  static const auto eager = reinterpret_cast<Entry>(kernel.variadic_fn_);
  const Entry faulty = [](const phi::DeviceContext& device, const DenseTensor& x, DenseTensor* out) {
    eager(device, x, out);
    fault(x, out);
  };
  kernel.variadic_fn_ = reinterpret_cast<void*>(faulty);
  kernel.fn_ = [inner = kernel.fn_](phi::KernelContext* context) {
    inner(context);
    fault(context->InputAt<DenseTensor>(0), context->MutableOutputAt<DenseTensor>(0));
  };
}

phi::Kernel& Find(const char* op, const char* backend) {
  for (auto& [key, kernel] : phi::KernelFactory::Instance().kernels()[op]) {
    std::ostringstream name;
    name << key.backend();
    if (!strcasecmp(name.str().c_str(), backend) && key.dtype() == phi::DataType::FLOAT32) return kernel;
  }
  throw std::invalid_argument(op);
}

}  // namespace

// Each may be called once, for a unary kernel.
extern "C" void damage_input(const char* op, const char* backend) { Plant<DamageInput>(Find(op, backend)); }
extern "C" void overrun(const char* op, const char* backend) { Plant<Overrun>(Find(op, backend)); }
