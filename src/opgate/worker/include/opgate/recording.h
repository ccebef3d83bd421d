// Collects distinct kernel calls, and writes each as a line of JSON. Each framework's recorder.cc describes its calls
// to this. opgate/traces/privacy.py decides how much of these lines goes into a trace.
#pragma once
#include <fnmatch.h>
#include <pthread.h>
#include <unistd.h>

#include <memory>
#include <mutex>
#include <unordered_map>

#include "opgate/draft.h"

namespace opgate {

constexpr int64_t kMaxKept = 1 << 18;      // a larger tensor never keeps its values
constexpr int64_t kSampled = 4096;         // the elements from which statistics are taken
constexpr size_t kFloatVariants = 4;       // an optimiser's step size is another one each time
constexpr size_t kMaxSignatures = 200000;

// The tensors of one argument of some ops, whose values are written.
struct KeptArgument {
  std::string ops;  // a glob
  int position;     // negative for all
};

namespace detail {

inline const char* ElementAt(const TensorView& tensor, int64_t index, size_t bytes) {
  if (tensor.strides.empty()) return tensor.data + index * bytes;
  int64_t offset = 0;
  for (size_t axis = tensor.shape.size(); axis--; index /= tensor.shape[axis]) {
    offset += index % tensor.shape[axis] * tensor.strides[axis];
  }
  return tensor.data + offset * bytes;
}

// Of a large tensor, elements at scattered places: a regular step could meet one channel only.
inline std::vector<double> SampleOf(const TensorView& tensor, int64_t size, const Reader& reader) {
  std::vector<double> sample;
  for (int64_t n = 0; n < std::min(size, kSampled); ++n) {
    const int64_t index = size <= kSampled ? n : (n * 0x9E3779B97F4A7C15u >> 8) % size;
    sample.push_back(reader.read(ElementAt(tensor, index, reader.bytes)));
  }
  return sample;
}

inline bool IsMask(const std::vector<double>& sample) {
  const auto [low, high] = std::minmax_element(sample.begin(), sample.end());
  return *low != *high && std::all_of(sample.begin(), sample.end(), [low = *low, high = *high](double value) {
    return value == low || value == high;
  });
}

inline std::string StatisticsOf(std::vector<double> sample) {
  const bool is_mask = IsMask(sample);
  for (double& value : sample) {
    if (is_mask) value = std::clamp(value, -3e38, 3e38);  // a mask may hide with an infinity
  }
  const auto is_extreme = [](double value) { return !(std::abs(value) < 1e150); };
  sample.erase(std::remove_if(sample.begin(), sample.end(), is_extreme), sample.end());
  if (sample.empty()) return "";
  double mean = 0;
  double variance = 0;
  for (double value : sample) mean += value / sample.size();
  for (double value : sample) variance += (value - mean) * (value - mean) / sample.size();
  const auto [low, high] = std::minmax_element(sample.begin(), sample.end());
  return ",\"statistics\":{\"mean\":" + Decimal(mean) + ",\"deviation\":" + Decimal(std::sqrt(variance)) +
         ",\"low\":" + Decimal(*low) + ",\"high\":" + Decimal(*high) + (is_mask ? ",\"is_mask\":true}" : "}");
}

// The keys that hold a tensor's statistics and, if asked for, its values in hexadecimal.
inline std::string Contents(const TensorView& tensor, bool with_values) {
  int64_t size = 1;
  for (int64_t length : tensor.shape) size *= length;
  const Reader* reader = ReaderOf(tensor.dtype);
  if (!reader || !tensor.data || size <= 0 || tensor.keep == Keep::kNone) return "";
  std::string text = StatisticsOf(SampleOf(tensor, size, *reader));
  if (tensor.dtype == "bool") {
    int64_t trues = 0;
    for (int64_t n = 0; n < size; ++n) trues += *ElementAt(tensor, n, 1) != 0;
    text += ",\"trues\":" + std::to_string(trues);
  }
  if (!with_values || size > kMaxKept) return text;
  text += ",\"values\":\"";
  for (int64_t n = 0; n < size; ++n) {
    const char* element = ElementAt(tensor, n, reader->bytes);
    for (size_t byte = 0; byte < reader->bytes; ++byte) {
      for (int shift : {4, 0}) text += "0123456789abcdef"[element[byte] >> shift & 15];
    }
  }
  return text + '"';
}

}  // namespace detail

// The calls since the last `Write`.
class Recording {
 public:
  struct Entry {
    std::string arguments;
    std::string inputs;
    std::string ending;
    int64_t count = 0;    // of the calls that returned
    int64_t written = 0;  // how many of those are in the file
  };
  using Ticket = std::shared_ptr<Entry>;

  static Recording& Instance() {
    static Recording* instance = [] {
      // A forked process writes its own calls, and not its parent's again.
      pthread_atfork([] { Instance().mutex_.lock(); }, [] { Instance().mutex_.unlock(); },
                     [] { Instance().entries_.clear(), Instance().mutex_.unlock(); });
      return new Recording;
    }();
    return *instance;
  }

  // Call this before the kernel, which may change its inputs.
  Ticket Begin(Draft& draft) {
    std::lock_guard<std::mutex> lock(mutex_);
    if (entries_.size() >= kMaxSignatures && !entries_.count(draft.head_ + draft.signature_)) {
      draft.Refuse("the workload has too many distinct calls");
    }
    if (!draft.problem_.empty()) {
      draft.arguments_.clear();
      draft.tensors_.clear();
      draft.head_ += ",\"problem\":" + detail::Quoted(draft.problem_);
    }
    auto& variants = entries_[draft.head_ + draft.signature_];
    Ticket ticket;
    for (const Ticket& variant : variants) {
      if (variant->arguments == draft.arguments_) ticket = variant;
    }
    if (!ticket && variants.size() >= kFloatVariants) return variants.back();
    if (!ticket) ticket = variants.emplace_back(new Entry{draft.arguments_});
    if (!ticket->count) ticket->inputs = draft.head_ + Inputs(draft);  // the last try, if any, has raised
    return ticket;
  }

  // Call this only if the kernel has returned. `outputs` gives the `OutputViews`.
  template <class Outputs>
  void End(const Ticket& ticket, const std::string& dtype, const Outputs& outputs) {
    std::lock_guard<std::mutex> lock(mutex_);
    if (ticket->count++) return;
    std::string all;
    for (const auto& output : outputs()) {
      std::string tensors;
      for (const auto& tensor : output) {
        tensors += tensors.empty() ? "" : ",";
        tensors += tensor ? '{' + detail::Outline({tensor->dtype, tensor->shape}) + '}' : "null";
      }
      all += (all.empty() ? "[" : ",[") + tensors + ']';
    }
    ticket->ending = ",\"dtype\":" + detail::Quoted(dtype) + ",\"outputs\":[" + all + ']';
    // If this fails, the call is left for `Write`.
    if (!path_.empty() && Append(path_.c_str(), {ticket})) ticket->written = 1;
  }

  void KeepValues(KeptArgument argument) { kept_.push_back(std::move(argument)); }

  // From now on, appends each distinct call to a file when it first returns. A kill then loses only counts.
  void WriteAtOnce(const char* path) {
    std::lock_guard<std::mutex> lock(mutex_);
    path_ = path;
  }

  // Appends the calls to a file, or drops them if there is none. Returns whether all went well.
  bool Write(const char* path) {
    std::lock_guard<std::mutex> lock(mutex_);
    std::vector<Ticket> all;
    for (const auto& [signature, variants] : entries_) all.insert(all.end(), variants.begin(), variants.end());
    entries_.clear();
    return !path || Append(path, all);
  }

 private:
  static bool Append(const char* path, const std::vector<Ticket>& entries) {
    std::FILE* file = std::fopen(path, "a");
    if (!file) return false;
    for (const Ticket& entry : entries) {
      const int64_t count = entry->count - entry->written;
      if (count) std::fprintf(file, "{%s%s,\"count\":%ld}\n", entry->inputs.c_str(), entry->ending.c_str(), count);
    }
    const bool is_whole = !std::ferror(file);
    return std::fclose(file) == 0 && is_whole;
  }

  bool IsKept(const std::string& op, int position) const {
    return std::any_of(kept_.begin(), kept_.end(), [&](const KeptArgument& kept) {
      return (kept.position < 0 || kept.position == position) && fnmatch(kept.ops.c_str(), op.c_str(), 0) == 0;
    });
  }

  std::string Inputs(const Draft& draft) const {
    std::string tensors;
    for (const TensorView& tensor : draft.tensors_) {
      const std::string contents = detail::Contents(tensor, IsKept(draft.op_, tensor.argument));
      tensors += (tensors.empty() ? "{" : ",{") + detail::Outline(tensor) + contents + '}';
    }
    return ",\"arguments\":[" + draft.arguments_ + "],\"tensors\":[" + tensors + ']';
  }

  std::mutex mutex_;
  std::string path_;
  std::vector<KeptArgument> kept_;
  std::unordered_map<std::string, std::vector<Ticket>> entries_;
};

}  // namespace opgate

// Call this before recording starts.
API void opgate_keep_values(const char* ops, int position) { opgate::Recording::Instance().KeepValues({ops, position}); }

API void opgate_write_at_once(const char* path) { opgate::Recording::Instance().WriteAtOnce(path); }

API bool opgate_write_calls(const char* path) { return opgate::Recording::Instance().Write(path); }
