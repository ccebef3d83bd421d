// Shows the kernel calls of a live workload to opgate/watching.h.
#include <link.h>

#include <atomic>

#include "direct_call.h"
#include "forward_calls.h"
#include "onednn_fusions.h"
#include "opgate/watching.h"
#include "wrapping.h"

namespace {

using opgate::detail::Quoted;
using opgate::TensorView;
using opgate::Watching;
using Dense = phi::DenseTensor;

// As live.py defines them.
struct Hooks {
  Watching::Judge judge;
  uint64_t (*role)(const char* op, const char* backend, int output_count);
  int64_t (*note_site)();  // 0 if the call will have no gradient
  bool (*is_on_device)();
  bool (*is_in_backward)();
} hooks;

// The bits of `Role` in live.py. Those from `kFirstScratch` on stand for the outputs that are scratch.
enum : uint64_t { kPlumbing = 1, kIgnoresInputs = 2, kOfBackend = 4, kOwnGradient = 8, kKeepsState = 16, kFirstScratch = 256 };

// What is worked out once for each kernel.
struct Facts {
  uint64_t role;
  bool is_view = false;
  bool has_gradient = false;
  std::string forward_op;  // of a gradient kernel
  std::string source;      // the JSON keys that say whose code it is
};

std::atomic<const Facts*> facts[MAX_KERNELS];
size_t first_kernel_count;
std::mutex mutex;
ForwardCalls forward_calls;

struct Running {
  static inline thread_local const Running* innermost;
  const Kernel& kernel;
  opgate::WatchedCall* watched;  // this call, or else the nearest around it
  const Running* const outer = std::exchange(innermost, this);

  ~Running() { innermost = outer; }
};

thread_local std::vector<const void*> judged_inputs;  // the addresses of those of the call that has just ended

void Run(const Invocation& call, opgate::WatchedCall* watched) {
  const Running running{call.kernel, watched};
  call.run();
}

opgate::WatchedCall* Outer() { return Running::innermost ? Running::innermost->watched : nullptr; }

// A card also has strided kernels that compute. The CPU has only those that make views.
bool IsView(const Kernel& kernel) {
  const auto by_key = first_kernels->find(kernel.op);
  if (kernel.key.layout() != phi::DataLayout::STRIDED || by_key == first_kernels->end()) return false;
  return std::any_of(by_key->second.begin(), by_key->second.end(), [](const auto& entry) {
    return entry.first.backend() == phi::Backend::CPU && entry.first.layout() == phi::DataLayout::STRIDED;
  });
}

std::string ForwardOp(const std::string& op) {
  for (const std::string suffix : {"_triple_grad", "_double_grad", "_grad_grad", "_grad"}) {
    const size_t length = op.size() - suffix.size();
    if (op.size() > suffix.size() && op.substr(length) == suffix) return op.substr(0, length);
  }
  return "";
}

const Facts& FactsAbout(const Kernel& kernel) {
  if (const Facts* known = facts[kernel.number]) return *known;
  const std::string backend = kernel.custom_entry ? "" : TextOf(kernel.key.backend());
  auto* made = new Facts{hooks.role(kernel.op.c_str(), backend.c_str(), kernel.description.output_defs().size())};
  made->is_view = IsView(kernel);
  made->has_gradient = first_kernels->count(kernel.op + "_grad") || kernel.custom_entry || made->role & kOwnGradient;
  made->forward_op = ForwardOp(kernel.op);
  const std::string library = kernel.eager_entry && !IsStub(kernel.eager_entry) ? LibraryOf(kernel.eager_entry) : "";
  const bool is_stock = kernel.number < first_kernel_count && IsPaddles(library);
  made->source = "\"backend\":" + Quoted(backend) + ",\"is_stock\":" + (is_stock ? "true" : "false") +
                 ",\"library\":" + Quoted(IsPaddles(library) ? "" : library);
  return *(facts[kernel.number] = made);
}

bool IsOnHost(const Dense& tensor) { return tensor.place().GetType() == phi::AllocationType::CPU; }

// Paddle fills memory without a kernel when it uploads. So a range is kept only for a large tensor, in one allocation.
void ForgetIfRefilled(const TensorView& view, const std::shared_ptr<phi::Allocation>& memory) {
  constexpr size_t kLarge = 1 << 18, kMaxKnown = 100000;
  thread_local std::unordered_map<uintptr_t, std::weak_ptr<phi::Allocation>> known;
  if (opgate::SpanOf(view) >= kLarge) {
    if (known.size() > kMaxKnown) known.clear();
    if (std::exchange(known[view.address], memory).lock() == memory) return;
  }
  Watching::Instance().Forget(view);
}

// In a program, a workspace that was never filled keeps a length of -1.
std::vector<int64_t> KnownShape(const Dense& tensor) {
  std::vector<int64_t> shape = ViewOf(tensor).shape;
  for (int64_t& length : shape) length = std::max<int64_t>(length, 0);
  return shape;
}

TensorView LiveView(const Dense& tensor) {
  TensorView view = ViewOf(tensor);
  view.shape = KnownShape(tensor);
  const auto& memory = tensor.holder_;
  const size_t span = opgate::SpanOf(view);
  if (!memory || !memory->ptr() || !span || tensor.meta().offset + span > memory->size()) return view;  // only a shape
  const char* first = static_cast<const char*>(memory->ptr()) + tensor.meta().offset;
  view.keep = Keep::kUsual;
  view.address = uintptr_t(first);
  if (const auto layout = OneDnnLayout(tensor)) {
    view.data = nullptr;
    view.download = [memory, first, layout, item = phi::SizeOf(tensor.dtype())](char* to) {
      for (const int64_t position : layout->Positions()) to = std::copy_n(first + position * item, item, to);
    };
  } else if (!IsOnHost(tensor)) {
    view.download = [memory, first, span](char* to) {
      phi::DeviceContextPool::Instance().Get(memory->place())->Wait();
      Copy(phi::CPUPlace(), to, memory->place(), first, span);
    };
  }
  ForgetIfRefilled(view, memory);
  return view;
}

const Dense* AsDense(const phi::TensorBase* tensor) {
  return tensor && Dense::classof(tensor) ? static_cast<const Dense*>(tensor) : nullptr;
}

template <class Visit>
void ForEachOutput(const Invocation& call, const Visit& visit) {
  for (const auto& tensors : call.outputs) {
    for (const phi::TensorBase* tensor : tensors) AsDense(tensor) ? visit(*AsDense(tensor)) : void();
  }
}

bool SharesMemory(const Dense& one, const Dense& other) {
  return one.holder_ && one.holder_->ptr() && other.holder_ && one.holder_->ptr() == other.holder_->ptr() &&
         one.meta().offset == other.meta().offset;
}

// The call's last argument, as `Setting` in live_replay.py reads it. The outputs are as InferMeta has left them.
std::string Setting(const Invocation& call, const Facts& known, const DenseList& inputs) {
  const auto append = [](std::string& list, const std::string& item) { list += (list.empty() ? "" : ",") + item; };
  const auto shape = [](const Dense* tensor) { return opgate::detail::Listed(ViewOf(*tensor).shape); };
  std::string shapes, outputs;
  for (const Dense* input : inputs) append(shapes, opgate::detail::Listed(KnownShape(*input)));
  for (const auto& tensors : call.outputs) {
    std::string list;
    for (const phi::TensorBase* tensor : tensors) {
      const Dense* output = AsDense(tensor);
      auto input = std::find(inputs.begin(), inputs.end(), output);
      const char* kind = input == inputs.end() ? "view" : "input";
      if (output && input == inputs.end()) {
        input = std::find_if(inputs.begin(), inputs.end(), [&](const Dense* one) { return SharesMemory(*one, *output); });
      }
      append(list, !output ? "null"
                           : '[' + Quoted(input == inputs.end() ? "new" : kind) + ',' + Quoted(TextOf(output->dtype())) + ',' +
                                 shape(output) + ',' + std::to_string(input - inputs.begin()) + ']');
    }
    append(outputs, '[' + list + ']');
  }
  return '{' + known.source + ",\"shapes\":[" + shapes + "],\"outputs\":[" + outputs + "]}";
}

std::unique_ptr<opgate::WatchedCall> Begin(const Invocation& call, const Facts& known) {
  DenseList inputs;
  Draft draft = call.Described([&](const Dense& tensor) {
    TensorView view = LiveView(tensor);
    ForEachOutput(call, [&](const Dense& output) { view.is_written |= &output == &tensor || SharesMemory(output, tensor); });
    if (known.role & kIgnoresInputs) view.keep = Keep::kNone;
    inputs.push_back(&tensor);
    return view;
  });
  draft.Text(Setting(call, known, inputs));
  if (call.kernel.key.backend() == phi::Backend::ONEDNN && HasHiddenFusion()) {
    draft.Refuse("a pass has fused another op into it");
  }
  if (call.kernel.custom_entry) {
    draft.Refuse("it is a custom op, and the CPU has no other kernel for it; check it with `opgate check`");
  }
  return Watching::Instance().Begin(std::move(draft), Outer());
}

// Scratch may hold anything, so it is left out.
opgate::OutputViews Results(const Invocation& call, const Facts& known) {
  opgate::OutputViews results = call.Results(LiveView);
  for (size_t position = 0; position < results.size(); ++position) {
    for (auto& tensor : results[position]) {
      if (!tensor) continue;
      Watching::Instance().Forget(*tensor);
      const bool has_no_memory = tensor->keep == Keep::kNone && opgate::CountOf(*tensor);
      const bool is_input = std::count(judged_inputs.begin(), judged_inputs.end(), reinterpret_cast<void*>(tensor->address));
      const bool is_unused_state = known.role & kKeepsState && position && !is_input;
      if (has_no_memory || is_unused_state || known.role & kFirstScratch << position) tensor.reset();
    }
  }
  return results;
}

// A custom op has no key, so its tensors say where it runs.
bool IsOfBackend(const Invocation& call, const Facts& known, const DenseList& inputs) {
  const auto is_on_device = [](const Dense* input) { return input->holder_ && !IsOnHost(*input); };
  return known.role & kOfBackend || (call.kernel.custom_entry && std::any_of(inputs.begin(), inputs.end(), is_on_device));
}

void RunWatched(const Invocation& call, const Facts& known, const DenseList& inputs, int64_t origin) {
  std::vector<const void*> addresses;
  for (const Dense* input : inputs) {
    if (input->holder_) addresses.push_back(static_cast<const char*>(input->holder_->ptr()) + input->meta().offset);
  }
  std::unique_ptr<opgate::WatchedCall> watched;
  try {
    watched = Begin(call, known);
  } catch (const std::exception&) {  // an input that cannot be downloaded; the workload will hear of a device's fault
  }
  opgate::WatchedCall* outer = Outer();
  Run(call, watched ? watched.get() : outer);
  judged_inputs = std::move(addresses);
  try {
    if (watched) Watching::Instance().End(*watched, call.dtype, Results(call, known), origin, outer);
  } catch (const std::exception&) {  // likewise for a result
  }
}

void RunUnwatched(const Invocation& call, const Facts& known) {
  const Running* outer = Running::innermost;
  Run(call, Outer());
  if (known.is_view && known.forward_op.empty()) return;
  ForEachOutput(call, [](const Dense& output) { Watching::Instance().Forget(LiveView(output)); });
  const bool is_of_cpu = call.kernel.custom_entry || call.kernel.key.backend() == phi::Backend::CPU;
  if (is_of_cpu && !known.is_view && !(known.role & kPlumbing) && hooks.is_on_device()) {
    Watching::Instance().NoteFallback(call.kernel.op, call.dtype, outer && outer->kernel.op == call.kernel.op);
  }
}

void WrapNewKernels() {
  std::lock_guard lock(mutex);
  WrapKernels();
}

// A library may register kernels at any time, also in place of Paddle's.
void WrapNewKernelsNowAndThen() {
  constexpr int kCallsBetween = 1024;
  thread_local uint64_t calls = 0, libraries = 0;
  uint64_t loaded = 0;
  dl_iterate_phdr([](dl_phdr_info* first, size_t, void* to) { return *static_cast<uint64_t*>(to) = first->dlpi_adds, 1; }, &loaded);
  if (std::exchange(libraries, loaded) != loaded || ++calls % kCallsBetween == 0) WrapNewKernels();
}

// Whether a library's kernel calls the one that it has replaced. That is one call.
bool IsPassedOn(const Kernel& kernel) {
  const Kernel* outer = Running::innermost ? &Running::innermost->kernel : nullptr;
  return outer && outer->number > kernel.number && outer->op == kernel.op && outer->key == kernel.key;
}

void Observe(const Invocation& call) {
  const Kernel& kernel = call.kernel;
  if (Watching::is_judging || IsPassedOn(kernel)) return call.run();
  const bool is_outermost = !Running::innermost;
  if (is_outermost) WrapNewKernelsNowAndThen();
  const Facts& known = FactsAbout(kernel);
  DenseList inputs;
  call.Described([&](const Dense& tensor) { return inputs.push_back(&tensor), TensorView(); });
  Footprint footprint;
  for (const Dense* input : inputs) footprint.Add(*input);

  // As `Live.site` reads it. A kernel within another has that one's.
  thread_local int64_t origin;
  const bool is_of_autograd = is_outermost && (call.is_eager || kernel.custom_entry);
  const int64_t site = is_of_autograd && known.has_gradient && known.forward_op.empty() ? hooks.note_site() : 0;
  if (is_outermost) origin = !known.forward_op.empty() || (!site && hooks.is_in_backward()) ? 0 : -1;
  if (is_of_autograd && !origin && (!known.forward_op.empty() || known.role & kOwnGradient)) {
    std::lock_guard lock(mutex);
    origin = forward_calls.Match(known.forward_op.empty() ? kernel.op : known.forward_op, footprint);
  }

  const bool is_watched = IsOfBackend(call, known, inputs) && !known.is_view && !(known.role & kPlumbing);
  is_watched ? RunWatched(call, known, inputs, origin) : RunUnwatched(call, known);
  if (!site) return;
  ForEachOutput(call, [&](const Dense& output) { footprint.Add(output); });
  std::lock_guard lock(mutex);
  forward_calls.Add(kernel.op, std::move(footprint), site);
}

}  // namespace

// Wraps every kernel, and returns whether there were enough stubs.
API bool opgate_start_watching(const Hooks* given) {
  hooks = *given;
  Watching::judge = hooks.judge;
  first_kernels = new auto(phi::KernelFactory::Instance().kernels());
  pthread_atfork([] { mutex.lock(); }, [] { mutex.unlock(); }, [] { mutex.unlock(); });
  const bool has_wrapped_all = WrapKernels();
  first_kernel_count = kernels.size();
  opgate_wrap_custom_ops();
  return has_wrapped_all;
}

// Whether the call that is being judged has an input that begins at an address.
API bool opgate_is_input(const void* address) { return std::count(judged_inputs.begin(), judged_inputs.end(), address); }

// Call this when a library has been loaded.
API void opgate_wrap_new_kernels() {
  WrapNewKernels();
  opgate_wrap_custom_ops();
}
