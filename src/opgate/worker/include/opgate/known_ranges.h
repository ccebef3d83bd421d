// Remembers the range of each large tensor until a kernel writes to its memory. A weight is then read only once.
#pragma once
#include <memory>
#include <mutex>

#include "opgate/range.h"

namespace opgate {

// A tensor's elements on the host: its own memory, or a copy.
class HostBytes {
 public:
  const char* View(const TensorView& tensor) { return copy_ ? copy_.get() : tensor.download ? Copy(tensor) : tensor.data; }

  const char* Copy(const TensorView& tensor) {
    const size_t span = SpanOf(tensor);
    if (copy_ || !span || !(tensor.data || tensor.download)) return copy_.get();
    copy_ = Buffer(span);
    tensor.download ? tensor.download(copy_.get()) : void(std::memcpy(copy_.get(), tensor.data, span));
    return copy_.get();
  }

  bool IsCopy() const { return bool(copy_); }

 private:
  // One large buffer is used again and again. Fresh pages would cost more than the copy does.
  static std::shared_ptr<char[]> Buffer(size_t size) {
    thread_local std::shared_ptr<char[]> spare;
    thread_local size_t spare_size = 0;
    if (size < (1 << 16) || spare.use_count() > 1) return std::shared_ptr<char[]>(new char[size]);
    if (size > spare_size) spare.reset(new char[spare_size = size]);
    return spare;
  }

  std::shared_ptr<char[]> copy_;
};

class KnownRanges {
 public:
  Range OfInput(const TensorView& tensor, HostBytes& bytes) {
    if (IsWorthKeeping(tensor)) {
      const Entry wanted = EntryFor(tensor, {});
      std::lock_guard lock(mutex);
      const auto found = entries_.find(tensor.address);
      if (found != entries_.end() && found->second.identity == wanted.identity) return found->second.range;
    }
    return OfOutput(tensor, bytes);
  }

  Range OfOutput(const TensorView& tensor, HostBytes& bytes) {
    const Range range = RangeOf(tensor, bytes.View(tensor));
    Forget(tensor);
    if (!IsWorthKeeping(tensor)) return range;
    std::lock_guard lock(mutex);
    if (entries_.size() > kMaxEntries) entries_.clear();
    entries_[tensor.address] = EntryFor(tensor, range);
    return range;
  }

  // No two entries overlap, so only one can begin before a tensor and reach into it.
  void Forget(const TensorView& tensor) {
    const uintptr_t end = tensor.address + SpanOf(tensor);
    std::lock_guard lock(mutex);
    auto first = entries_.lower_bound(tensor.address);
    if (first != entries_.begin() && std::prev(first)->second.end > tensor.address) --first;
    entries_.erase(first, entries_.lower_bound(std::max(end, tensor.address + 1)));
  }

  std::mutex mutex;

 private:
  static constexpr size_t kMaxEntries = 100000;

  struct Entry {
    uintptr_t end;
    std::string identity;
    Range range;
  };

  static bool IsWorthKeeping(const TensorView& tensor) { return SpanOf(tensor) >= (tensor.download ? 1 : 4096); }

  // On the host, NumPy may have filled the same memory with the next batch. A few of its bytes show that.
  static Entry EntryFor(const TensorView& tensor, const Range& range) {
    const size_t span = SpanOf(tensor);
    std::string identity = tensor.dtype + std::to_string(CountOf(tensor)) + ' ' + std::to_string(span);
    for (size_t n = 0; tensor.data && n < 8; ++n) identity.append(tensor.data + (span - 8) / 7 * n, 8);
    return {tensor.address + span, identity, range};
  }

  std::map<uintptr_t, Entry> entries_;
};

}  // namespace opgate
