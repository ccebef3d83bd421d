// What both witnesses need to find a kernel that writes to an input, or outside an output.
#pragma once
#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <unordered_map>

namespace opgate {

// A band lies on each side of a guarded block. Its size keeps any alignment that a kernel may expect.
constexpr size_t kBandBytes = 1024;
constexpr char kBandByte = '\xA7';

// Where a call wrote, in the order of opgate.model.stray_writes.Place. Two more values follow those: some of a call's
// memory could not be checked, and a call has been watched to its end.
enum class Place { kInput, kBeforeOutput, kAfterOutput, kUnknown, kWatched };

inline bool IsIntact(const char* band) {
  return std::all_of(band, band + kBandBytes, [](char byte) { return byte == kBandByte; });
}

inline size_t Checksum(const void* data, size_t size) {
  return std::hash<std::string_view>()({static_cast<const char*>(data), size});
}

class MemoryWatch {
 public:
  std::atomic<bool> is_on = false;

  MemoryWatch();

  void AddBlock(const void* data, size_t size) {
    std::lock_guard lock(mutex_);
    blocks_[data] = size;
  }

  // Returns whether the block had bands.
  bool RemoveBlock(const void* data) {
    std::lock_guard lock(mutex_);
    return blocks_.erase(data);
  }

  // The size of a block without its bands, if it has them.
  std::optional<size_t> BlockSize(const void* data) {
    std::lock_guard lock(mutex_);
    const auto found = blocks_.find(data);
    if (found == blocks_.end()) return {};
    return found->second;
  }

  void Report(const std::string& kernel, Place place, size_t position) {
    std::lock_guard lock(mutex_);
    reports_.insert(std::to_string(int(place)) + ' ' + std::to_string(position) + ' ' + kernel + '\n');
  }

  // Stops watching. Returns a line for each report: the place, the input's or the output's position, the kernel.
  const char* Stop() {
    is_on = false;
    std::lock_guard lock(mutex_);
    text_.clear();
    for (const auto& line : reports_) text_ += line;
    reports_.clear();
    return text_.c_str();
  }

 private:
  std::mutex mutex_;
  std::unordered_map<const void*, size_t> blocks_;
  std::set<std::string> reports_;
  std::string text_;
};

// Never destroyed, since a framework frees tensors until the process has ended.
static MemoryWatch& memory_watch = *new MemoryWatch;

inline MemoryWatch::MemoryWatch() {
  const auto unlock = [] { memory_watch.mutex_.unlock(); };
  pthread_atfork([] { memory_watch.mutex_.lock(); }, unlock, unlock);
}

}  // namespace opgate
