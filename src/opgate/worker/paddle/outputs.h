// Finds the arguments of one call of a kernel, above all its outputs, in the executors and in eager mode.
#pragma once
#include <optional>
#include <vector>

#include "paddle/phi/core/dense_tensor.h"
#include "paddle/phi/core/kernel_context.h"
#include "paddle/phi/core/kernel_factory.h"
#include "stubs.h"

namespace {

struct OutputTensor {
  size_t position;          // the tensors of a list share one
  phi::DenseTensor* dense;  // null for any other kind, which is never looked into
};
using Outputs = std::vector<OutputTensor>;

Outputs OutputsOf(phi::KernelContext* context) {
  Outputs outputs;
  for (size_t position = 0; position < context->output_range_.size(); ++position) {
    const auto [first, end] = context->output_range_[position];
    for (size_t n = first; n < size_t(end) && n < context->OutputsSize(); ++n) {
      phi::TensorBase* tensor = context->MutableOutputAt(n);
      if (!tensor) continue;
      const bool is_dense = phi::DenseTensor::classof(tensor);
      outputs.push_back({position, is_dense ? static_cast<phi::DenseTensor*>(tensor) : nullptr});
    }
  }
  return outputs;
}

// Eager mode calls a kernel by its own signature: the context, the inputs, the attributes, the outputs. Each of
// them takes one register or one stack slot, so the kernel's description says in which of them the outputs are.
struct Argument {
  enum Kind { kDense, kList, kOther } kind;
  size_t slot;  // among the registers, and then the stack slots
};

// Where each argument is. The float registers are numbered from `kFirstFloatSlot`.
struct Slots {
  std::vector<size_t> inputs;
  std::vector<size_t> attributes;
  std::vector<Argument> outputs;
};
constexpr size_t kFirstFloatSlot = kRegisters + kStackSlots;

// Gives nothing if the arguments cannot be located for certain.
std::optional<Slots> Locate(const phi::KernelArgsDef& description) {
  size_t integers = 0;
  size_t floats = 0;
  size_t stack = 0;
  const auto next = [&] { return integers < kRegisters ? integers++ : kRegisters + stack++; };
  const auto next_float = [&] { return floats < kFloatRegisters ? kFirstFloatSlot + floats++ : kRegisters + stack++; };
  Slots slots;
  next();  // the context
  for (size_t n = 0; n < description.input_defs().size(); ++n) slots.inputs.push_back(next());
  for (const auto& attribute : description.attribute_defs()) {
    const auto type = attribute.type_index;
    if (type == phi::AttributeType::PLACE) return {};  // by value, and wider than a register
    const bool is_float = type == phi::AttributeType::FLOAT32 || type == phi::AttributeType::FLOAT64;
    slots.attributes.push_back(is_float ? next_float() : next());
  }
  for (const auto& output : description.output_defs()) {
    auto kind = Argument::kOther;
    if (output.type_index == typeid(phi::DenseTensor*)) kind = Argument::kDense;
    if (output.type_index == typeid(std::vector<phi::DenseTensor*>)) kind = Argument::kList;
    slots.outputs.push_back({kind, next()});
  }
  if (stack > kStackSlots) return {};
  return slots;
}

// Call this before the kernel, which may move from a list.
Outputs OutputsOf(const std::vector<Argument>& arguments, void* const* slots) {
  Outputs outputs;
  for (size_t position = 0; position < arguments.size(); ++position) {
    void* value = slots[arguments[position].slot];
    if (!value) continue;
    switch (arguments[position].kind) {
      case Argument::kDense:
        outputs.push_back({position, static_cast<phi::DenseTensor*>(value)});
        break;
      case Argument::kList:
        for (auto* tensor : *static_cast<std::vector<phi::DenseTensor*>*>(value)) {
          if (tensor) outputs.push_back({position, tensor});
        }
        break;
      case Argument::kOther:
        outputs.push_back({position, nullptr});
    }
  }
  return outputs;
}

}  // namespace
