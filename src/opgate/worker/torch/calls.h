// Follows one call from its start to its end, and decides who did its work. Included by witness.cc.
#pragma once
#include "overloads.h"

namespace {

// What the runner has said of its backend.
struct {
  c10::DeviceType device;
  c10::DispatchKey key;
  std::vector<std::string> own_sources;  // if any, a kernel is the backend's only if registered in such a file
  uint64_t (*work_counter)();            // if set, a kernel is the backend's only if this grew while it ran
} backend;

// The first four are in the order of opgate.engine.witness.Route.
enum class Route {
  kNative,
  kComposite,
  kFallback,
  kUnregistered,
  kForeign,  // the kernel of another device, or a stock one
  kUnseen,   // no kernel for plain tensors ran at this level, so only the calls within count
};

bool IsOnCpu(Route route) { return route == Route::kFallback || route == Route::kUnregistered; }

enum class Registration { kOwn, kStock, kExplicitComposite, kImplicitComposite, kNone };

// What the calls within a call have done. Sizes are numbers of elements.
struct Inside {
  bool fell_back = false;
  std::set<std::pair<const Overload*, c10::ScalarType>> helpers_on_cpu;  // other ops that fell back
  bool has_computing_part = false;
  bool cpu_ran_same_op = false;
  int64_t cpu_read = 0;    // the largest input of a computation on the CPU
  int64_t cpu_made = 0;    // its largest result, masks apart
  int64_t cpu_masked = 0;  // its largest bool result
  int64_t downloaded = 0;
  int64_t uploaded = 0;
  bool moved_floats = false;  // in either direction
  uint64_t work = 0;  // as much of the backend's `work_counter` as other ops have earned
  std::vector<c10::weak_intrusive_ptr<c10::StorageImpl>> uploads;

  bool WasUploaded(const c10::StorageImpl* storage) const {
    return AnyOf(uploads, [&](const auto& upload) { return upload._unsafe_get_target() == storage; });
  }

  void Add(Inside&& other) {
    fell_back |= other.fell_back;
    helpers_on_cpu.merge(other.helpers_on_cpu);
    has_computing_part |= other.has_computing_part;
    cpu_read = std::max(cpu_read, other.cpu_read);
    cpu_made = std::max(cpu_made, other.cpu_made);
    cpu_masked = std::max(cpu_masked, other.cpu_masked);
    downloaded += other.downloaded;
    uploaded += other.uploaded;
    moved_floats |= other.moved_floats;
    work += other.work;
    for (auto& storage : other.uploads) uploads.push_back(std::move(storage));
  }
};

struct MemoryCheck;

struct Call {
  const Overload* overload;
  c10::DeviceType device = c10::kCPU;
  bool source_is_cpu = false;
  const c10::StorageImpl* source_storage = nullptr;
  int64_t source_size = 0;
  bool is_plain = true;
  bool is_autocast = false;  // for some ops, autocast casts the inputs and calls the op again
  bool used_cpu_fallback = false;  // at::native::cpu_fallback, whose call of the CPU's kernel no callback sees
  Registration registration = Registration::kNone;
  uint64_t dtypes = 0;        // a bit for the dtype of each input
  uint64_t shaped_dtypes = 0;  // the same without 0-d inputs
  c10::ScalarType first_dtype = c10::ScalarType::Undefined;
  c10::ScalarType first_number_dtype = c10::ScalarType::Undefined;  // a mask is no number
  c10::ScalarType first_read_dtype = c10::ScalarType::Undefined;    // of floats or 8-bit numbers that are not written to
  int64_t largest_input = 0;
  uint64_t work_before = 0;
  int exceptions_before = 0;
  Inside inside;
  std::shared_ptr<MemoryCheck> memory;  // only while memory is watched
  std::vector<c10::IValue> arguments;  // kept only where they are needed: a reference may change what a kernel does
};

constexpr uint64_t Bit(c10::ScalarType dtype) { return uint64_t{1} << static_cast<int>(dtype); }

// Each of these handles a call in its own way, and calls the op again if a kernel is to run.
constexpr c10::DispatchKeySet kIntercepting({
    c10::DispatchKey::Python,
    c10::DispatchKey::PreDispatch,
    c10::DispatchKey::Functionalize,
    c10::DispatchKey::FuncTorchDynamicLayerFrontMode,
    c10::DispatchKey::Batched,
    c10::DispatchKey::ZeroTensor,
});

Registration RegistrationOf(const Overload& overload) {
  const auto& entry = overload.handle.operatorDef_->op;
  const auto* kernel = entry.getKernelForDispatchKey(backend.key);
  if (!kernel) {
    const auto* composite = entry.getKernelForDispatchKey(c10::DispatchKey::CompositeExplicitAutogradNonFunctional);
    if (!composite) composite = entry.getKernelForDispatchKey(c10::DispatchKey::CompositeExplicitAutograd);
    // For a custom op, that key only says that the author's one kernel serves every device.
    if (composite) return overload.is_aten ? Registration::kExplicitComposite : Registration::kOwn;
    const bool is_implicit = entry.getKernelForDispatchKey(c10::DispatchKey::CompositeImplicitAutograd);
    return is_implicit ? Registration::kImplicitComposite : Registration::kNone;
  }
  if (backend.own_sources.empty() || !overload.is_aten) return Registration::kOwn;
  const auto is_source = [&](const std::string& part) { return kernel->debug.find(part) != std::string::npos; };
  return AnyOf(backend.own_sources, is_source) ? Registration::kOwn : Registration::kStock;
}

void Begin(Call& call, c10::ArrayRef<const c10::IValue> arguments) {
  const Overload& overload = *call.overload;
  const auto local = c10::impl::tls_local_dispatch_key_set();
  c10::DispatchKeySet keys = local.included_;
  for (size_t n = 0; n < arguments.size() && n < overload.is_out.size(); ++n) {
    if (arguments[n].isDevice() && call.device == c10::kCPU) call.device = arguments[n].toDevice().type();
    if (n == overload.layout && arguments[n].isInt() && arguments[n].toLayout() != at::kStrided) call.is_plain = false;
    ForEachTensor(arguments[n], [&](const at::Tensor& tensor) {
      keys = keys | tensor.key_set();
      if (keys.has(c10::DispatchKey::Python) || !tensor.key_set().has(c10::DispatchKey::Dense) || tensor.is_nested()) {
        call.is_plain = false;  // asking a subclass for its size would run its code
        return;
      }
      if (call.device == c10::kCPU) call.device = tensor.device().type();
      if (n == overload.source) {
        call.source_is_cpu = tensor.is_cpu();
        call.source_storage = tensor.has_storage() ? tensor.storage().unsafeGetStorageImpl() : nullptr;
        call.source_size = tensor.numel();
      }
      if (overload.is_out[n] || tensor.unsafeGetTensorImpl()->is_wrapped_number()) return;
      const auto dtype = tensor.scalar_type();
      if (!call.dtypes) call.first_dtype = dtype;
      if (!(call.dtypes & ~Bit(at::kBool))) call.first_number_dtype = dtype;
      const bool is_read = !overload.is_written[n] && (c10::isFloatingType(dtype) || dtype == at::kChar || dtype == at::kByte);
      if (is_read && call.first_read_dtype == c10::ScalarType::Undefined) call.first_read_dtype = dtype;
      call.dtypes |= Bit(dtype);
      if (tensor.dim()) call.shaped_dtypes |= Bit(dtype);
      call.largest_input = std::max(call.largest_input, tensor.numel());
    });
  }
  if (Overlap(keys - local.excluded_, kIntercepting)) call.is_plain = false;
  call.is_autocast = Overlap(keys - local.excluded_, c10::autocast_dispatch_keyset);
  call.registration = RegistrationOf(overload);
  call.exceptions_before = std::uncaught_exceptions();
  if (backend.work_counter) call.work_before = backend.work_counter();
}

c10::ScalarType Promoted(uint64_t dtypes) {
  auto promoted = static_cast<c10::ScalarType>(__builtin_ctzll(dtypes));
  for (dtypes &= dtypes - 1; dtypes; dtypes &= dtypes - 1) {
    try {
      promoted = c10::promoteTypes(promoted, static_cast<c10::ScalarType>(__builtin_ctzll(dtypes)));
    } catch (const c10::Error&) {  // fp8 promotes to nothing
    }
  }
  return promoted;
}

// Whether a call has tensors of 8-bit numbers. aten's own ops on int8 and uint8 are plain arithmetic, or take a mask.
bool IsQuantised(const Call& call) {
  const uint64_t fp8 = Bit(at::kFloat8_e4m3fn) | Bit(at::kFloat8_e5m2);
  if (call.overload->is_aten) return call.first_dtype == call.first_read_dtype && Bit(call.first_dtype) & fp8;
  return call.dtypes & (fp8 | Bit(at::kChar) | Bit(at::kByte));
}

// torch's kernels have no dtype in their key. Adding bf16 to fp32 must count as fp32, and a mask as nothing.
c10::ScalarType DtypeOf(const Call& call, const at::Tensor* output) {
  if (IsQuantised(call) && call.first_read_dtype != c10::ScalarType::Undefined) return call.first_read_dtype;
  const uint64_t numbers = call.dtypes & ~Bit(at::kBool) ? call.dtypes & ~Bit(at::kBool) : call.dtypes;
  const bool is_pointwise = call.overload->is_pointwise;
  if (output) {
    const auto dtype = output->scalar_type();
    const bool is_given = is_pointwise ? numbers == Bit(dtype) : numbers & Bit(dtype) || dtype == call.first_dtype;
    if (!numbers || is_given) return dtype;
  }
  if (!numbers || !is_pointwise) return call.first_number_dtype;
  const auto of_all = Promoted(numbers);
  if (!(call.shaped_dtypes & numbers)) return of_all;
  const auto of_shaped = Promoted(call.shaped_dtypes & numbers);  // a 0-d input counts only if it is of a higher kind
  const auto kind = [](c10::ScalarType dtype) { return 2 * c10::isComplexType(dtype) + c10::isFloatingType(dtype); };
  return kind(of_all) > kind(of_shaped) ? of_all : of_shaped;
}

bool IsUpload(const Call& call, const at::Tensor* output) {
  return call.overload->role == Role::kCopy && call.source_is_cpu && output && !output->is_cpu();
}

bool IsDownload(const Call& call, const at::Tensor* output) {
  return call.overload->role == Role::kCopy && !call.source_is_cpu && output && output->is_cpu();
}

// Whether a kernel fell back by hand. Reading a size back or sending a small table over is not that.
bool CpuMadeOutput(const Call& call, const at::Tensor* output) {
  if (backend.work_counter || IsUpload(call, output) || IsDownload(call, output)) return false;
  const Inside& inside = call.inside;
  const int64_t size = output ? output->numel() : 1;
  const int64_t whole_input = std::max<int64_t>(call.largest_input, 2);
  const int64_t made = output && output->scalar_type() == at::kBool ? inside.cpu_masked : inside.cpu_made;
  if (inside.cpu_ran_same_op) return true;
  if (!size) return false;
  if (inside.cpu_read >= whole_input && (size == 1 || made >= size)) return true;
  if (inside.downloaded >= whole_input && (size == 1 || inside.uploaded)) return true;
  // A kernel may read its lengths back and send tables of integers over. Those are not a result of floats.
  const bool moved_only_tables = output && output->is_floating_point() && !inside.moved_floats;
  if (inside.downloaded > 1 && inside.uploaded >= size && !moved_only_tables) return true;
  return output && output->has_storage() && inside.WasUploaded(output->storage().unsafeGetStorageImpl());
}

Route RouteOfComposite(const Call& call) {
  const bool has_part = call.inside.has_computing_part;
  switch (call.overload->role) {
    case Role::kFrontDoor: return backend.own_sources.empty() || has_part ? Route::kNative : Route::kForeign;
    case Role::kView:
    case Role::kCopy: return has_part || !backend.own_sources.empty() ? Route::kComposite : Route::kNative;
    default: return Route::kComposite;
  }
}

uint64_t WorkOf(const Call& call) { return backend.work_counter() - call.work_before; }

Route RouteByWork(const Call& call) {
  if (!WorkOf(call)) return Route::kForeign;
  if (call.registration == Registration::kImplicitComposite) return Route::kComposite;
  if (call.overload->role == Role::kFrontDoor) return Route::kNative;
  if (call.inside.has_computing_part && call.registration != Registration::kOwn) return Route::kComposite;
  return WorkOf(call) > call.inside.work ? Route::kNative : Route::kComposite;
}

// Whether the CPU did a part of the work only because other ops fell back. Those are then at fault.
bool OnlyHelpersFellBack(const Call& call, const at::Tensor* output) {
  if (call.inside.helpers_on_cpu.empty() || call.inside.fell_back) return false;
  if (call.registration == Registration::kImplicitComposite) return true;
  return call.registration != Registration::kNone && !CpuMadeOutput(call, output);
}

// Whose code a call runs. Only a kernel can be at fault: a composite is the framework's.
const char* OwnerOf(const Call& call) {
  const Overload& overload = *call.overload;
  const bool is_composite = call.registration == Registration::kExplicitComposite ||
                            call.registration == Registration::kImplicitComposite;
  if (!call.is_plain || (is_composite && overload.is_aten && overload.role != Role::kFrontDoor)) return "composite";
  const bool is_foreign = call.device != backend.device || call.registration == Registration::kStock;
  if (is_foreign || call.used_cpu_fallback || backend.work_counter) return "cpu";
  return call.registration == Registration::kNone ? "none" : "own";
}

Route RouteOf(const Call& call, const at::Tensor* output) {
  if (!call.is_plain || call.overload->role == Role::kToCpu) return Route::kUnseen;
  if (call.device != backend.device || call.registration == Registration::kStock) {
    return call.registration == Registration::kImplicitComposite ? Route::kUnseen : Route::kForeign;
  }
  if (backend.work_counter) return RouteByWork(call);
  if (call.registration == Registration::kNone) return Route::kUnregistered;
  const bool fell_back = call.inside.fell_back || !call.inside.helpers_on_cpu.empty();
  if (call.registration == Registration::kOwn) {
    return fell_back || CpuMadeOutput(call, output) ? Route::kFallback : Route::kNative;
  }
  if (fell_back) return Route::kUnregistered;
  // `to` is one of these. Whether its upload was a result or a table is for the kernel that called it to say.
  if (call.registration == Registration::kImplicitComposite) return Route::kComposite;
  return CpuMadeOutput(call, output) ? Route::kUnregistered : RouteOfComposite(call);
}

// Tells the enclosing call what this one has done.
void PassUp(Call& call, Route route, const at::Tensor* output, Call& outer) {
  const Role role = call.overload->role;
  const bool computes = role == Role::kCompute || role == Role::kFrontDoor;
  Inside& inside = outer.inside;
  if (role == Role::kScalarRead || call.device == c10::kMeta) return;
  if (role == Role::kToCpu && call.device == backend.device && call.device != c10::kCPU) {
    inside.fell_back = outer.used_cpu_fallback = true;
  }
  const bool is_other_op = call.overload->op != outer.overload->op;
  const bool fell_back = IsOnCpu(route) && !OnlyHelpersFellBack(call, output);
  if (outer.is_autocast && !call.is_autocast && call.overload == outer.overload) outer.is_plain = false;
  // A copy of an upload is still the host's work. One number that fills a tensor is not.
  const bool copies_all = role == Role::kCopy && output && output->has_storage() && output->numel() == call.source_size;
  if (copies_all && call.source_size > 1 && inside.WasUploaded(call.source_storage)) {
    inside.uploads.emplace_back(output->storage().getWeakStorageImpl());
  }
  if (IsUpload(call, output) || IsDownload(call, output)) {
    inside.moved_floats |= !c10::isIntegralType(output->scalar_type(), /*includeBool=*/true);
  }
  if (IsUpload(call, output)) {
    inside.uploaded += output->numel();
    if (output->has_storage()) inside.uploads.emplace_back(output->storage().getWeakStorageImpl());
    inside.fell_back |= call.inside.fell_back;
    inside.helpers_on_cpu.merge(call.inside.helpers_on_cpu);
  } else if (IsDownload(call, output)) {
    inside.downloaded += output->numel();
  } else if (route == Route::kForeign && computes) {
    inside.cpu_ran_same_op |= call.overload->op == outer.overload->op;
    if (call.overload->only_fills) return;
    inside.cpu_read = std::max(inside.cpu_read, call.largest_input);
    int64_t& made = output && output->scalar_type() == at::kBool ? inside.cpu_masked : inside.cpu_made;
    made = std::max(made, output ? output->numel() : 0);
  } else if (fell_back && is_other_op) {  // its trips to the host are not the caller's
    inside.helpers_on_cpu.emplace(call.overload, DtypeOf(call, output));
  } else {
    inside.fell_back |= fell_back;
    inside.has_computing_part |= route == Route::kNative && computes;
    inside.cpu_ran_same_op |= call.inside.cpu_ran_same_op && call.overload->op == outer.overload->op;
    if (backend.work_counter && route == Route::kNative && is_other_op) call.inside.work = WorkOf(call);
    inside.Add(std::move(call.inside));
  }
}

}  // namespace
