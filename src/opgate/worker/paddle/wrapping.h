// Wraps both entry points of every kernel, as witness.cc does, and each custom op. The file that includes this defines
// `Observe`, which is given every call.
#pragma once
#include <deque>

#include "arguments.h"
#include "custom_ops.h"

namespace {

struct Kernel {
  size_t number;
  std::string op;
  std::string dtype;  // a custom op has none
  phi::KernelKey key;
  phi::KernelArgsDef description;
  void* eager_entry = nullptr;
  std::optional<Slots> eager_slots;
  paddle::KernelFunc custom_entry = nullptr;
  bool is_custom_gradient = false;
  std::vector<bool> takes_list;  // for each input of a custom op
  std::vector<size_t> outputs;   // the positions of those to write. A gradient has one for each forward input
};

std::deque<Kernel> kernels;

// The tensors of each output, where null is one that the caller does not want.
using OutputLists = std::vector<std::vector<phi::TensorBase*>>;

OutputLists OutputListsOf(phi::KernelContext& context) {
  OutputLists lists;
  for (const auto& [first, end] : context.output_range_) {
    lists.emplace_back();
    for (size_t n = first; n < size_t(end) && n < context.OutputsSize(); ++n) lists.back().push_back(context.outputs_[n]);
  }
  return lists;
}

OutputLists OutputListsOf(const Slots& slots, void* const* values) {
  OutputLists lists;
  for (const Argument& output : slots.outputs) {
    void* value = values[output.slot];
    if (output.kind == Argument::kList) {
      const auto& tensors = *static_cast<std::vector<phi::DenseTensor*>*>(value);
      lists.emplace_back(tensors.begin(), tensors.end());
    } else {
      lists.push_back({output.kind == Argument::kDense ? static_cast<phi::DenseTensor*>(value) : nullptr});
    }
  }
  return lists;
}

// A call that is about to run. That of a custom op has its outputs only afterwards, and may learn its dtype from them.
struct Invocation {
  const Kernel& kernel;
  std::string dtype;
  OutputLists outputs;
  std::function<void(Draft&, const Viewer&)> describe;
  std::function<void()> run;
  bool is_eager = false;

  Draft Described(const Viewer& view, bool is_optional = false) const {
    Draft draft(kernel.op, "", is_optional);
    try {
      describe(draft, view);
    } catch (const std::exception&) {  // the kernel will say what is wrong, if anything is
      draft.Refuse("an argument cannot be read");
    }
    draft.Distinguish(kernel.dtype);
    return draft;
  }

  opgate::OutputViews Results(const Viewer& view) const {
    opgate::OutputViews views;
    for (const auto& tensors : outputs) {
      auto& output = views.emplace_back();
      for (const phi::TensorBase* tensor : tensors) {
        output.emplace_back();
        if (!tensor || !phi::DenseTensor::classof(tensor) || !tensor->has_allocation()) continue;
        output.back() = view(static_cast<const phi::DenseTensor&>(*tensor));
      }
    }
    return views;
  }
};

// It must call `run` once.
void Observe(const Invocation& call);

template <class... Types>
void DescribeAny(Draft& draft, const paddle::any& value) {
  const auto describe = [&](const auto* typed) { return typed && (Attribute{draft}(*typed), true); };
  if (!(describe(paddle::any_cast<Types>(&value)) || ...)) draft.Refuse("it has an attribute of an unknown type");
}

void RunCustomOp(const Kernel& kernel, CustomContext* context) {
  const TensorLists inputs = CustomInputs(*context);
  auto main = MainTensors(inputs);
  Invocation call{kernel, main.empty() ? "" : TextOf(main[0]->dtype())};
  call.describe = [&](Draft& draft, const Viewer& view) {
    const auto describe = [&](const phi::TensorBase* tensor) { DescribeTensor(draft, tensor, view); };
    for (size_t position = 0; position < inputs.size(); ++position) {
      const auto& tensors = inputs[position];
      if (tensors.empty() || !tensors[0]) draft.Null();
      else if (kernel.takes_list.at(position)) draft.List(tensors, describe);
      else describe(tensors[0]);
    }
    for (const auto& value : context->attrs_) {
      using std::string, std::vector;
      DescribeAny<bool, int, int64_t, float, double, string, vector<int>, vector<int64_t>, vector<float>, vector<string>>(
          draft, value);
    }
  };
  call.run = [&] {
    kernel.custom_entry(context);
    const TensorLists outputs = CustomOutputs(*context);
    if (call.dtype.empty() && !(main = MainTensors(outputs)).empty()) call.dtype = TextOf(main[0]->dtype());
    for (const size_t position : kernel.outputs) {
      auto& list = call.outputs.emplace_back();
      if (position < outputs.size()) list.assign(outputs[position].begin(), outputs[position].end());
    }
  };
  Observe(call);
}

template <size_t>
using Slot = void*;

void* Bits(double number) {
  void* bits;
  std::memcpy(&bits, &number, sizeof bits);
  return bits;
}

template <size_t... N>
void Diverted(REGISTER_PARAMETERS, FLOAT_PARAMETERS, size_t n, void* /* caller */, Slot<N>... stack) {
  void* const values[] = {REGISTERS, stack..., Bits(f0), Bits(f1), Bits(f2), Bits(f3),
                          Bits(f4),  Bits(f5), Bits(f6), Bits(f7)};
  const Kernel& kernel = kernels[n];
  if (kernel.custom_entry) return RunCustomOp(kernel, static_cast<CustomContext*>(r0));
  const auto describe = [&](Draft& draft, const Viewer& view) {
    if (!kernel.eager_slots) return draft.Refuse("its arguments cannot be located");
    Describe(draft, kernel.description, *kernel.eager_slots, values, view);
  };
  using Entry = void (*)(REGISTER_PARAMETERS, FLOAT_PARAMETERS, Slot<N>...);
  const auto run = [&] { reinterpret_cast<Entry>(kernel.eager_entry)(REGISTERS, FLOATS, stack...); };
  OutputLists outputs = kernel.eager_slots ? OutputListsOf(*kernel.eager_slots, values) : OutputLists();
  Observe({kernel, kernel.dtype, std::move(outputs), describe, std::ref(run), true});
}

template <size_t... N>
void* AddressOfDiverted(std::index_sequence<N...>) {
  return reinterpret_cast<void*>(&Diverted<N...>);
}

// What the executors call in a kernel's place.
struct ExecutorEntry {
  const Kernel& kernel;
  bool is_old;
  phi::KernelFn inner;

  void operator()(phi::KernelContext* context) const {
    const auto describe = [&](Draft& draft, const Viewer& view) {
      if (is_old) return draft.Refuse("it is an operator of the old kind, which reads its arguments by name");
      Describe(draft, kernel.description, *context, view);
    };
    Observe({kernel, kernel.dtype, is_old ? OutputLists() : OutputListsOf(*context), describe, [&] { inner(context); }});
  }
};

bool IsStub(const void* entry) { return entry >= opgate_stubs && entry < opgate_stubs + MAX_KERNELS * STUB_BYTES; }

bool IsWrapped(const phi::Kernel& registered) {
  return (!registered.fn_ || registered.fn_.target<ExecutorEntry>()) &&
         (!registered.variadic_fn_ || IsStub(registered.variadic_fn_));
}

void Wrap(const Kernel& kernel, phi::Kernel& registered) {
  const bool is_old = registered.GetKernelRegisteredType() == phi::KernelRegisteredType::STRUCTURE;
  if (registered.fn_) registered.fn_ = ExecutorEntry{kernel, is_old, std::move(registered.fn_)};
  if (registered.variadic_fn_) {
    opgate_targets[kernel.number] = opgate_divert;
    registered.variadic_fn_ = opgate_stubs + kernel.number * STUB_BYTES;
  }
}

// Wraps the kernels that are new or were replaced, and returns whether there were enough stubs.
bool WrapKernels() {
  opgate_diverted = AddressOfDiverted(std::make_index_sequence<kStackSlots>());
  for (auto& [op, by_key] : phi::KernelFactory::Instance().kernels()) {
    for (auto& [key, registered] : by_key) {
      if (IsWrapped(registered)) continue;
      if (kernels.size() == MAX_KERNELS) return false;
      const auto& description = registered.args_def();
      kernels.push_back(
          {kernels.size(), op, TextOf(key.dtype()), key, description, registered.variadic_fn_, Locate(description)});
      Wrap(kernels.back(), registered);
    }
  }
  return true;
}

// `X@VECTOR@GRAD` and `X@OPTIONAL` are both about `X`.
std::string Stem(const std::string& name) { return name.substr(0, name.find('@')); }

paddle::KernelFunc WrapCustomOp(const paddle::OpMetaInfo& op, const paddle::OpMetaInfo& forward) {
  const size_t n = kernels.size();
  if (n == MAX_KERNELS) return op.kernel_fn_;
  const bool is_gradient = &op != &forward;
  Kernel& kernel = kernels.emplace_back();
  kernel.number = n;
  kernel.op = "custom::" + op.name_;
  kernel.is_custom_gradient = is_gradient;
  kernel.custom_entry = op.kernel_fn_;
  for (const auto& input : op.inputs_) {
    kernel.takes_list.push_back(input.find(paddle::kTensorVectorSuffix) != std::string::npos);
  }
  for (const auto& name : is_gradient ? forward.inputs_ : op.outputs_) {
    const auto is_it = [&](const auto& output) { return is_gradient ? Stem(output) == Stem(name) : output == name; };
    kernel.outputs.push_back(std::find_if(op.outputs_.begin(), op.outputs_.end(), is_it) - op.outputs_.begin());
  }
  opgate_targets[n] = opgate_divert;
  return reinterpret_cast<paddle::KernelFunc>(opgate_stubs + n * STUB_BYTES);
}

}  // namespace

// Wraps the custom ops that are new.
API void opgate_wrap_custom_ops() { WrapCustomOps(WrapCustomOp); }
