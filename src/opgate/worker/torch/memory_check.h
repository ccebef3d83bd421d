// Checks that one call of a kernel leaves its inputs alone, and stays inside its outputs. Included by witness.cc.
#pragma once
#include "bands.h"

namespace {

std::string written_unmarked;  // the names of arguments that are written to against their schema, each between commas

bool HasMemory(const at::Tensor& tensor) {
  if (tensor.device().type() != backend.device || !tensor.has_storage()) return false;
  return tensor.numel() && tensor.storage().nbytes();
}

size_t ChecksumOf(const at::Tensor& tensor) {
  int64_t length = 1;
  for (int64_t axis = 0; axis < tensor.dim(); ++axis) length += (tensor.size(axis) - 1) * tensor.stride(axis);
  const int64_t offset = tensor.storage_offset();
  const size_t item = tensor.itemsize();
  TORCH_CHECK((offset + length) * item <= tensor.storage().nbytes());
  if (tensor.is_cpu()) {
    return opgate::Checksum(static_cast<const char*>(tensor.storage().data()) + offset * item, length * item);
  }
  const Unwatched unwatched;
  auto flat = at::empty({0}, tensor.options());  // from the block's start, since a strided copy may itself be at fault
  flat.unsafeGetTensorImpl()->set_storage_keep_dtype(tensor.storage());
  flat.unsafeGetTensorImpl()->set_sizes_contiguous({offset + length});
  const auto on_host = at::empty(flat.sizes(), tensor.options().device(at::kCPU)).zero_().copy_(flat);
  return opgate::Checksum(static_cast<const char*>(on_host.data_ptr()) + offset * item, length * item);
}

// The schemas of some ops do not say what they write: those that torch infers, and those of collectives.
bool SaysWhatItWrites(const Overload& overload) {
  const auto& schema = overload.handle.schema();
  if (StartsWith(schema.name(), "aten::_copy_from") || schema.name().find("c10d") != std::string::npos) return false;
  if (EndsWith(schema.name(), "_") && !EndsWith(schema.name(), "__")) return schema.is_mutable();
  return overload.is_aten || schema.aliasAnalysis() != c10::AliasAnalysisKind::CONSERVATIVE;
}

bool MayBeWritten(const c10::Argument& argument) {
  return IsWritten(argument) || written_unmarked.find(',' + argument.name() + ',') != std::string::npos;
}

bool ShareMemory(const at::Tensor& one, const at::Tensor& other) {
  if (!one.is_cpu()) return one.is_alias_of(other);
  const auto* first = static_cast<const char*>(one.storage().data());
  const auto* second = static_cast<const char*>(other.storage().data());
  return first < second + other.storage().nbytes() && second < first + one.storage().nbytes();
}

struct MemoryCheck {
  struct ReadOnly {
    size_t position;  // among the arguments that hold tensors
    at::Tensor tensor;
    size_t checksum;
  };

  std::vector<ReadOnly> read_only;
  std::set<std::pair<opgate::Place, size_t>> found;
  bool inner_call_wrote = false;  // to an input; only that call is then named

  template <class Step>
  void Attempt(const Step& step) {
    try {
      step();
    } catch (const std::exception&) {  // a device that cannot copy this tensor
      found.emplace(opgate::Place::kUnknown, 0);
    }
  }

  // A band that is damaged before a call begins was damaged by `outer`, the kernel that makes the call.
  void Start(const Overload& overload, c10::ArrayRef<const c10::IValue> arguments, MemoryCheck* outer) {
    if (!SaysWhatItWrites(overload)) found.emplace(opgate::Place::kUnknown, 0);
    const auto& declared = overload.handle.schema().arguments();
    std::vector<at::Tensor> written;
    std::vector<ReadOnly> others;
    size_t position = 0;
    for (size_t n = 0; n < arguments.size() && n < declared.size(); ++n) {
      const bool is_written = !SaysWhatItWrites(overload) || MayBeWritten(declared[n]);
      ForEachTensor(arguments[n], [&](const at::Tensor& tensor) {
        if (HasMemory(tensor)) is_written ? written.push_back(tensor) : others.push_back({position, tensor});
      });
      position += TensorsIn(declared[n]) > 0;
    }
    for (const at::Tensor& tensor : written) {
      const auto damaged = MendBands(tensor);
      if (!damaged || damaged == opgate::Place::kUnknown) continue;
      outer ? void(outer->found.emplace(*damaged, 0)) : memory_watch.ReportOutside(*damaged);
    }
    for (const ReadOnly& input : others) {
      if (AnyOf(written, [&](const at::Tensor& tensor) { return ShareMemory(tensor, input.tensor); })) continue;
      read_only.push_back({input.position, input.tensor, ChecksumOf(input.tensor)});
    }
  }

  void Finish(c10::ArrayRef<const c10::IValue*> outputs) {
    for (const auto& [position, tensor, before] : read_only) {
      const size_t after = inner_call_wrote ? before : ChecksumOf(tensor);
      if (after == before) continue;
      const bool is_read_reliably = after == ChecksumOf(tensor);
      found.emplace(is_read_reliably ? opgate::Place::kInput : opgate::Place::kUnknown, position);
    }
    for (size_t position = 0; position < outputs.size(); ++position) {
      ForEachTensor(*outputs[position], [&](const at::Tensor& tensor) {
        if (tensor.key_set().has(c10::DispatchKey::Python) || !HasMemory(tensor)) return;
        if (AnyOf(read_only, [&](const ReadOnly& input) { return input.tensor.is_alias_of(tensor); })) return;
        if (const auto damaged = MendBands(tensor)) found.emplace(*damaged, position);
      });
    }
  }
};

// Whether a call may run a kernel of the backend that does work.
bool IsWorthChecking(const Call& call) {
  const Role role = call.overload->role;
  if (role != Role::kCompute && role != Role::kFrontDoor && role != Role::kCopy) return false;
  if (!call.is_plain || call.device != backend.device) return false;
  if (call.registration == Registration::kOwn) return true;
  return call.registration == Registration::kExplicitComposite && (role == Role::kFrontDoor || backend.work_counter);
}

void StartMemoryCheck(Call& call, c10::ArrayRef<const c10::IValue> arguments, const std::vector<Call>& outer_calls) {
  if (!memory_watch.is_on || !IsWorthChecking(call)) return;
  MemoryCheck* outer = nullptr;
  for (const Call& outer_call : outer_calls) {
    if (outer_call.memory) outer = outer_call.memory.get();
  }
  call.memory = std::make_shared<MemoryCheck>();
  call.memory->Attempt([&] { call.memory->Start(*call.overload, arguments, outer); });
}

void FinishMemoryCheck(const Call& call, c10::ScalarType dtype, c10::ArrayRef<const c10::IValue*> outputs,
                       const std::vector<Call>& outer_calls) {
  call.memory->Attempt([&] { call.memory->Finish(outputs); });
  call.memory->found.emplace(opgate::Place::kWatched, 0);
  for (const auto& [place, position] : call.memory->found) {
    memory_watch.Report(call.overload->name + ' ' + NameOf(dtype), place, position);
    for (const Call& outer : outer_calls) {
      if (outer.memory && place == opgate::Place::kInput) outer.memory->inner_call_wrote = true;
    }
  }
}

// Gives the result of a device's `empty` a band. Without one, the kernel that fills it is reported as unchecked.
void GuardIfNew(const Call& call, const at::Tensor* output) {
  if (!memory_watch.is_on || !output || output->is_cpu() || !HasMemory(*output)) return;
  const std::string& op = call.overload->op_name;
  if ((op != "empty" && op != "empty_strided") || call.overload->handle.schema().is_mutable()) return;
  try {
    if (!DeviceBlockOf(output->storage())) AddBand(*output);
  } catch (const std::exception&) {
  }
}

}  // namespace
