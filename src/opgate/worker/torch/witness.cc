// Records which of torch's kernels run, in every thread. Compiled once per build against the build's own headers.
//
// It is a RecordFunction callback, as the profiler is, so a call takes the path that it takes unwatched. A dispatch
// mode would not do: it changes that path, and cannot tell a kernel from a fallback. A call's schema and an op's
// registrations are private, hence -fno-access-control.
#include <ATen/record_function.h>
#include <pthread.h>

#include <tuple>
#include <utility>

#include "calls.h"
#include "corruption.h"
#include "memory_check.h"
#include "opgate/crash.h"

#define API extern "C" __attribute__((visibility("default")))

namespace {

struct Target {
  std::string dtype;
  std::string overloads;  // their names, each between commas; empty for all
  size_t position;
  opgate::Corruption corruption;
} target;
std::atomic<int> target_op = -1;
std::atomic<bool> changed;
std::atomic<const Overload*> last_running;

// The number has a bit for each output that the call gave. Last is another op through which alone it fell back.
using Helper = std::pair<const Overload*, c10::ScalarType>;
std::set<std::tuple<const Overload*, c10::DeviceType, c10::ScalarType, Route, uint64_t, Helper>> sightings;

std::string stopped_in;  // a line for each call that the latest exception has ended, the outermost first
std::atomic<bool> has_stopped;

thread_local std::vector<Call> calls;  // those that have begun and not ended

const Overload* OverloadOf(const at::RecordFunction& function) {
  const auto* schema = std::get_if<at::RecordFunction::schema_ref_t>(&function.fn_);
  return schema ? OverloadOf(schema->get()) : nullptr;  // a mere label has no schema
}

// An exception that was caught has stopped nothing.
void ForgetCaughtException() {
  if (!has_stopped.load(std::memory_order_relaxed) || std::uncaught_exceptions()) return;
  std::lock_guard lock(mutex);
  stopped_in.clear();
  has_stopped = false;
}

void NoteException(const Call& call) {
  std::lock_guard lock(mutex);
  stopped_in.insert(0, call.overload->op_name + ' ' + OwnerOf(call) + ' ' + NameOf(DtypeOf(call, nullptr)) + '\n');
  has_stopped = true;
}

std::unique_ptr<at::ObserverContext> OnStart(const at::RecordFunction& function) {
  const Overload* overload = OverloadOf(function);
  if (!overload) return nullptr;
  ForgetCaughtException();
  Call call{overload};
  try {
    Begin(call, function.inputs());
  } catch (const std::exception&) {  // a tensor with no plain size; the call's end must still find it
    call.is_plain = false;
  }
  if (!overload->written.empty() || overload->op == target_op) {
    call.arguments.assign(function.inputs().begin(), function.inputs().end());
  }
  StartMemoryCheck(call, function.inputs(), calls);
  // A custom op that names no device, as with `m.def("op", function)`, has its author's one kernel for all of them.
  if (!overload->is_aten && call.registration == Registration::kImplicitComposite) call.registration = Registration::kOwn;
  calls.push_back(std::move(call));
  last_running.store(overload, std::memory_order_relaxed);
  return nullptr;
}

// Whether a kernel of the same cell made this call, as one overload calls another. Only the outer call then counts.
bool IsPartOfSameCell(const Call& call) {
  return AnyOf(calls, [&](const Call& outer) {
    return outer.overload->op == call.overload->op && outer.registration == Registration::kOwn && outer.is_plain &&
           outer.device == call.device && (outer.dtypes & call.dtypes) == call.dtypes &&
           outer.is_autocast == call.is_autocast;
  });
}

void CorruptIfAsked(const Call& call, c10::ScalarType dtype, c10::ArrayRef<const c10::IValue*> outputs) {
  if (call.overload->op != target_op) return;
  std::unique_lock lock(mutex);
  const Target wanted = target;
  lock.unlock();
  const size_t n = wanted.position;
  if (NameOf(dtype) != wanted.dtype || n >= outputs.size()) return;
  if (!wanted.overloads.empty() && wanted.overloads.find(',' + call.overload->name + ',') == std::string::npos) return;
  const bool in_place = n >= call.overload->in_place.size() || call.overload->in_place[n];
  if (Corrupt(*outputs[n], in_place && call.overload->role != Role::kView, call, wanted.corruption)) changed = true;
}

void OnEnd(const at::RecordFunction& function, at::ObserverContext*) {
  if (calls.empty() || !OverloadOf(function)) return;
  Call call = std::move(calls.back());
  calls.pop_back();
  last_running.store(calls.empty() ? call.overload : calls.back().overload, std::memory_order_relaxed);
  const Overload& overload = *call.overload;
  const auto& stack = function.outputs();
  const bool raised = std::uncaught_exceptions() > call.exceptions_before || stack.size() < overload.in_place.size();

  c10::SmallVector<const c10::IValue*, 4> outputs;
  if (!raised && call.is_plain) {
    for (size_t n = stack.size() - overload.in_place.size(); n < stack.size(); ++n) outputs.push_back(&stack[n]);
    for (size_t n : overload.written) outputs.push_back(&call.arguments[n]);
  }
  const at::Tensor* first = nullptr;
  uint64_t given = 0;
  for (size_t n = 0; n < outputs.size() && n < 64; ++n) {
    ForEachTensor(*outputs[n], [&](const at::Tensor& tensor) {
      if (tensor.key_set().has(c10::DispatchKey::Python)) return;
      if (!first) first = &tensor;
      if (tensor.numel()) given |= uint64_t{1} << n;
    });
  }

  Route route = RouteOf(call, first);
  if (raised && route != Route::kUnregistered) route = Route::kUnseen;
  raised ? NoteException(call) : ForgetCaughtException();
  std::set<Helper> helpers;
  if (IsOnCpu(route) && OnlyHelpersFellBack(call, first)) helpers = call.inside.helpers_on_cpu;
  // A call that raised has done no work, on the CPU or elsewhere.
  if (!calls.empty()) PassUp(call, raised ? Route::kUnseen : route, first, calls.back());
  const auto dtype = DtypeOf(call, first);
  if (route == Route::kUnseen || dtype == c10::ScalarType::Undefined) return;
  GuardIfNew(call, first);
  const bool ran_own_kernel = route == Route::kNative || route == Route::kFallback;
  if (call.memory && ran_own_kernel) FinishMemoryCheck(call, dtype, outputs, calls);
  if (route == Route::kNative && IsPartOfSameCell(call)) route = Route::kComposite;
  if (route == Route::kNative) CorruptIfAsked(call, dtype, outputs);
  std::lock_guard lock(mutex);
  if (helpers.empty()) sightings.insert({&overload, call.device, dtype, route, given, Helper()});
  for (const Helper& helper : helpers) sightings.insert({&overload, call.device, dtype, route, given, helper});
  const bool is_unregistered_factory = call.registration == Registration::kNone && !call.dtypes;  // it leaves no mark
  if (IsOnCpu(route) && !raised && (call.used_cpu_fallback || is_unregistered_factory)) {
    sightings.insert({&overload, c10::kCPU, dtype, Route::kForeign, given, Helper()});
  }
}

}  // namespace

const char* opgate::LastKernel() {
  const Overload* overload = last_running;
  return overload ? overload->name.c_str() : "";
}

void opgate::WriteFrames() {
  for (const Call& call : calls) {
    const std::string dtype = NameOf(DtypeOf(call, nullptr));  // too short for the heap, which may be damaged
    WriteFrame({call.overload->op_name.c_str(), " (", OwnerOf(call), ", ", dtype.c_str(), ")"});
  }
}

// `own_sources` has a line for each. Returns false for a device that torch does not know.
API bool opgate_install(const char* device, const char* own_sources, uint64_t (*work_counter)()) {
  try {
    backend.device = c10::Device(device).type();
    backend.key = c10::computeDispatchKey(at::kFloat, at::kStrided, c10::Device(backend.device));
  } catch (const c10::Error&) {
    return false;
  }
  std::istringstream lines(own_sources);
  for (std::string line; std::getline(lines, line);) backend.own_sources.push_back(line);
  backend.work_counter = work_counter;
  new auto(c10::Dispatcher::singleton().addRegistrationListener(std::make_unique<RemovalListener>()));
  pthread_atfork([] { mutex.lock(); }, [] { mutex.unlock(); }, [] { mutex.unlock(); });
  at::addGlobalCallback(
      at::RecordFunctionCallback(OnStart, OnEnd).needsInputs(true).needsOutputs(true).scopes({at::RecordScope::FUNCTION}));
  return true;
}

// The calls since the last look, a line each: overload, device, dtype, route, the outputs' bits, how many it may have.
// If the call fell back only through a helper, that op and its dtype follow.
API const char* opgate_look() {
  thread_local std::string text;
  std::ostringstream lines;
  std::lock_guard lock(mutex);
  for (const auto& [overload, device, dtype, route, given, helper] : sightings) {
    lines << overload->name << ' ' << c10::DeviceTypeName(device, true) << ' ' << NameOf(dtype) << ' ' << int(route)
          << ' ' << given << ' ' << overload->tensor_outputs;
    if (helper.first) lines << ' ' << helper.first->op_name << ' ' << NameOf(helper.second);
    lines << '\n';
  }
  sightings.clear();
  return (text = lines.str()).c_str();
}

// The calls that an exception has ended since this was last asked, a line each: op, owner, dtype.
API const char* opgate_stopped_in() {
  thread_local std::string text;
  std::lock_guard lock(mutex);
  return (text = std::exchange(stopped_in, "")).c_str();
}

// Where the backend's own kernel for an overload was registered, or null if it has none.
API const char* opgate_registered_at(const char* name, const char* overload_name) {
  const auto handle = c10::Dispatcher::singleton().findSchema({name, overload_name});
  const Overload* overload = handle ? OverloadOf(handle->schema()) : nullptr;
  if (!overload || RegistrationOf(*overload) != Registration::kOwn) return nullptr;
  const auto* kernel = handle->operatorDef_->op.getKernelForDispatchKey(backend.key);
  return kernel ? kernel->debug.c_str() : "";
}

// From now on, corrupts one output of some overloads of an op such as `aten::add`. A null op stops that.
API void opgate_corrupt(const char* op, const char* dtype, const char* overloads, int position,
                        opgate::Corruption corruption) {
  std::lock_guard lock(mutex);
  if (op) target = {dtype, overloads, size_t(position), corruption};
  target_op = op ? OpNumber(op) : -1;
}

// Whether an output has been corrupted since the last call.
API bool opgate_changed() { return changed.exchange(false); }

// From now on, checks the memory of each call. `exempt` has names of arguments, each between commas.
API void opgate_watch_memory(const char* exempt) {
  written_unmarked = exempt;
  if (backend.device == c10::kCPU) GuardingAllocator::Install();
  memory_watch.is_on = true;
}

// From now on, leaves room after each new block on the CPU.
API void opgate_leave_room() {
  if (backend.device == c10::kCPU) GuardingAllocator::Install();
  GuardingAllocator::room = 1 << 16;
}

// Stops checking memory, and gives what was found. A kernel is an overload and a dtype.
API const char* opgate_stray_writes() {
  try {
    CheckKeptTensors();
  } catch (const std::exception&) {  // a device that cannot copy
    memory_watch.ReportOutside(opgate::Place::kUnknown);
  }
  std::unique_lock lock(mutex);
  device_blocks.clear();
  lock.unlock();
  return memory_watch.Stop();
}

API const char* opgate_last_kernel() { return opgate::LastKernel(); }

API void opgate_name_crashes(int log) { opgate::NameCrashes(log); }
