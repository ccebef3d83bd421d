// What both witnesses need to find a kernel that writes to an input, or outside an output.
#pragma once
#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <functional>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>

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

// Mends the bands of a block in the host's memory, and returns where they were damaged.
inline std::optional<Place> MendBands(char* data, size_t size) {
  std::optional<Place> damaged;
  for (char* band : {data - kBandBytes, data + size}) {
    if (IsIntact(band)) continue;
    damaged = band < data ? Place::kBeforeOutput : Place::kAfterOutput;
    std::fill_n(band, kBandBytes, kBandByte);
  }
  return damaged;
}

inline size_t Checksum(const void* data, size_t size) {
  return std::hash<std::string_view>()({static_cast<const char*>(data), size});
}

class MemoryWatch {
 public:
  using Mend = std::function<std::optional<Place>()>;

  std::atomic<bool> is_on = false;
  // A plain function is no kernel whose end the witness sees. Its blocks are checked when they are freed, or at the end.
  std::atomic<bool> checks_every_block = false;

  MemoryWatch();

  void AddBlock(const void* data, size_t size, Mend mend) {
    std::lock_guard lock(mutex_);
    blocks_[data] = {size, checks_every_block ? std::move(mend) : nullptr};
  }

  // Returns whether the block had bands.
  bool RemoveBlock(const void* data) {
    std::lock_guard lock(mutex_);
    const auto removed = blocks_.extract(data);
    if (removed) CheckOnce(removed.mapped());
    return bool(removed);
  }

  // The size of a block without its bands, if it has them.
  std::optional<size_t> BlockSize(const void* data) {
    std::lock_guard lock(mutex_);
    const auto found = blocks_.find(data);
    if (found == blocks_.end()) return {};
    return found->second.size;
  }

  void Report(const std::string& kernel, Place place, size_t position) {
    std::lock_guard lock(mutex_);
    reports_.insert(Line(kernel, place, position));
  }

  // Reports damage that no kernel has done.
  void ReportOutside(Place place) { Report(kOutside, place, 0); }

  // Stops watching. Returns a line for each report: the place, the input's or the output's position, the kernel.
  const char* Stop() {
    is_on = false;
    checks_every_block = false;
    std::lock_guard lock(mutex_);
    for (auto& [data, block] : blocks_) CheckOnce(block);
    text_.clear();
    for (const auto& line : reports_) text_ += line;
    reports_.clear();
    return text_.c_str();
  }

 private:
  struct Block {
    size_t size;
    Mend mend;
  };

  static constexpr const char* kOutside = "outside";

  static std::string Line(const std::string& kernel, Place place, size_t position) {
    return std::to_string(int(place)) + ' ' + std::to_string(position) + ' ' + kernel + '\n';
  }

  void CheckOnce(Block& block) {
    const Mend mend = std::exchange(block.mend, nullptr);
    if (const auto damaged = mend ? mend() : std::nullopt) reports_.insert(Line(kOutside, *damaged, 0));
  }

  std::mutex mutex_;
  std::unordered_map<const void*, Block> blocks_;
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

// Until the watch stops, checks the bands of each new block, whoever writes to it.
extern "C" __attribute__((visibility("default"), used)) inline void opgate_check_every_block() {
  opgate::memory_watch.checks_every_block = true;
}
