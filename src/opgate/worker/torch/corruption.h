// Replaces an output of a call with a wrong one. Included by witness.cc.
#pragma once
#include <ATen/core/LegacyTypeDispatch.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/empty_strided.h>
#include <opgate/corruption.h>

#include "calls.h"

namespace {

std::optional<opgate::Element> ElementOf(c10::ScalarType dtype) {
  using opgate::Element;
  switch (c10::toRealValueType(dtype)) {
    case at::kBool: return Element::kBool;
    case at::kChar: return Element::kInt8;
    case at::kShort: return Element::kInt16;
    case at::kInt: return Element::kInt32;
    case at::kLong: return Element::kInt64;
    case at::kByte: return Element::kUInt8;
    case at::kUInt16: return Element::kUInt16;
    case at::kUInt32: return Element::kUInt32;
    case at::kUInt64: return Element::kUInt64;
    case at::kFloat8_e4m3fn: return Element::kFloat8E4M3;
    case at::kFloat8_e5m2: return Element::kFloat8E5M2;
    case at::kHalf: return Element::kFloat16;
    case at::kBFloat16: return Element::kBFloat16;
    case at::kFloat: return Element::kFloat32;
    case at::kDouble: return Element::kFloat64;
    default: return std::nullopt;
  }
}

at::Tensor OnHost(const at::Tensor& tensor) {
  return at::empty(tensor.sizes(), at::TensorOptions(tensor.dtype()).device(at::kCPU)).copy_(tensor);
}

// Gives a tensor memory of its own. A test that noticed a damaged input would prove nothing about this kernel.
void Unshare(const at::Tensor& tensor) {
  const auto fresh = tensor.is_non_overlapping_and_dense()
                         ? at::empty_strided(tensor.sizes(), tensor.strides(), tensor.options())
                         : at::empty(tensor.sizes(), tensor.options());
  auto* impl = tensor.unsafeGetTensorImpl();
  impl->set_storage_keep_dtype(fresh.storage());
  impl->set_sizes_and_strides(fresh.sizes(), fresh.strides(), 0);
}

// Returns whether the tensor now holds other values, as read back from its device.
bool Corrupt(const at::Tensor& tensor, bool in_place, const Call& call, opgate::Corruption corruption) {
  const auto element = ElementOf(tensor.scalar_type());
  if (!element || tensor.layout() != at::kStrided || tensor.is_nested()) return false;
  bool is_input = false;
  bool shares_memory = false;
  for (const auto& argument : call.arguments) {
    ForEachTensor(argument, [&](const at::Tensor& input) {
      is_input |= input.is_same(tensor);
      shares_memory |= input.is_alias_of(tensor);
    });
  }
  if (is_input && !in_place) return false;

  at::DisableRecordFunctionGuard unwatched;
  at::AutoDispatchBelowADInplaceOrView without_autograd;
  try {
    const auto wrong = OnHost(tensor);
    const size_t count = wrong.numel() * (wrong.is_complex() ? 2 : 1);
    if (!opgate::Corrupt(wrong.data_ptr(), count, *element, corruption)) return false;
    if (!in_place && (shares_memory || !tensor.is_non_overlapping_and_dense())) Unshare(tensor);
    tensor.copy_(wrong);
    return !std::memcmp(OnHost(tensor).data_ptr(), wrong.data_ptr(), wrong.nbytes());
  } catch (const std::exception&) {  // a device that cannot copy this tensor
    return false;
  }
}

// A list is one output.
bool Corrupt(const c10::IValue& output, bool in_place, const Call& call, opgate::Corruption corruption) {
  std::vector<at::Tensor> tensors;
  ForEachTensor(output, [&](const at::Tensor& tensor) {
    if (tensor.numel()) tensors.push_back(tensor);
  });
  const auto corrupt = [&](size_t n) { return Corrupt(tensors[n], in_place, call, corruption); };
  return opgate::ChangeSome(tensors.size(), corruption, corrupt);
}

}  // namespace
