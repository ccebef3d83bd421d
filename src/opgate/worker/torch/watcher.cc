// Shows the kernel calls of a live workload to opgate/watching.h. It is a RecordFunction callback, as witness.cc is, so
// each call takes the path that it takes unwatched.
#include <ATen/Parallel.h>
#include <ATen/ThreadLocalState.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/from_blob.h>

#include "arguments.h"
#include "opgate/watching.h"
#include "stock_kernels.h"

namespace {

using opgate::Watching;

struct Running {
  Call call;
  std::unique_ptr<opgate::WatchedCall> watched;
  bool is_kernel_of_cpu = false;  // or a call within one
  bool has_noted_fallback = false;  // through another form of its op, as `exp` calls `exp.out`
  std::vector<c10::Storage> inputs;  // a boxed call, as TorchScript makes it, lets go of them before its end
};

thread_local std::vector<Running> running;
thread_local std::vector<std::unique_ptr<opgate::WatchedCall>> regions;  // the compiled ones that are running
thread_local std::vector<int64_t> gradient_nodes;  // the sequence numbers of the autograd nodes that are running

Watching::Judge judge_in_python;
void (*note_forward_call)(int64_t sequence_number);
const at::ThreadLocalState* plain_state;  // no autocast, no modes and no inference mode

// Python runs torch's ops for the reference, in the midst of the workload's call.
int Judge(const char* call) {
  const at::ThreadLocalStateGuard guard(*plain_state);
  return judge_in_python(call);
}

struct Block {
  c10::Storage storage;
  int64_t offset;
  at::TensorOptions options;
};

// One dense copy, since a device's strided ones may be at fault themselves.
void Download(const Block& block, size_t bytes, char* to) {
  const bool was_judging = std::exchange(Watching::is_judging, true);
  const std::shared_ptr<void> restore(nullptr, [=](void*) { Watching::is_judging = was_judging; });
  const at::ThreadLocalStateGuard guard(*plain_state);
  const int64_t length = bytes / block.options.dtype().itemsize();
  auto flat = at::empty({0}, block.options);
  flat.unsafeGetTensorImpl()->set_storage_keep_dtype(block.storage);
  flat.unsafeGetTensorImpl()->set_sizes_contiguous({length});
  flat.unsafeGetTensorImpl()->set_storage_offset(block.offset);
  at::from_blob(to, {length}, block.options.device(at::kCPU)).copy_(flat);
}

opgate::TensorView ViewOf(const at::Tensor& tensor) {
  opgate::TensorView view{NameOf(tensor.scalar_type()), tensor.sizes().vec()};
  if (!tensor.is_contiguous()) view.strides = tensor.strides().vec();
  if (!tensor.has_storage() || !tensor.storage().nbytes()) return view;
  view.address = uintptr_t(tensor.storage().data()) + tensor.storage_offset() * tensor.itemsize();
  if (tensor.is_cpu()) {
    view.data = reinterpret_cast<const char*>(view.address);
  } else {
    // It holds the storage and not the tensor: autograd adds in place only to a tensor that nobody else holds.
    const Block block{tensor.storage(), tensor.storage_offset(), tensor.options()};
    view.download = [block, bytes = opgate::SpanOf(view)](char* to) { Download(block, bytes, to); };
  }
  return view;
}

// Whether an op's first argument only gives the place or the shape of its result.
bool IgnoresFirstArgument(const Overload& overload) {
  static const std::set<std::string> ops = {"copy",      "fill",        "zero",   "uniform",   "normal",    "random",
                                            "bernoulli", "exponential", "cauchy", "geometric", "log_normal"};
  return ops.count(overload.op_name) && overload.is_written[0];
}

opgate::WatchedCall* Outer() {
  for (auto outer = running.rbegin(); outer != running.rend(); ++outer) {
    if (outer->watched) return outer->watched.get();
  }
  return regions.empty() ? nullptr : regions.back().get();
}

// Whether a call runs a kernel of the backend that computes or copies.
bool IsWatched(const Call& call) {
  const Overload& overload = *call.overload;
  if (!call.is_plain || call.device != backend.device) return false;
  if (overload.role == Role::kCopy && overload.op_name != "copy") return false;  // all of these come down to `copy_`
  if (overload.role != Role::kCompute && overload.role != Role::kFrontDoor && overload.role != Role::kCopy) return false;
  // What one of the CPU's own kernels calls is its own business.
  if (!running.empty() && running.back().is_kernel_of_cpu && !OverriddenKernel(overload.handle)) return false;
  return call.registration == Registration::kOwn || call.registration == Registration::kStock ||
         overload.role != Role::kCompute;
}

bool NeedsGradient(c10::ArrayRef<const c10::IValue> arguments) {
  bool found = false;
  for (const auto& argument : arguments) {
    ForEachTensor(argument, [&](const at::Tensor& tensor) { found |= tensor.requires_grad(); });
  }
  return found;
}

bool IsIgnored() { return Watching::is_judging || at::in_parallel_region(); }

// TorchScript's fusers give each of their kernels a label.
void NoteFusedGroup(const char* label) {
  if (!StartsWith(label, "fused_") && !StartsWith(label, "LlgaPartition")) return;
  Draft draft("compiled::torchscript", "", false);
  draft.Refuse("TorchScript has fused its ops; switch that off with torch.jit.fuser('none')");
  auto& watching = Watching::Instance();
  watching.End(*watching.Begin(std::move(draft), nullptr), "any", {}, -1, nullptr);
}

// Given to a call whose start was seen, so that its end is too.
struct Seen : at::ObserverContext {};

std::unique_ptr<at::ObserverContext> OnStart(const at::RecordFunction& function) {
  if (IsIgnored()) return nullptr;
  if (running.empty() && function.seqNr() >= 0 && NeedsGradient(function.inputs())) note_forward_call(function.seqNr());
  const Overload* overload = OverloadOf(function);
  if (!overload) {
    NoteFusedGroup(function.name());
    return nullptr;
  }
  Running now{{overload}};
  const auto& statistics = overload->statistics;
  try {
    Begin(now.call, function.inputs());
    if (IsWatched(now.call)) {
      Draft draft(overload->op_name, overload->name, false);
      DescribeArguments(draft, *overload, function.inputs(), [&](const at::Tensor& tensor, size_t position) {
        if (tensor.is_conj() || tensor.is_neg()) draft.Refuse("it takes a lazy conjugate or negation");
        now.inputs.push_back(tensor.storage());  // it throws for a tensor of `vmap`, whose real call comes next
        opgate::TensorView view = ViewOf(tensor);
        view.is_written = overload->is_written[position] || std::count(statistics.begin(), statistics.end(), position);
        if (overload->is_out[position] || (position == 0 && IgnoresFirstArgument(*overload))) view.keep = Keep::kNone;
        return view;
      });
      now.watched = Watching::Instance().Begin(std::move(draft), Outer());
    }
  } catch (const std::exception&) {  // a tensor with no plain size, or one that cannot be downloaded
    now.call.is_plain = false;
  }
  now.is_kernel_of_cpu = (now.watched && overload->is_aten && now.call.device == c10::kCPU && !now.call.is_autocast) ||
                         (!running.empty() && running.back().is_kernel_of_cpu);
  if (!overload->written.empty() || !statistics.empty()) {
    now.call.arguments.assign(function.inputs().begin(), function.inputs().end());
  }
  running.push_back(std::move(now));
  return std::make_unique<Seen>();
}

opgate::OutputViews ViewsOf(c10::ArrayRef<const c10::IValue*> outputs) {
  opgate::OutputViews views;
  for (const c10::IValue* output : outputs) {
    auto& tensors = views.emplace_back();
    ForEachTensor(*output, [&](const at::Tensor& tensor) {
      tensors.emplace_back();
      if (IsPlain(tensor) && !tensor.is_meta()) tensors.back() = ViewOf(tensor);
    });
  }
  return views;
}

void Finish(Running& ended, c10::ArrayRef<const c10::IValue*> outputs) {
  Call& call = ended.call;
  const Overload& overload = *call.overload;
  const at::Tensor* first = nullptr;
  for (const c10::IValue* output : outputs) {
    ForEachTensor(*output, [&](const at::Tensor& tensor) { first = first || !IsPlain(tensor) ? first : &tensor; });
  }
  const Route route = RouteOf(call, first);
  const bool fell_back = IsOnCpu(route) && !OnlyHelpersFellBack(call, first);
  if (!running.empty()) PassUp(call, route, first, running.back().call);
  const auto dtype = DtypeOf(call, first);
  if (!call.is_plain || dtype == c10::ScalarType::Undefined || overload.role == Role::kView) return;

  auto& watching = Watching::Instance();
  if (fell_back && !ended.has_noted_fallback) watching.NoteFallback(overload.op_name, NameOf(dtype), bool(ended.watched));
  if (fell_back && !running.empty() && running.back().call.overload->op_name == overload.op_name) {
    running.back().has_noted_fallback = true;
  }
  if (ended.watched) {
    const int64_t origin = gradient_nodes.empty() ? -1 : gradient_nodes.back();
    return watching.End(*ended.watched, NameOf(dtype), ViewsOf(outputs), origin, Outer());
  }
  if (call.registration != Registration::kNone && overload.role != Role::kAllocation) return;  // a call within has written
  for (const auto& output : ViewsOf(outputs)) {
    for (const auto& tensor : output) tensor ? watching.Forget(*tensor) : void();
  }
}

void OnEnd(const at::RecordFunction& function, at::ObserverContext* seen) {
  if (!seen) return;
  Running ended = std::move(running.back());
  running.pop_back();
  const Overload& overload = *ended.call.overload;
  const auto& stack = function.outputs();
  if (std::uncaught_exceptions() > ended.call.exceptions_before || stack.size() < overload.in_place.size()) return;
  c10::SmallVector<const c10::IValue*, 4> outputs;
  for (size_t n = stack.size() - overload.in_place.size(); n < stack.size(); ++n) outputs.push_back(&stack[n]);
  for (size_t n : overload.written) outputs.push_back(&ended.call.arguments[n]);
  for (size_t n : overload.statistics) outputs.push_back(&ended.call.arguments[n]);
  try {
    Finish(ended, outputs);
  } catch (const std::exception&) {  // a result that cannot be downloaded; the workload will hear of a device's fault
  }
}

std::unique_ptr<at::ObserverContext> OnGradientStart(const at::RecordFunction& node) {
  gradient_nodes.push_back(std::max<int64_t>(node.seqNr(), 0));
  return nullptr;
}

void OnGradientEnd(const at::RecordFunction&, at::ObserverContext*) {
  gradient_nodes.pop_back();
  if (std::uncaught_exceptions()) regions.clear();  // no hook will end them
}

opgate::TensorView ViewOf(c10::TensorImpl* tensor) {
  return ViewOf(at::Tensor(c10::intrusive_ptr<c10::TensorImpl, c10::UndefinedTensorImpl>::reclaim_copy(tensor)));
}

// By a region's op, the ops that it has called.
std::map<std::string, std::set<std::string>> helpers_of_regions;

}  // namespace

// Returns false for a device that torch does not know.
API bool opgate_start_watching(const char* device, Watching::Judge judge, void (*note)(int64_t)) {
  try {
    backend.device = c10::Device(device).type();
    backend.key = c10::computeDispatchKey(at::kFloat, at::kStrided, c10::Device(backend.device));
  } catch (const c10::Error&) {
    return false;
  }
  judge_in_python = judge;
  note_forward_call = note;
  Watching::judge = Judge;
  plain_state = new at::ThreadLocalState;
  InstallStockKernels();
  new auto(c10::Dispatcher::singleton().addRegistrationListener(std::make_unique<RemovalListener>()));
  pthread_atfork([] { mutex.lock(); }, [] { mutex.unlock(); }, [] { mutex.unlock(); });
  at::addGlobalCallback(
      at::RecordFunctionCallback(OnStart, OnEnd).needsInputs(true).needsOutputs(true).scopes({at::RecordScope::FUNCTION}));
  at::addGlobalCallback(at::RecordFunctionCallback(OnGradientStart, OnGradientEnd).scopes({at::RecordScope::BACKWARD_FUNCTION}));
  return true;
}

// Begins a call of a compiled region. A backward one computes with what the region `forward` has saved, so that region
// and the kernels within it count among its helpers.
API void opgate_begin_region(const char* op, const char* graph, const char* forward, const char* problem, int count,
                             c10::TensorImpl** inputs, const bool* is_written) {
  Draft draft(op, graph, false);
  draft.Distinguish(problem);
  draft.Refuse(problem);
  try {
    for (int n = 0; n < count; ++n) {
      opgate::TensorView view = ViewOf(inputs[n]);
      view.is_written = is_written[n];
      draft.Tensor(std::move(view));
    }
    regions.push_back(Watching::Instance().Begin(draft, nullptr));
  } catch (const std::exception&) {
    return opgate_begin_region(op, graph, forward, "its tensors cannot be downloaded", 0, nullptr, nullptr);
  }
  if (!*forward) return;
  std::lock_guard lock(mutex);
  regions.back()->helpers = helpers_of_regions[forward];
  regions.back()->helpers.insert(forward);
}

// A negative `count` is for a call that has raised.
API void opgate_end_region(const char* dtype, int count, c10::TensorImpl** results) {
  if (regions.empty()) return;
  opgate::WatchedCall& call = *regions.back();
  try {
    opgate::OutputViews views;
    for (int n = 0; n < count; ++n) views.push_back({ViewOf(results[n])});
    if (count >= 0) Watching::Instance().End(call, dtype, views, -1, nullptr);
    std::lock_guard lock(mutex);
    helpers_of_regions[call.draft.op_].merge(call.helpers);
  } catch (const std::exception&) {  // as in `OnEnd`
  }
  regions.pop_back();
}

API bool opgate_is_in_region() { return !regions.empty(); }

// Has the calling thread run torch's own CPU kernels, or the registered ones again.
API void opgate_use_stock_kernels(bool is_on) { c10::impl::tls_set_dispatch_key_included(kStockKey, is_on); }

// Whether a library has replaced torch's own CPU kernel for an overload.
API bool opgate_is_overridden(const char* name, const char* overload_name) {
  const auto handle = c10::Dispatcher::singleton().findSchema({name, overload_name});
  return handle && OverriddenKernel(*handle);
}
