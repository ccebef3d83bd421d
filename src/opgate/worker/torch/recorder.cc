// Records the calls of torch's kernels, in every thread. It is a RecordFunction callback, as witness.cc is.
#include <c10/core/GradMode.h>

#include <regex>

#include "arguments.h"
#include "opgate/recording.h"

namespace {

// A device has other kernels for the work of these.
const std::regex kOnlyForCpu(".*(mkldnn|_for_cpu|_slow_conv|slow_conv|thnn|nnpack).*");
// Composites that choose their kernels by the device. On the CPU, the calls within do not show that choice.
const std::regex kChooses("aten::(dropout|rms_norm|scaled_dot_product_attention|(lstm|gru)(_cell)?|rnn_(tanh|relu))");
std::regex keeps_none;

// What the name of an overload decides.
struct Traits {
  std::string op;
  Keep keep;
  bool is_only_for_cpu;
  bool chooses;
};

struct Running {
  Call call;
  opgate::Recording::Ticket ticket;  // none for a call that is not recorded
  bool hides_calls;                  // the calls within are the CPU's own business
};

thread_local std::vector<Running> running;
thread_local int open_optimizer_steps = 0;

const Traits& TraitsOf(const Overload& overload) {
  thread_local std::unordered_map<const Overload*, Traits> known;
  if (const auto found = known.find(&overload); found != known.end()) return found->second;
  std::string op = overload.handle.schema().name();
  if (overload.is_aten) op.erase(0, std::strlen("aten::"));
  if (EndsWith(op, "_") && !EndsWith(op, "__")) op.pop_back();
  const bool only_moves = overload.role != Role::kCompute && overload.role != Role::kFrontDoor;
  const Keep keep = only_moves || std::regex_match(op, keeps_none) ? Keep::kNone : Keep::kUsual;
  const bool chooses = std::regex_match(overload.handle.schema().name(), kChooses);
  return known[&overload] = {op, keep, std::regex_match(op, kOnlyForCpu), chooses};
}

opgate::TensorView ViewOf(const at::Tensor& tensor, Keep keep = Keep::kNone) {
  opgate::TensorView view{NameOf(tensor.scalar_type()), tensor.sizes().vec()};
  if (!tensor.is_contiguous()) view.strides = tensor.strides().vec();
  view.keep = keep;
  if (keep != Keep::kNone && tensor.is_cpu() && tensor.has_storage() && tensor.storage().data()) {
    view.data = static_cast<const char*>(tensor.const_data_ptr());
  }
  return view;
}

bool HasOddTensor(c10::ArrayRef<const c10::IValue> values) {
  bool found = false;
  for (const auto& value : values) {
    ForEachTensor(value, [&](const at::Tensor& tensor) {
      found |= !IsPlain(tensor) && !tensor.key_set().has(c10::DispatchKey::Python);
    });
  }
  return found;
}

std::unique_ptr<at::ObserverContext> OnStart(const at::RecordFunction& function) {
  const Overload* overload = OverloadOf(function);
  if (!overload) return nullptr;
  const bool is_hidden = !running.empty() && running.back().hides_calls;
  Running now{{overload}, nullptr, is_hidden};
  try {
    Begin(now.call, function.inputs());
    const Call& call = now.call;
    const bool is_implicit = call.registration == Registration::kImplicitComposite;
    const bool is_odd = !call.is_plain && HasOddTensor(function.inputs());
    const Traits& traits = TraitsOf(*overload);
    if ((call.is_plain || is_odd) && (!is_implicit || traits.chooses) && call.device != c10::kMeta) {
      const bool is_kernel = call.registration == Registration::kOwn || overload->role == Role::kFrontDoor;
      Draft draft(traits.op, overload->name, is_hidden || !is_kernel || is_odd || traits.is_only_for_cpu);
      // On a card, an optimiser steps all of its tensors at once. With gradients on, it is running its closure.
      const bool is_step = open_optimizer_steps && is_kernel && !c10::GradMode::is_enabled();
      if ((traits.is_only_for_cpu || is_step) && !is_hidden) draft.MarkOnlyForCpu();
      DescribeArguments(draft, *overload, function.inputs(), [&](const at::Tensor& tensor, size_t position) {
        const bool is_copied = overload->role == Role::kCopy && position == overload->source;
        if (is_copied && tensor.is_floating_point()) return ViewOf(tensor, Keep::kUsual);  // a cast may saturate
        return ViewOf(tensor, overload->is_out[position] ? Keep::kNone : traits.keep);
      });
      now.ticket = opgate::Recording::Instance().Begin(draft);
      // Autocast and a custom op call other ops on every device.
      now.hides_calls |= is_kernel && overload->is_aten && !call.is_autocast;
    }
  } catch (const std::exception&) {  // a tensor with no plain size; the call's end must still find it
  }
  if (!overload->written.empty()) now.call.arguments.assign(function.inputs().begin(), function.inputs().end());
  running.push_back(std::move(now));
  return nullptr;
}

opgate::OutputViews ViewsOf(const std::vector<const c10::IValue*>& outputs) {
  opgate::OutputViews views;
  for (const c10::IValue* output : outputs) {
    auto& tensors = views.emplace_back();
    ForEachTensor(*output, [&](const at::Tensor& tensor) {
      tensors.emplace_back();
      if (IsPlain(tensor)) tensors.back() = ViewOf(tensor);
    });
  }
  return views;
}

void OnEnd(const at::RecordFunction& function, at::ObserverContext*) {
  if (running.empty() || !OverloadOf(function)) return;
  const Running ended = std::move(running.back());
  running.pop_back();
  const Call& call = ended.call;
  const Overload& overload = *call.overload;
  if (!running.empty() && running.back().call.is_autocast && running.back().call.overload == &overload) {
    running.back().ticket = nullptr;  // autocast has cast the inputs, and called the op again
  }
  const auto& stack = function.outputs();
  const bool raised = std::uncaught_exceptions() > call.exceptions_before || stack.size() < overload.in_place.size();
  if (!ended.ticket || raised) return;

  std::vector<const c10::IValue*> outputs;
  for (size_t n = stack.size() - overload.in_place.size(); n < stack.size(); ++n) outputs.push_back(&stack[n]);
  for (size_t n : overload.written) outputs.push_back(&call.arguments[n]);
  const at::Tensor* first = nullptr;
  for (const c10::IValue* output : outputs) {
    ForEachTensor(*output, [&](const at::Tensor& tensor) {
      if (!first && !tensor.key_set().has(c10::DispatchKey::Python)) first = &tensor;
    });
  }
  const auto dtype = DtypeOf(call, first);
  if (dtype == c10::ScalarType::Undefined) return;
  opgate::Recording::Instance().End(ended.ticket, NameOf(dtype), [&] { return ViewsOf(outputs); });
}

bool IsOptimizerStep(const at::RecordFunction& label) { return StartsWith(label.name(), "Optimizer.step#"); }

std::unique_ptr<at::ObserverContext> OnLabelStart(const at::RecordFunction& label) {
  open_optimizer_steps += IsOptimizerStep(label);
  return nullptr;
}

void OnLabelEnd(const at::RecordFunction& label, at::ObserverContext*) {
  open_optimizer_steps -= IsOptimizerStep(label);
}

}  // namespace

// The pattern names the ops that ignore their inputs' elements.
API bool opgate_start_recording(const char* meaningless) {
  keeps_none = meaningless;
  backend.device = c10::kCPU;
  backend.key = c10::DispatchKey::CPU;
  new auto(c10::Dispatcher::singleton().addRegistrationListener(std::make_unique<RemovalListener>()));
  pthread_atfork([] { mutex.lock(); }, [] { mutex.unlock(); }, [] { mutex.unlock(); });
  at::addGlobalCallback(
      at::RecordFunctionCallback(OnStart, OnEnd).needsInputs(true).needsOutputs(true).scopes({at::RecordScope::FUNCTION}));
  at::addGlobalCallback(at::RecordFunctionCallback(OnLabelStart, OnLabelEnd).scopes({at::RecordScope::USER_SCOPE}));
  return true;
}
