// Records which Paddle kernels are entered, and corrupts their outputs. Compiled once per build against the build's
// own headers.
//
// Paddle's own signals name the kernel that was requested, not the one that ran, so this wraps both
// entry points of every registered kernel: `fn_`, which the executors call, and `variadic_fn_`, which
// eager mode calls. Both are private, hence -fno-access-control. It wraps custom ops too.
#include <atomic>
#include <deque>
#include <exception>
#include <sstream>
#include <string>
#include <utility>
#include <vector>

#include "corruption.h"
#include "custom_ops.h"
#include "host_trips.h"
#include "memory_check.h"
#include "opgate/crash.h"
#include "outputs.h"
#include "stubs.h"

#define API extern "C" __attribute__((visibility("default")))

namespace {

// A set of outputs, with a bit for each position.
using Positions = uint64_t;
constexpr size_t kMaxOutputs = 64;

struct Kernel {
  std::string name;
  size_t output_count = 0;
  void* eager_entry = nullptr;
  std::optional<Slots> eager_slots;
  phi::KernelArgsDef description;
  bool is_followed = false;
  Positions corrupted = 0;
  paddle::KernelFunc custom_entry = nullptr;
};

std::deque<Kernel> kernels;
std::atomic<Positions> given[MAX_KERNELS];
opgate::Corruption corruption;
std::atomic<bool> changed;

std::atomic<int> stopped_in = -1;  // the first kernel that an exception has ended

// A kernel's call, for as long as it runs.
struct Running {
  static inline thread_local const Running* innermost;
  const size_t n;
  const Running* const outer = std::exchange(innermost, this);
  const int exceptions_before = std::uncaught_exceptions();

  ~Running() {
    innermost = outer;
    if (outer) opgate_last = outer->n;
    // A kernel that calls another through the registry answers for the arguments.
    int none = -1;
    if (!outer && std::uncaught_exceptions() > exceptions_before) stopped_in.compare_exchange_strong(none, n);
  }
};

void WriteFramesTo(const Running* running) {
  if (!running) return;
  WriteFramesTo(running->outer);
  opgate::WriteFrame({kernels[running->n].name.c_str()});
}

Positions Only(size_t position) { return position < kMaxOutputs ? Positions(1) << position : 0; }

bool HasValues(const phi::DenseTensor& tensor) { return tensor.initialized() && tensor.numel() > 0; }

void AfterCall(size_t n, const phi::DeviceContext& device, const Outputs& outputs) {
  std::vector<phi::DenseTensor*> targets;  // several for a list
  for (const auto& output : outputs) {
    if (output.dense && !HasValues(*output.dense)) continue;
    given[n] |= Only(output.position);
    if (output.dense && (kernels[n].corrupted & Only(output.position))) targets.push_back(output.dense);
  }
  if (!targets.empty()) device.Wait();
  const auto corrupt = [&](size_t target) { return Corrupt(targets[target], corruption); };
  if (opgate::ChangeSome(targets.size(), corruption, corrupt)) changed = true;
  opgate_flags[n] = 1;  // another thread may have cleared the flag while the kernel ran
}

bool NeedsOutputs(size_t n) { return kernels[n].is_followed || kernels[n].corrupted; }

// A custom op has one entry, which is followed by a kernel for each way to run and each dtype. `owners` are the keys.
enum Way { kOnHost, kOnDevice, kByHost, kWays };
constexpr size_t kDtypes = size_t(phi::DataType::NUM_DATA_TYPES);
std::string owners[kWays];

size_t CustomKernel(size_t entry, Way way, const TensorLists& tensors) {
  const auto main = MainTensors(tensors);
  return main.empty() ? entry : entry + 1 + way * kDtypes + size_t(main[0]->dtype());
}

phi::Place PlaceOf(const TensorLists& lists) {
  for (const auto& list : lists) {
    for (const auto* tensor : list) {
      if (tensor && !IsOnHost(tensor->place())) return tensor->place();
    }
  }
  return phi::CPUPlace();
}

template <class Tensors>
Tensors Numbered(const TensorLists& lists) {
  Tensors numbered;
  for (size_t position = 0; position < lists.size(); ++position) {
    for (auto* tensor : lists[position]) {
      if (tensor) numbered.push_back({position, tensor});
    }
  }
  return numbered;
}

// A program's output shares the memory of the input that is written in place. Corrupting gives that input new memory.
void ShareInPlaceOutputs(CustomContext* context) {
  const TensorLists inputs = CustomInputs(*context);
  const TensorLists outputs = ListsOf(context->outputs_, context->output_range_);
  for (const auto [input, output] : context->inplace_idx_map_) {
    for (size_t n = 0; n < std::min(inputs[input].size(), outputs[output].size()); ++n) {
      if (inputs[input][n] && outputs[output][n]) outputs[output][n]->holder_ = inputs[input][n]->holder_;
    }
  }
}

void RunCustomOp(size_t entry, CustomContext* context) {
  const TensorLists inputs = CustomInputs(*context);
  phi::Place place = PlaceOf(inputs);
  size_t n = CustomKernel(entry, IsOnHost(place) ? kOnHost : kOnDevice, inputs);
  opgate_last = n;
  const Running running{n};
  const auto& device = *phi::DeviceContextPool::Instance().Get(place);
  std::optional<MemoryCheck> check;
  if (memory_watch.is_on) {
    check.emplace(kernels[n].name, device, Numbered<Inputs>(inputs), Numbered<Outputs>(CustomOutputs(*context)));
  }
  std::optional<HostTrips> trips;
  if (!IsOnHost(place)) trips.emplace(inputs);
  try {
    kernels[entry].custom_entry(context);
  } catch (...) {
    opgate_flags[n] = 1;
    throw;
  }
  const TensorLists outputs = CustomOutputs(*context);
  if (check) {
    check->Finish();
    // The op makes its outputs itself, so the first check could not know them.
    MemoryCheck(kernels[n].name, device, Numbered<Inputs>(inputs), Numbered<Outputs>(outputs)).Finish();
  }
  if (trips && trips->MadeOutput(outputs)) {
    opgate_flags[n + (kByHost - kOnDevice) * kDtypes] = 1;
    return;
  }
  if (IsOnHost(place)) {  // the op may make tensors on a device from attributes, or from tensors on the host
    place = PlaceOf(outputs);
    n = CustomKernel(entry, IsOnHost(place) ? kOnHost : kOnDevice, n == entry ? outputs : inputs);
  }
  AfterCall(n, *phi::DeviceContextPool::Instance().Get(place), Numbered<Outputs>(outputs));
  if (kernels[n].corrupted) ShareInPlaceOutputs(context);
}

template <size_t>
using Slot = void*;

template <size_t... N>
void Diverted(REGISTER_PARAMETERS, FLOAT_PARAMETERS, size_t n, void* /* caller */, Slot<N>... stack) {
  if (kernels[n].custom_entry) return RunCustomOp(n, static_cast<CustomContext*>(r0));
  void* const slots[] = {REGISTERS, stack...};
  const Running running{n};
  const auto& device = *static_cast<const phi::DeviceContext*>(r0);
  const Slots& located = *kernels[n].eager_slots;
  const bool watches_memory = memory_watch.is_on;
  const Outputs outputs = NeedsOutputs(n) || watches_memory ? OutputsOf(located.outputs, slots) : Outputs();
  std::optional<MemoryCheck> check;
  if (watches_memory) check.emplace(kernels[n].name, device, InputsOf(kernels[n].description, located, slots), outputs);
  using Entry = void (*)(REGISTER_PARAMETERS, FLOAT_PARAMETERS, Slot<N>...);
  reinterpret_cast<Entry>(kernels[n].eager_entry)(REGISTERS, FLOATS, stack...);
  if (check) check->Finish();
  if (NeedsOutputs(n)) AfterCall(n, device, outputs);
}

template <size_t... N>
void* AddressOfDiverted(std::index_sequence<N...>) {
  return reinterpret_cast<void*>(&Diverted<N...>);
}

void Wrap(const std::string& name, phi::Kernel* kernel) {
  const size_t n = kernels.size();
  const auto& description = kernel->args_def();
  kernels.push_back({name, description.output_defs().size(), kernel->variadic_fn_, Locate(description), description});
  if (kernel->fn_) {
    // The other kind, which only the old IR has, gets a context that holds neither its device nor its tensors.
    const bool is_function = kernel->GetKernelRegisteredType() == phi::KernelRegisteredType::FUNCTION;
    kernel->fn_ = [n, is_function, inner = kernel->fn_](phi::KernelContext* context) {
      opgate_flags[n] = 1;
      opgate_last = n;
      const Running running{n};
      std::optional<MemoryCheck> check;
      if (memory_watch.is_on && is_function) {
        check.emplace(kernels[n].name, *context->dev_ctx_, InputsOf(*context), OutputsOf(context));
      }
      inner(context);
      if (check) check->Finish();
      if (NeedsOutputs(n)) AfterCall(n, *context->dev_ctx_, OutputsOf(context));
    };
  }
  if (kernel->variadic_fn_) {
    opgate_targets[n] = kernels[n].eager_slots ? opgate_divert : kernels[n].eager_entry;
    kernel->variadic_fn_ = opgate_stubs + n * STUB_BYTES;
  }
}

std::string NameOf(phi::DataType dtype) {
  std::ostringstream text;
  try {
    text << dtype;
  } catch (const std::exception&) {  // a gap in the enumeration
    return "unknown";
  }
  return text.str();
}

paddle::KernelFunc WrapCustomOp(const paddle::OpMetaInfo& op, const paddle::OpMetaInfo& /* forward */) {
  const size_t entry = kernels.size();
  if (entry + 1 + kWays * kDtypes > MAX_KERNELS) return op.kernel_fn_;
  Slots slots;
  for (const auto& output : op.outputs_) {
    const bool is_list = output.find(paddle::kTensorVectorSuffix) != std::string::npos;
    slots.outputs.push_back({is_list ? Argument::kList : Argument::kDense});
  }
  const auto add = [&](const std::string& owner, const std::string& kind, const std::string& dtype) {
    kernels.push_back({op.name_ + " (" + owner + ", " + kind + ", " + dtype + ')', op.outputs_.size(), nullptr, slots});
  };
  add(owners[kOnHost], "custom", "unknown");
  kernels[entry].custom_entry = op.kernel_fn_;
  static std::vector<std::string> dtypes;
  while (dtypes.size() < kDtypes) dtypes.push_back(NameOf(phi::DataType(dtypes.size())));
  for (const Way way : {kOnHost, kOnDevice, kByHost}) {
    for (const auto& dtype : dtypes) add(owners[way], way == kByHost ? "by_host" : "custom", dtype);
  }
  opgate_targets[entry] = opgate_divert;
  return reinterpret_cast<paddle::KernelFunc>(opgate_stubs + entry * STUB_BYTES);
}

}  // namespace

const char* opgate::LastKernel() { return opgate_last < 0 ? "" : kernels[opgate_last].name.c_str(); }

void opgate::WriteFrames() { WriteFramesTo(Running::innermost); }

// Wraps every kernel. Returns their number, or -1 if there are more than there are stubs.
API int opgate_install() {
  opgate_diverted = AddressOfDiverted(std::make_index_sequence<kStackSlots>());
  for (auto& [name, by_key] : phi::KernelFactory::Instance().kernels()) {
    for (auto& [key, kernel] : by_key) {
      if (kernels.size() == MAX_KERNELS) return -1;
      std::ostringstream text;
      text << name << ' ' << key;
      Wrap(text.str(), &kernel);
    }
  }
  return kernels.size();
}

// Wraps the custom ops that are new, and returns the number of all kernels. The texts name their backends.
API int opgate_wrap_custom_ops(const char* on_host, const char* on_device) {
  owners[kOnHost] = on_host;
  owners[kOnDevice] = owners[kByHost] = on_device;
  WrapCustomOps(WrapCustomOp);
  return kernels.size();
}

// Kernel N as "name (backend, layout, dtype)".
API const char* opgate_name(int n) { return kernels[n].name.c_str(); }

// How many outputs kernel N has. A list is one.
API int opgate_output_count(int n) { return kernels[n].output_count; }

// Whether an output of kernel N is a list.
API bool opgate_gives_list(int n) {
  if (!kernels[n].eager_slots) return false;
  const auto& outputs = kernels[n].eager_slots->outputs;
  return std::any_of(outputs.begin(), outputs.end(), [](const auto& output) { return output.kind == Argument::kList; });
}

// One byte for each kernel, set on entry. The caller reads and clears them.
API unsigned char* opgate_entered() { return opgate_flags; }

// From now on, records which outputs kernel N gives.
API void opgate_follow(int n) { kernels[n].is_followed = true; }

// The outputs that a followed kernel has given since the last call. Where that cannot be told, it is all of them.
API Positions opgate_given(int n) {
  const Positions positions = given[n].exchange(0);
  return kernels[n].eager_slots ? positions : ~Positions(0);
}

// From now on, corrupts the output of kernel N whose bit is set. All kernels are corrupted in the way that was given last.
API void opgate_corrupt(int n, Positions positions, int way) {
  corruption = static_cast<opgate::Corruption>(way);
  kernels[n].corrupted = positions;
}

// Whether an output has been corrupted since the last call.
API bool opgate_changed() { return changed.exchange(false); }

// The kernel that an exception has ended since the last call, or -1.
API int opgate_stopped_in() { return stopped_in.exchange(-1); }

// From now on, checks the memory of each call.
API void opgate_watch_memory() {
  GuardSharedBlocks();
  memory_watch.is_on = true;
}

// Stops that, and gives what was found. A kernel is spelt as `opgate_name` gives it.
API const char* opgate_stray_writes() { return memory_watch.Stop(); }

API const char* opgate_last_kernel() { return opgate::LastKernel(); }

API void opgate_name_crashes(int log) { opgate::NameCrashes(log); }
