// Records the calls of Paddle's kernels. It wraps both entry points of every kernel, as witness.cc does.
#include <deque>
#include <regex>

#include "arguments.h"
#include "custom_ops.h"
#include "opgate/recording.h"

namespace {

// The executors' own plumbing, and the views that a device without strided tensors does not need.
const std::regex kOptional(
    "contiguous|strided_copy|as_strided|view_(shape|dtype|slice)(_grad)?|fetch(_v2)?|feed|data|shadow_.*|share_.*|"
    "full_int_array|memcpy.*|transfer_layout|onednn_to_paddle_layout");

struct Kernel {
  std::string op;
  std::string dtype;
  phi::KernelArgsDef description;
  Keep keep;
  bool is_optional;
  void* eager_entry;
  std::optional<Slots> eager_slots;
  paddle::KernelFunc custom_entry = nullptr;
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

opgate::OutputViews ViewsOf(const OutputLists& lists) {
  opgate::OutputViews views;
  for (const auto& tensors : lists) {
    auto& output = views.emplace_back();
    for (const phi::TensorBase* tensor : tensors) {
      output.emplace_back();
      if (!tensor || !phi::DenseTensor::classof(tensor) || !tensor->has_allocation()) continue;
      output.back() = ViewOf(static_cast<const phi::DenseTensor&>(*tensor));
    }
  }
  return views;
}

template <class DescribeArguments, class Run>
void Record(const Kernel& kernel, const OutputLists& outputs, const DescribeArguments& describe, const Run& run) {
  Draft draft(kernel.op, "", kernel.is_optional);
  try {
    describe(draft);
  } catch (const std::exception&) {  // the kernel will say what is wrong, if anything is
    draft.Refuse("an argument cannot be read");
  }
  draft.Distinguish(kernel.dtype);
  for (const auto& tensors : outputs) {
    for (const auto* tensor : tensors) draft.Distinguish(tensor ? "+" : "-");
  }
  auto& recording = opgate::Recording::Instance();
  const auto ticket = recording.Begin(draft);
  run();
  recording.End(ticket, kernel.dtype, [&] { return ViewsOf(outputs); });
}

template <class... Types>
void DescribeAny(Draft& draft, const paddle::any& value) {
  const auto describe = [&](const auto* typed) { return typed && (Attribute{draft}(*typed), true); };
  if (!(describe(paddle::any_cast<Types>(&value)) || ...)) draft.Refuse("it has an attribute of an unknown type");
}

void RunCustomOp(const Kernel& kernel, CustomContext* context) {
  const TensorLists inputs = CustomInputs(*context);
  Draft draft(kernel.op, "", false);
  const auto describe = [&](const phi::TensorBase* tensor) { DescribeTensor(draft, tensor, kernel.keep); };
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
  auto main = MainTensors(inputs);
  std::string dtype = main.empty() ? "" : TextOf(main[0]->dtype());
  auto& recording = opgate::Recording::Instance();
  const auto ticket = recording.Begin(draft);
  kernel.custom_entry(context);
  const TensorLists outputs = CustomOutputs(*context);
  if (dtype.empty() && !(main = MainTensors(outputs)).empty()) dtype = TextOf(main[0]->dtype());
  OutputLists lists;
  for (const size_t position : kernel.outputs) {
    auto& list = lists.emplace_back();
    if (position < outputs.size()) list.assign(outputs[position].begin(), outputs[position].end());
  }
  recording.End(ticket, dtype, [&] { return ViewsOf(lists); });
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
  const auto describe = [&](Draft& draft) {
    if (!kernel.eager_slots) return draft.Refuse("its arguments cannot be located");
    Describe(draft, kernel.description, *kernel.eager_slots, values, kernel.keep);
  };
  using Entry = void (*)(REGISTER_PARAMETERS, FLOAT_PARAMETERS, Slot<N>...);
  const auto run = [&] { reinterpret_cast<Entry>(kernel.eager_entry)(REGISTERS, FLOATS, stack...); };
  Record(kernel, kernel.eager_slots ? OutputListsOf(*kernel.eager_slots, values) : OutputLists(), describe, run);
}

template <size_t... N>
void* AddressOfDiverted(std::index_sequence<N...>) {
  return reinterpret_cast<void*>(&Diverted<N...>);
}

void Wrap(phi::Kernel* registered) {
  const size_t n = kernels.size() - 1;
  const bool is_old = registered->GetKernelRegisteredType() == phi::KernelRegisteredType::STRUCTURE;
  if (registered->fn_) {
    registered->fn_ = [&kernel = kernels[n], is_old, inner = registered->fn_](phi::KernelContext* context) {
      const auto describe = [&](Draft& draft) {
        if (is_old) return draft.Refuse("it is an operator of the old kind, which reads its arguments by name");
        Describe(draft, kernel.description, *context, kernel.keep);
      };
      Record(kernel, is_old ? OutputLists() : OutputListsOf(*context), describe, [&] { inner(context); });
    };
  }
  if (registered->variadic_fn_) {
    opgate_targets[n] = opgate_divert;
    registered->variadic_fn_ = opgate_stubs + n * STUB_BYTES;
  }
}

// `X@VECTOR@GRAD` and `X@OPTIONAL` are both about `X`.
std::string Stem(const std::string& name) { return name.substr(0, name.find('@')); }

paddle::KernelFunc WrapCustomOp(const paddle::OpMetaInfo& op, const paddle::OpMetaInfo& forward) {
  const size_t n = kernels.size();
  if (n == MAX_KERNELS) return op.kernel_fn_;
  const bool is_gradient = &op != &forward;
  Kernel& kernel = kernels.emplace_back();
  kernel.op = "custom::" + op.name_;
  kernel.keep = is_gradient ? Keep::kNone : Keep::kUsual;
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

// Wraps every kernel, and returns whether there were enough stubs. The pattern names the ops that ignore their inputs'
// elements.
API bool opgate_start_recording(const char* meaningless) {
  const std::regex keeps_none(meaningless);
  opgate_diverted = AddressOfDiverted(std::make_index_sequence<kStackSlots>());
  for (auto& [op, by_key] : phi::KernelFactory::Instance().kernels()) {
    const Keep keep = std::regex_match(op, keeps_none) ? Keep::kNone : Keep::kUsual;
    const bool is_optional = std::regex_match(op, kOptional);
    for (auto& [key, kernel] : by_key) {
      if (kernels.size() == MAX_KERNELS) return false;
      const auto& description = kernel.args_def();
      kernels.push_back(
          {op, TextOf(key.dtype()), description, keep, is_optional, kernel.variadic_fn_, Locate(description)});
      Wrap(&kernel);
    }
  }
  opgate_wrap_custom_ops();
  return true;
}
