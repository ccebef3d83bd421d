// Lets Python tamper with what a registered Paddle kernel has done, on any device whose memory is the host's.
#include <strings.h>

#include <mutex>
#include <sstream>

#include "paddle/phi/core/dense_tensor.h"
#include "paddle/phi/core/device_context.h"
#include "paddle/phi/core/kernel_context.h"
#include "paddle/phi/core/kernel_factory.h"

namespace {

using phi::DenseTensor;
using Inputs = std::vector<const DenseTensor*>;

struct Memory {
  const void* data;
  int64_t count;
  int64_t offset;
};

// Takes the inputs, then the output, and then what the output's memory held before the kernel ran.
using Fault = void (*)(const Memory* tensors, int count);

struct Plant {
  Fault fault;
  void* eager;
};
std::vector<Plant> plants;
constexpr size_t kMaxPlants = 32;

template <class Kernel>
void Run(size_t n, const phi::DeviceContext& device, Inputs tensors, DenseTensor* out, const Kernel& kernel) {
  static auto& kept = *new std::vector<std::shared_ptr<phi::Allocation>>;  // a fault may remember an address
  static std::mutex mutex;
  if (out->numel() <= 0) return kernel();
  const char* start = static_cast<char*>(device.Alloc(out, out->dtype()));
  const std::string before(start, out->numel() * phi::SizeOf(out->dtype()));
  kernel();
  std::lock_guard lock(mutex);
  tensors.push_back(out);
  std::vector<Memory> memory;
  for (const DenseTensor* tensor : tensors) {
    kept.push_back(tensor->Holder());
    memory.push_back({tensor->data(), tensor->numel(), int64_t(tensor->meta().offset)});
  }
  memory.push_back({before.data(), out->numel(), 0});
  plants[n].fault(memory.data(), memory.size());
}

template <size_t n, class... Input>
void Eager(const phi::DeviceContext& device, const Input&... inputs, DenseTensor* out) {
  const auto inner = reinterpret_cast<decltype(&Eager<n, Input...>)>(plants[n].eager);
  Run(n, device, {&inputs...}, out, [&] { inner(device, inputs..., out); });
}

template <class... Input, size_t... n>
void* EagerEntry(size_t number, std::index_sequence<n...>) {
  using Entry = void (*)(const phi::DeviceContext&, const Input&..., DenseTensor*);
  const Entry entries[] = {&Eager<n, Input...>...};
  return reinterpret_cast<void*>(entries[number]);
}

void Wrap(phi::Kernel& kernel, Fault fault) {
  const size_t n = plants.size();
  const size_t count = kernel.args_def().input_defs().size();
  const auto all = std::make_index_sequence<kMaxPlants>();
  plants.push_back({fault, kernel.variadic_fn_});
  kernel.variadic_fn_ = count == 1 ? EagerEntry<DenseTensor>(n, all) : EagerEntry<DenseTensor, DenseTensor>(n, all);
  kernel.fn_ = [n, count, inner = kernel.fn_](phi::KernelContext* context) {
    Inputs inputs;
    for (size_t position = 0; position < count; ++position) inputs.push_back(&context->InputAt<DenseTensor>(position));
    Run(n, *context->dev_ctx_, inputs, context->MutableOutputAt<DenseTensor>(0), [&] { inner(context); });
  };
}

}  // namespace

// The kernel has one or two inputs, one output and no attributes. Returns whether it was found.
extern "C" bool plant(const char* op, const char* backend, const char* dtype, Fault fault) {
  for (auto& [key, kernel] : phi::KernelFactory::Instance().kernels()[op]) {
    std::ostringstream name;
    name << key.backend();
    if (strcasecmp(name.str().c_str(), backend) || phi::DataTypeToString(key.dtype()) != dtype) continue;
    Wrap(kernel, fault);
    return true;
  }
  return false;
}
