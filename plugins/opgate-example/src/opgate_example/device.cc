// A Paddle custom device whose cards are host memory. It is not hardware.
#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <cstring>
#include <numeric>

#include "paddle/phi/backends/custom/custom_context.h"
#include "paddle/phi/backends/device_ext.h"
#include "paddle/phi/core/dense_tensor.h"
#include "paddle/phi/core/kernel_registry.h"

namespace {

int current = 0;

// Like a real runtime, it numbers the cards that it may see from 0.
size_t Count() {
  const char* mask = std::getenv("EXAMPLE_VISIBLE_DEVICES");
  return mask && *mask ? 1 + std::count(mask, mask + std::strlen(mask), ',') : 0;
}

C_Status Copy(C_Device, void* to, const void* from, size_t size) {
  std::memcpy(to, from, size);
  return C_SUCCESS;
}

template <typename T, typename Context>
void Silu(const Context& context, const phi::DenseTensor& x, phi::DenseTensor* out) {
  T* result = context.template Alloc<T>(out);
  for (int64_t n = 0; n < x.numel(); ++n) {
    const float value = static_cast<float>(x.data<T>()[n]);
    result[n] = static_cast<T>(value / (1 + std::exp(-value)));
  }
}

// Wrong on purpose: it ignores `diagonal`.
template <typename T, typename Context>
void Tril(const Context& context, const phi::DenseTensor& x, int diagonal, phi::DenseTensor* out) {
  T* result = context.template Alloc<T>(out);
  const int64_t columns = x.dims()[x.dims().size() - 1], rows = x.dims()[x.dims().size() - 2];
  for (int64_t n = 0; n < x.numel(); ++n) result[n] = n % columns <= n / columns % rows ? x.data<T>()[n] : T(0);
}

}  // namespace

void InitPlugin(CustomRuntimeParams* params) {
  PADDLE_CUSTOM_RUNTIME_CHECK_VERSION(params);
  params->device_type = const_cast<char*>("example");
  params->sub_device_type = const_cast<char*>("v1");
  C_DeviceInterface& api = *params->interface;
  std::memset(&api, 0, sizeof api);
  api.size = sizeof api;
  api.get_device_count = [](size_t* count) { return *count = Count(), C_SUCCESS; };
  api.get_device_list = [](size_t* ids) { return std::iota(ids, ids + Count(), 0), C_SUCCESS; };
  api.set_device = [](C_Device device) { return current = device->id, C_SUCCESS; };
  api.get_device = [](C_Device device) { return device->id = current, C_SUCCESS; };
  api.device_memory_allocate = [](C_Device, void** at, size_t size) {
    return (*at = std::malloc(size)) ? C_SUCCESS : C_FAILED;
  };
  api.device_memory_deallocate = [](C_Device, void* at, size_t) { return std::free(at), C_SUCCESS; };
  api.device_memory_stats = [](C_Device, size_t* total, size_t* free) { return *total = *free = 1 << 28, C_SUCCESS; };
  api.device_min_chunk_size = [](C_Device, size_t* size) { return *size = 64, C_SUCCESS; };
  api.memory_copy_h2d = api.memory_copy_d2h = api.memory_copy_d2d = Copy;
  // Everything is synchronous, so there is never anything to wait for.
  const auto done = [](auto...) { return C_SUCCESS; };
  api.create_event = done, api.record_event = done, api.destroy_event = done, api.synchronize_event = done;
  api.create_stream = done, api.destroy_stream = done, api.synchronize_stream = done, api.stream_wait_event = done;
  api.synchronize_device = done;
}

PD_REGISTER_PLUGIN_KERNEL(silu, example, ALL_LAYOUT, Silu, float, phi::dtype::bfloat16) {}
PD_REGISTER_PLUGIN_KERNEL(tril, example, ALL_LAYOUT, Tril, float) {}
