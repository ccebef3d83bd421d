// What the witness needs to know of one overload, worked out once. Included by witness.cc.
#pragma once
#include <ATen/core/dispatch/Dispatcher.h>

#include <cstring>
#include <deque>
#include <mutex>
#include <set>
#include <string>
#include <unordered_map>

#include "portable.h"

namespace {

enum class Role {
  kCompute,
  kFrontDoor,   // composite, and yet the only name under which every device's kernel is reached
  kView,
  kCopy,
  kAllocation,
  kScalarRead,  // as in `item()`
  kToCpu,       // the mark of at::native::cpu_fallback
};

struct Overload {
  c10::OperatorHandle handle;
  std::string name;  // aten::add_.Tensor
  int op;            // one number for all overloads of an op, in place or not
  Role role;
  bool is_aten;
  bool is_pointwise;
  bool only_fills;              // it gives zeros, as a kernel may want for a start
  size_t source;                // of a copy: the argument that it reads
  std::vector<bool> is_out;     // for each argument
  std::vector<bool> in_place;   // for each return: whether it is an argument that was written to
  std::vector<size_t> written;  // the arguments that are written to and not returned; they follow the returns
  int tensor_outputs;           // a list counts as two
  std::optional<size_t> layout;  // the argument that may ask for a sparse result
  std::string op_name;           // as in a cell: add
  std::vector<bool> is_written;  // for each argument
  std::vector<size_t> statistics;  // the arguments that a batch norm updates, although its schema does not say so
};

std::mutex mutex;  // guards all that threads share
std::deque<Overload> overloads;
std::unordered_map<std::string, int> op_numbers;
std::atomic<int> generation;  // grows when an op is removed, whose schema's address may then be used again

std::string OpName(std::string name) {
  if (EndsWith(name, "_") && !EndsWith(name, "__")) name.pop_back();
  return StartsWith(name, "aten::") ? name.substr(strlen("aten::")) : name;
}

int OpNumber(const std::string& name) { return op_numbers.emplace(OpName(name), op_numbers.size()).first->second; }

Role RoleOf(const c10::FunctionSchema& schema) {
  static const std::unordered_map<std::string, Role> known = {
      {"aten::convolution", Role::kFrontDoor},
      {"aten::convolution_backward", Role::kFrontDoor},
      {"aten::_unsafe_view", Role::kView},
      {"aten::copy_", Role::kCopy},
      {"aten::_copy_from", Role::kCopy},
      {"aten::_copy_from_and_resize", Role::kCopy},
      {"aten::_to_copy", Role::kCopy},
      {"aten::clone", Role::kCopy},
      {"aten::empty", Role::kAllocation},
      {"aten::empty_like", Role::kAllocation},
      {"aten::empty_strided", Role::kAllocation},
      {"aten::empty_permuted", Role::kAllocation},
      {"aten::new_empty", Role::kAllocation},
      {"aten::new_empty_strided", Role::kAllocation},
      {"aten::resize_", Role::kAllocation},
      {"aten::resize_as_", Role::kAllocation},
      {"aten::set_", Role::kAllocation},
      {"aten::record_stream", Role::kAllocation},
      {"aten::_has_compatible_shallow_copy_type", Role::kAllocation},
      {"aten::item", Role::kScalarRead},
      {"aten::is_nonzero", Role::kScalarRead},
      {"aten::_local_scalar_dense", Role::kScalarRead},
      {"aten::_to_cpu", Role::kToCpu},
  };
  if (const auto found = known.find(schema.name()); found != known.end()) return found->second;
  const auto* alias = schema.returns().empty() ? nullptr : schema.returns()[0].alias_info();
  return alias && !alias->isWrite() ? Role::kView : Role::kCompute;
}

bool IsWritten(const c10::Argument& argument) { return argument.alias_info() && argument.alias_info()->isWrite(); }

int TensorsIn(const c10::Argument& argument) {
  const auto type = argument.type()->str();
  if (type.find("Tensor") == std::string::npos) return 0;
  return type.find('[') == std::string::npos ? 1 : 2;
}

Overload Describe(const c10::OperatorHandle& handle) {
  const auto& schema = handle.schema();
  Overload overload{handle, c10::toString(handle.operator_name()), OpNumber(schema.name()), RoleOf(schema)};
  overload.is_aten = StartsWith(schema.name(), "aten::");
  overload.op_name = OpName(schema.name());
  overload.is_pointwise = handle.hasTag(at::Tag::pointwise);
  const std::set<std::string> filling = {"aten::zero_", "aten::zeros", "aten::zeros_like", "aten::new_zeros"};
  overload.only_fills = filling.count(schema.name());
  overload.source = schema.name() == "aten::copy_" ? 1 : 0;
  if (handle.hasTag(at::Tag::inplace_view) && overload.role == Role::kCompute) overload.role = Role::kView;
  for (const auto& result : schema.returns()) {
    // _copy_from returns its destination, and its schema does not say so.
    overload.in_place.push_back(IsWritten(result) || StartsWith(schema.name(), "aten::_copy_from"));
    overload.tensor_outputs += TensorsIn(result);
  }
  for (const auto& argument : schema.arguments()) {
    const auto returns_it = [&](const c10::Argument& result) {
      return IsWritten(result) && result.alias_info()->beforeSets() == argument.alias_info()->beforeSets();
    };
    if (IsWritten(argument) && !AnyOf(schema.returns(), returns_it)) {
      overload.written.push_back(overload.is_out.size());
      overload.tensor_outputs += TensorsIn(argument);
    }
    const bool is_statistic = argument.name() == "running_mean" || argument.name() == "running_var";
    if (is_statistic && !IsWritten(argument) && schema.name().find("backward") == std::string::npos) {
      overload.statistics.push_back(overload.is_out.size());
    }
    if (argument.name() == "layout") overload.layout = overload.is_out.size();
    overload.is_written.push_back(IsWritten(argument));
    overload.is_out.push_back(IsWritten(argument) && (argument.is_out() || argument.name() == "out"));
  }
  return overload;
}

const Overload* OverloadOf(const c10::FunctionSchema& schema) {
  thread_local std::unordered_map<const c10::FunctionSchema*, const Overload*> known;
  thread_local int known_at = 0;
  if (known_at != generation) {
    known.clear();
    known_at = generation;
  }
  auto& found = known[&schema];
  if (found) return found;
  const auto handle = c10::Dispatcher::singleton().findSchema(schema.operator_name());
  if (!handle) return nullptr;
  std::lock_guard lock(mutex);
  return found = &overloads.emplace_back(Describe(*handle));
}

struct RemovalListener : c10::OpRegistrationListener {
  void onOperatorRegistered(const c10::OperatorHandle&) override {}
  void onOperatorDeregistered(const c10::OperatorHandle&) override { ++generation; }
};

template <class Visit>
void ForEachTensor(const c10::IValue& value, const Visit& visit) {
  if (value.isTensor()) {
    if (value.toTensor().defined()) visit(value.toTensor());
  } else if (value.isTensorList() || value.isOptionalTensorList()) {
    for (const auto& item : value.toListRef()) ForEachTensor(item, visit);
  }
}

}  // namespace
