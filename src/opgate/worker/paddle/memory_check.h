// Checks that one call of a kernel leaves its inputs alone, and stays inside its outputs.
#pragma once
#include "corruption.h"
#include "opgate/memory.h"
#include "outputs.h"

namespace {

using opgate::kBandBytes;
using opgate::memory_watch;

struct InputTensor {
  size_t position;  // the tensors of a list share one
  const phi::TensorBase* tensor;
};
using Inputs = std::vector<InputTensor>;

Inputs InputsOf(const phi::KernelContext& context) {
  Inputs inputs;
  for (size_t position = 0; position < context.input_range_.size(); ++position) {
    const auto [first, end] = context.input_range_[position];
    for (size_t n = first; n < size_t(end) && n < context.inputs_.size(); ++n) {
      inputs.push_back({position, context.inputs_[n]});
    }
  }
  return inputs;
}

Inputs InputsOf(const phi::KernelArgsDef& description, const Slots& slots, void* const* values) {
  using Dense = phi::DenseTensor;
  using List = std::vector<const Dense*>;
  Inputs inputs;
  for (size_t position = 0; position < slots.inputs.size(); ++position) {
    const auto& type = description.input_defs()[position].type_index;
    const void* value = values[slots.inputs[position]];
    const List* list = nullptr;
    if (type == typeid(Dense)) {
      inputs.push_back({position, static_cast<const Dense*>(value)});
    } else if (type == typeid(paddle::optional<Dense>)) {
      inputs.push_back({position, static_cast<const paddle::optional<Dense>*>(value)->get_ptr()});
    } else if (type == typeid(List)) {
      list = static_cast<const List*>(value);
    } else if (type == typeid(paddle::optional<List>)) {
      list = static_cast<const paddle::optional<List>*>(value)->get_ptr();
    }
    for (size_t n = 0; list && n < list->size(); ++n) inputs.push_back({position, (*list)[n]});
  }
  return inputs;
}

bool IsOnHost(const phi::Place& place) { return place.GetType() == phi::AllocationType::CPU; }

void CopyBytes(const phi::Place& to_place, void* to, const phi::Place& from_place, const void* from, size_t size) {
  if (IsOnHost(to_place) && IsOnHost(from_place)) {
    std::memcpy(to, from, size);
  } else {
    Copy(to_place, to, from_place, from, size);
  }
}

void FillBand(const phi::Place& place, char* band) {
  CopyBytes(place, band, phi::CPUPlace(), std::string(kBandBytes, opgate::kBandByte).data(), kBandBytes);
}

bool IsIntact(const phi::Place& place, const char* band) {
  char bytes[kBandBytes] = {};
  CopyBytes(phi::CPUPlace(), bytes, place, band, kBandBytes);
  return opgate::IsIntact(bytes);
}

// Mends the bands of a block, and returns where they were damaged.
std::optional<opgate::Place> MendBands(const phi::Place& place, char* data, size_t size) {
  if (!IsOnHost(place)) phi::DeviceContextPool::Instance().Get(place)->Wait();
  std::optional<opgate::Place> damaged;
  for (char* band : {data - kBandBytes, data + size}) {
    if (IsIntact(place, band)) continue;
    damaged = band < data ? opgate::Place::kBeforeOutput : opgate::Place::kAfterOutput;
    FillBand(place, band);  // or the next kernel that writes to this block would be named too
  }
  return damaged;
}

using AllocationPtr = phi::Allocator::AllocationPtr;

// Takes a block with room for two bands. Paddle casts an allocation down to its own classes, so the block stays the
// same object, and only shows a smaller range until it is freed.
AllocationPtr WithBands(AllocationPtr block, size_t size) {
  char* const start = static_cast<char*>(block->ptr_);
  const phi::Place place = block->place();
  if (!IsOnHost(place)) phi::DeviceContextPool::Instance().Get(place)->Wait();  // for the block's last user
  FillBand(place, start);
  FillBand(place, start + kBandBytes + size);
  if (!IsIntact(place, start) || !IsIntact(place, start + kBandBytes + size)) return block;
  const auto restore = [start, whole = block->size_, free = block.get_deleter()](phi::Allocation* allocation) {
    memory_watch.RemoveBlock(start + kBandBytes);
    allocation->ptr_ = start;
    allocation->size_ = whole;
    free(allocation);
  };
  block->ptr_ = start + kBandBytes;
  block->size_ = size;
  memory_watch.AddBlock(block->ptr_, size, [=] { return MendBands(place, start + kBandBytes, size); });
  return AllocationPtr(block.release(), restore);
}

struct GuardingAllocator : phi::Allocator {
  phi::Allocator* inner;

  bool IsAllocThreadSafe() const override { return inner->IsAllocThreadSafe(); }

  AllocationPtr Allocate(size_t size) override {
    if (!memory_watch.is_on || !size) return inner->Allocate(size);
    return WithBands(inner->Allocate(size + 2 * kBandBytes), size);
  }
};

// oneDNN's kernels allocate with `mutable_data`, which comes here and not to their context.
void GuardSharedBlocks() {
  static auto& functions = *phi::MemoryUtils::Instance().memory_method_;
  static const auto inner = functions.alloc_shared;
  functions.alloc_shared = [](const phi::Place& place, size_t size) -> std::shared_ptr<phi::Allocation> {
    if (!memory_watch.is_on || !size || !IsOnHost(place)) return inner(place, size);
    return WithBands(functions.alloc(place, size + 2 * kBandBytes), size);
  };
}

void GuardAllocator(const phi::DeviceContext& device) {
  static std::mutex mutex;
  static auto& by_inner = *new std::map<const phi::Allocator*, GuardingAllocator>;
  std::lock_guard lock(mutex);
  const phi::Allocator* current = &device.GetAllocator();
  if (dynamic_cast<const GuardingAllocator*>(current)) return;
  GuardingAllocator& guarding = by_inner[current];
  guarding.inner = const_cast<phi::Allocator*>(current);
  const_cast<phi::DeviceContext&>(device).SetAllocator(&guarding);
}

// The bytes from a tensor's first element to its last. It keeps them from being freed.
struct Span {
  std::shared_ptr<phi::Allocation> holder;
  size_t offset = 0;
  size_t size = 0;

  explicit Span(const phi::DenseTensor& tensor) : holder(tensor.holder_), offset(tensor.meta().offset) {
    if (!holder || !holder->ptr() || offset >= holder->size() || tensor.numel() <= 0) return;
    const Layout layout = LayoutOf(tensor);
    int64_t last = layout.start;
    for (size_t axis = 0; axis < layout.dims.size(); ++axis) last += layout.Distance(axis, layout.dims[axis] - 1);
    size = std::min<size_t>((last + 1) * phi::SizeOf(tensor.dtype()), holder->size() - offset);
  }

  const char* Start() const { return static_cast<const char*>(holder->ptr()) + offset; }

  bool LiesIn(const phi::Allocation& block) const {
    const char* first = static_cast<const char*>(block.ptr());
    return Start() < first + block.size() && first < Start() + size;
  }

  size_t Checksum() const {
    if (IsOnHost(holder->place())) return opgate::Checksum(Start(), size);
    Bytes bytes(size);
    Copy(phi::CPUPlace(), bytes.data(), holder->place(), Start(), size);
    return opgate::Checksum(bytes.data(), size);
  }
};

// Make this before the kernel runs. An input is read-only unless an output already lies in the same memory.
class MemoryCheck {
 public:
  MemoryCheck(const std::string& kernel, const phi::DeviceContext& device, const Inputs& inputs, const Outputs& outputs)
      : kernel_(kernel), device_(device), outputs_(outputs) {
    Attempt([&] {
      GuardAllocator(device);
      Wait();
      for (const auto& [position, tensor] : inputs) {
        if (!tensor || !phi::DenseTensor::classof(tensor)) continue;
        const Span span(*static_cast<const phi::DenseTensor*>(tensor));
        if (span.size && !IsOutput(span)) read_only_.push_back({position, span, span.Checksum()});
      }
    });
  }

  void Finish() {
    memory_watch.Report(kernel_, opgate::Place::kWatched, 0);
    Attempt([&] {
      Wait();
      for (const auto& [position, span, checksum] : read_only_) {
        if (span.Checksum() != checksum) memory_watch.Report(kernel_, opgate::Place::kInput, position);
      }
      for (const auto& output : outputs_) {
        if (output.dense && Span(*output.dense).size) CheckBands(*output.dense->holder_, output.position);
      }
    });
  }

 private:
  struct ReadOnly {
    size_t position;
    Span span;
    size_t checksum;
  };

  template <class Step>
  void Attempt(const Step& step) {
    try {
      step();
    } catch (const std::exception&) {  // a device that cannot copy
      memory_watch.Report(kernel_, opgate::Place::kUnknown, 0);
    }
  }

  void Wait() const {
    if (!IsOnHost(device_.GetPlace())) device_.Wait();
  }

  bool IsOutput(const Span& span) const {
    return std::any_of(outputs_.begin(), outputs_.end(), [&](const OutputTensor& output) {
      return output.dense && output.dense->holder_ && span.LiesIn(*output.dense->holder_);
    });
  }

  void CheckBands(const phi::Allocation& block, size_t position) const {
    char* const data = static_cast<char*>(block.ptr());
    const auto size = memory_watch.BlockSize(data);
    if (!size) {
      const auto is_viewed = [&](const ReadOnly& input) { return input.span.LiesIn(block); };
      if (std::any_of(read_only_.begin(), read_only_.end(), is_viewed)) return;
      return memory_watch.Report(kernel_, opgate::Place::kUnknown, position);
    }
    if (const auto damaged = MendBands(block.place(), data, *size)) memory_watch.Report(kernel_, *damaged, position);
  }

  const std::string kernel_;
  const phi::DeviceContext& device_;
  const Outputs outputs_;
  std::vector<ReadOnly> read_only_;
};

}  // namespace
