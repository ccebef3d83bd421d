// Replaces a kernel's outputs with wrong ones. Included by witness.cc.
#include <algorithm>
#include <cstring>
#include <vector>

#include "paddle/phi/backends/context_pool.h"
#include "paddle/phi/common/memory_utils.h"
#include "paddle/phi/core/dense_tensor.h"
#include "paddle/phi/core/kernel_context.h"
#include "paddle/phi/core/kernel_factory.h"

namespace {

bool changed = false;

// The bits of 1, little-endian.
uint64_t One(phi::DataType dtype) {
  switch (dtype) {
    case phi::DataType::FLOAT16: return 0x3C00;
    case phi::DataType::BFLOAT16: return 0x3F80;
    case phi::DataType::FLOAT32: case phi::DataType::COMPLEX64: return 0x3F800000;
    case phi::DataType::FLOAT64: case phi::DataType::COMPLEX128: return 0x3FF0000000000000;
    default: return 1;
  }
}

// Zeros, or ones where the output is all zeros. The wrong values go into new memory: the old may be an input's
// too, and a test that noticed a damaged input would prove nothing about this kernel.
void Corrupt(phi::TensorBase* output) {
  if (!output || !phi::DenseTensor::classof(output) || !output->initialized() || output->numel() <= 0) return;
  auto& tensor = *static_cast<phi::DenseTensor*>(output);
  const size_t size = tensor.holder_->size(), item = phi::SizeOf(tensor.dtype());
  if (!size || !item) return;
  const phi::Place place = tensor.place(), host = phi::CPUPlace();
  phi::DeviceContextPool::Instance().Get(place)->Wait();
  std::vector<unsigned char> bytes(size);
  phi::memory_utils::Copy(host, bytes.data(), place, tensor.holder_->ptr(), size);

  const uint64_t one = One(tensor.dtype());
  const size_t start = tensor.meta().offset, end = std::min(size, start + tensor.numel() * item);
  bool all_zero = true;
  for (size_t n = start; n < end && all_zero; ++n) {
    const bool holds_sign = one != 1 && (n - start) % item == item - 1;  // -0.0 is zero too
    all_zero = !(bytes[n] & (holds_sign ? 0x7F : 0xFF));
  }
  std::fill(bytes.begin(), bytes.end(), 0);
  for (size_t n = start % item; all_zero && n + item <= size; n += item) {
    std::memcpy(&bytes[n], &one, std::min(item, sizeof one));
  }
  auto fresh = phi::memory_utils::AllocShared(place, size);
  phi::memory_utils::Copy(place, fresh->ptr(), host, bytes.data(), size);
  tensor.holder_ = fresh;
  changed = true;
}

// Eager mode calls a kernel by its own signature: the context, the inputs, the attributes, the outputs. Each of
// them takes one register or one stack slot, so a function that takes all the argument registers and many stack
// slots can pass any call on, and the kernel's description says in which of them the outputs are.
#if defined(__x86_64__)
#define REGISTERS r0, r1, r2, r3, r4, r5
#define REGISTER_PARAMETERS void *r0, void *r1, void *r2, void *r3, void *r4, void *r5
constexpr size_t kRegisters = 6;
#else
#define REGISTERS r0, r1, r2, r3, r4, r5, r6, r7
#define REGISTER_PARAMETERS void *r0, void *r1, void *r2, void *r3, void *r4, void *r5, void *r6, void *r7
constexpr size_t kRegisters = 8;
#endif
constexpr size_t kFloatRegisters = 8, kStackSlots = 96, kDiversions = 8;

struct Diversion {
  void* kernel;
  std::vector<size_t> tensors, lists;  // positions among the registers and then the stack slots
} diversions[kDiversions];

// False if the outputs cannot be located for certain. The kernel is then left alone in eager mode.
bool Locate(const phi::KernelArgsDef& arguments, Diversion* found) {
  size_t integers = 0, floats = 0, stack = 0;
  const auto next = [&] { return integers < kRegisters ? integers++ : kRegisters + stack++; };
  for (size_t n = 0; n < 1 + arguments.input_defs().size(); ++n) next();
  for (const auto& attribute : arguments.attribute_defs()) {
    const auto type = attribute.type_index;
    if (type == phi::AttributeType::PLACE) return false;  // by value, and wider than a register
    if (type != phi::AttributeType::FLOAT32 && type != phi::AttributeType::FLOAT64) next();
    else if (floats++ >= kFloatRegisters) ++stack;
  }
  for (const auto& output : arguments.output_defs()) {
    const size_t position = next();
    if (output.type_index == typeid(phi::DenseTensor*)) found->tensors.push_back(position);
    if (output.type_index == typeid(std::vector<phi::DenseTensor*>)) found->lists.push_back(position);
  }
  return stack <= kStackSlots;
}

template <size_t>
using Slot = void*;

template <size_t D, size_t... N>
void Diverted(REGISTER_PARAMETERS, double f0, double f1, double f2, double f3, double f4, double f5, double f6,
              double f7, Slot<N>... stack) {
  void* const all[] = {REGISTERS, stack...};
  std::vector<phi::DenseTensor*> outputs;
  for (size_t position : diversions[D].tensors) outputs.push_back(static_cast<phi::DenseTensor*>(all[position]));
  for (size_t position : diversions[D].lists) {  // before the call, which may move from the list
    for (auto* each : *static_cast<std::vector<phi::DenseTensor*>*>(all[position])) outputs.push_back(each);
  }
  const auto kernel = reinterpret_cast<decltype(&Diverted<D, N...>)>(diversions[D].kernel);
  kernel(REGISTERS, f0, f1, f2, f3, f4, f5, f6, f7, stack...);
  for (auto* output : outputs) Corrupt(output);
}

template <size_t D, size_t... N>
void* Entry(std::index_sequence<N...>) {
  return reinterpret_cast<void*>(&Diverted<D, N...>);
}

template <size_t... D>
void* Entry(size_t d, std::index_sequence<D...>) {
  void* const entries[] = {Entry<D>(std::make_index_sequence<kStackSlots>())...};
  return entries[d];
}

}  // namespace
