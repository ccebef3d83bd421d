// Puts guard bands round the memory that kernels allocate. Included by witness.cc.
#pragma once
#include <c10/core/CPUAllocator.h>

#include "corruption.h"
#include "opgate/memory.h"

namespace {

using opgate::kBandBytes;
using opgate::memory_watch;

// Once set, it stays: some libraries free a block through whichever allocator is set by then.
struct GuardingAllocator : c10::Allocator {
  static inline c10::Allocator* inner;
  static inline size_t room = 0;  // after each block, so that an overrun is found before it has damaged the heap

  static void Install() {
    if (inner || !c10::GetCPUAllocator()->raw_deleter()) return;
    inner = c10::GetCPUAllocator();
    c10::SetCPUAllocator(new GuardingAllocator);
  }

  static void Free(void* data) {
    inner->raw_deallocate(memory_watch.RemoveBlock(data) ? static_cast<char*>(data) - kBandBytes : data);
  }

  c10::DataPtr allocate(size_t size) override {
    if (!memory_watch.is_on || !size) return inner->allocate(size ? size + room : 0);
    char* const data = static_cast<char*>(inner->raw_allocate(size + 2 * kBandBytes + room)) + kBandBytes;
    for (char* band : {data - kBandBytes, data + size}) std::memset(band, opgate::kBandByte, kBandBytes);
    memory_watch.AddBlock(data, size, [=] { return opgate::MendBands(data, size); });
    return {data, data, &Free, c10::kCPU};
  }

  c10::DeleterFnPtr raw_deleter() const override { return &Free; }
  void copy_data(void* to, const void* from, size_t size) const override { inner->copy_data(to, from, size); }
};

// The witness's own calls of ops are made under this.
struct Unwatched {
  at::DisableRecordFunctionGuard without_callbacks;
  at::AutoDispatchBelowADInplaceOrView without_autograd;
};

// A device's allocator cannot be wrapped, and its addresses may be handles. So a tensor from `empty` gets a longer
// block with one band at its end. That block is only ever copied whole, which is the copy that every device has.
struct DeviceBlock {
  c10::weak_intrusive_ptr<c10::StorageImpl> storage;
  const void* data;
  size_t size;
  at::TensorOptions options;

  // A shader can store no less than a word, and its allocator allows for that.
  size_t BandStart() const { return (size + 3) / 4 * 4; }
  int64_t Length() const { return (BandStart() + kBandBytes) / options.dtype().itemsize(); }
  at::Tensor NewOnHost() const { return at::empty({Length()}, options.device(at::kCPU)).zero_(); }
  char* BandIn(const at::Tensor& on_host) const { return static_cast<char*>(on_host.data_ptr()) + BandStart(); }

  // Returns whether the band was intact. It is afterwards.
  bool Mend(const at::Tensor& tensor) const {
    struct Lengthened {
      const c10::Storage& storage;
      size_t size;
      ~Lengthened() { storage.set_nbytes(size); }
    } lengthened{tensor.storage(), size};
    tensor.storage().set_nbytes(BandStart() + kBandBytes);
    auto whole = at::empty({0}, options);
    whole.unsafeGetTensorImpl()->set_storage_keep_dtype(tensor.storage());
    whole.unsafeGetTensorImpl()->set_sizes_contiguous({Length()});
    const auto on_host = NewOnHost().copy_(whole);
    if (opgate::IsIntact(BandIn(on_host))) return true;
    std::memset(BandIn(on_host), opgate::kBandByte, kBandBytes);
    whole.copy_(on_host);
    return false;
  }
};

auto& device_blocks = *new std::unordered_map<const c10::StorageImpl*, DeviceBlock>;
auto& kept_tensors = *new std::vector<at::Tensor>;  // a device does not say when it frees a block

// `tensor` is new, and nothing else has seen its memory.
void AddBand(const at::Tensor& tensor) {
  const Unwatched unwatched;
  const size_t size = tensor.storage().nbytes();
  if (!size) return;
  DeviceBlock block{tensor.storage().getWeakStorageImpl(), nullptr, size, tensor.options()};
  const auto on_host = block.NewOnHost();
  std::memset(block.BandIn(on_host), opgate::kBandByte, kBandBytes);
  const auto whole = at::empty({block.Length()}, block.options).copy_(on_host);
  if (!opgate::IsIntact(block.BandIn(block.NewOnHost().copy_(whole)))) return;
  const c10::Storage storage = whole.storage();
  storage.set_nbytes(size);  // so that `resize_` takes a new block, and does not grow into the band
  tensor.unsafeGetTensorImpl()->set_storage_keep_dtype(storage);
  block.storage = storage.getWeakStorageImpl();
  block.data = storage.data();
  std::lock_guard lock(mutex);
  device_blocks.insert_or_assign(storage.unsafeGetStorageImpl(), block);
  if (memory_watch.checks_every_block) kept_tensors.push_back(whole);
}

std::optional<DeviceBlock> DeviceBlockOf(const c10::Storage& storage) {
  std::lock_guard lock(mutex);
  const auto found = device_blocks.find(storage.unsafeGetStorageImpl());
  if (found == device_blocks.end()) return {};
  if (found->second.data != storage.data() || found->second.size != storage.nbytes()) return {};
  return found->second;
}

// Mends the bands of a tensor, and returns where they were damaged. `kUnknown` says that it has none.
std::optional<opgate::Place> MendBands(const at::Tensor& tensor) {
  if (!tensor.is_cpu()) {
    const Unwatched unwatched;
    const auto block = DeviceBlockOf(tensor.storage());
    if (!block) return opgate::Place::kUnknown;
    if (block->Mend(tensor)) return {};
    return opgate::Place::kAfterOutput;
  }
  char* const data = static_cast<char*>(const_cast<void*>(tensor.storage().data()));
  const auto size = memory_watch.BlockSize(data);
  if (!size) return opgate::Place::kUnknown;
  return opgate::MendBands(data, *size);
}

void CheckKeptTensors() {
  std::unique_lock lock(mutex);
  const auto kept = std::exchange(kept_tensors, {});
  lock.unlock();
  for (const at::Tensor& tensor : kept) {
    if (MendBands(tensor) == opgate::Place::kAfterOutput) memory_watch.ReportOutside(opgate::Place::kAfterOutput);
  }
}

}  // namespace
