// Collects distinct kernel calls, and writes each as a line of JSON. Each framework's recorder.cc describes its calls
// to this. opgate/traces/privacy.py decides how much of these lines goes into a trace.
#pragma once
#include <fnmatch.h>
#include <pthread.h>
#include <unistd.h>

#include <memory>
#include <mutex>
#include <set>
#include <unordered_map>

#include "opgate/extremes.h"

namespace opgate {

constexpr int64_t kMaxKept = 1 << 18;      // a larger tensor never keeps its values
constexpr int64_t kSampled = 4096;         // the elements from which statistics are taken
constexpr size_t kFloatVariants = 4;       // an optimiser's step size is another one each time
constexpr size_t kFew = 32;                // as in privacy.py
constexpr size_t kMaxSignatures = 200000;

// The tensors of one argument of some ops, whose values are written.
struct KeptArgument {
  std::string ops;  // a glob
  int position;     // negative for all
};

namespace detail {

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

inline std::string StatisticsOf(std::vector<double> sample, const Extremes& extremes) {
  const bool is_mask = sample.size() > kFew && IsMask(sample);
  const auto is_hidden = [&](double value) { return extremes.IsHidden(value); };
  if (!is_mask && !std::all_of(sample.begin(), sample.end(), is_hidden)) {
    sample.erase(std::remove_if(sample.begin(), sample.end(), is_hidden), sample.end());
  }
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
inline std::string Contents(const TensorView& tensor, const Extremes& extremes, bool with_values) {
  const int64_t size = CountOf(tensor);
  const Reader* reader = ReaderOf(tensor.dtype);
  if (!reader || !tensor.data || size <= 0 || tensor.keep == Keep::kNone) return "";
  std::string text = StatisticsOf(SampleOf(tensor, size, *reader), extremes);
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

// Whether a model begins with such an op. What comes before the first of them loads or initialises.
inline bool IsLayer(const std::string& op) {
  static const std::set<std::string> layers = {"addmm", "bmm", "conv2d", "conv3d", "convolution", "depthwise_conv2d",
                                               "embedding", "linear", "linear_v2", "matmul", "mm", "rnn"};
  return layers.count(op);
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
    std::vector<Extremes> extremes;  // of each tensor, over those calls
    bool is_setup = true;            // all of them came before the first layer
  };
  // A call that has begun. Its extremes count only once it has returned.
  struct Begun {
    std::shared_ptr<Entry> entry;
    std::vector<Extremes> extremes;
  };
  using Ticket = std::shared_ptr<Begun>;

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
    const Ticket ticket = std::make_shared<Begun>();
    for (const TensorView& tensor : draft.tensors_) ticket->extremes.emplace_back(tensor);
    std::lock_guard<std::mutex> lock(mutex_);
    has_met_layer_ = has_met_layer_ || detail::IsLayer(draft.op_);
    if (entries_.size() >= kMaxSignatures && !entries_.count(draft.head_ + draft.signature_)) {
      draft.Refuse("the workload has too many distinct calls");
    }
    if (!draft.problem_.empty()) {
      draft.arguments_.clear();
      draft.tensors_.clear();
      ticket->extremes.clear();
      draft.head_ += ",\"problem\":" + detail::Quoted(draft.problem_);
    }
    auto& variants = entries_[draft.head_ + draft.signature_];
    auto& entry = ticket->entry;
    for (const auto& variant : variants) {
      if (variant->arguments == draft.arguments_) entry = variant;
    }
    if (!entry && variants.size() >= kFloatVariants) {
      entry = variants.back();
      return ticket;
    }
    if (!entry) entry = variants.emplace_back(new Entry{draft.arguments_});
    if (!entry->count) entry->inputs = draft.head_ + Inputs(draft, ticket->extremes);  // the last try, if any, has raised
    return ticket;
  }

  // Call this only if the kernel has returned. `outputs` gives the `OutputViews`.
  template <class Outputs>
  void End(const Ticket& ticket, const std::string& dtype, const Outputs& outputs) {
    std::lock_guard<std::mutex> lock(mutex_);
    Entry& entry = *ticket->entry;
    bool has_news = !entry.count++ || (entry.is_setup && has_met_layer_);
    entry.is_setup = !has_met_layer_;
    entry.extremes.resize(ticket->extremes.size());
    for (size_t n = 0; n < entry.extremes.size(); ++n) {
      const auto before = entry.extremes[n].Rough();
      entry.extremes[n].Add(ticket->extremes[n]);
      has_news |= entry.extremes[n].Rough() != before;
    }
    if (entry.count == 1) entry.ending = ",\"dtype\":" + detail::Quoted(dtype) + ",\"outputs\":" + Listed(outputs());
    // If this fails, the calls are left for `Write`.
    if (has_news && !path_.empty() && Append(path_.c_str(), {ticket->entry})) entry.written = entry.count;
  }

  void KeepValues(KeptArgument argument) { kept_.push_back(std::move(argument)); }

  // From now on, appends each distinct call to a file when it first returns, and again when it has new extremes.
  // A kill then loses only counts.
  void WriteAtOnce(const char* path) {
    std::lock_guard<std::mutex> lock(mutex_);
    path_ = path;
  }

  // Appends the calls to a file, or drops them if there is none. Returns whether all went well.
  bool Write(const char* path) {
    std::lock_guard<std::mutex> lock(mutex_);
    Entries all;
    for (const auto& [signature, variants] : entries_) all.insert(all.end(), variants.begin(), variants.end());
    entries_.clear();
    return !path || Append(path, all);
  }

 private:
  using Entries = std::vector<std::shared_ptr<Entry>>;

  static std::string Listed(const OutputViews& outputs) {
    std::string all;
    for (const auto& output : outputs) {
      std::string tensors;
      for (const auto& tensor : output) {
        tensors += tensors.empty() ? "" : ",";
        tensors += tensor ? '{' + detail::Outline({tensor->dtype, tensor->shape}) + '}' : "null";
      }
      all += (all.empty() ? "[" : ",[") + tensors + ']';
    }
    return '[' + all + ']';
  }

  static bool Append(const char* path, const Entries& entries) {
    std::FILE* file = std::fopen(path, "a");
    if (!file) return false;
    for (const auto& entry : entries) {
      const int64_t count = entry->count - entry->written;
      if (!count) continue;
      std::string extremes;
      for (const Extremes& of_tensor : entry->extremes) extremes += (extremes.empty() ? "" : ",") + of_tensor.Json();
      std::fprintf(file, "{%s%s,\"extremes\":[%s],\"is_setup\":%s,\"count\":%ld}\n", entry->inputs.c_str(),
                   entry->ending.c_str(), extremes.c_str(), entry->is_setup ? "true" : "false", count);
    }
    const bool is_whole = !std::ferror(file);
    return std::fclose(file) == 0 && is_whole;
  }

  bool IsKept(const std::string& op, int position) const {
    return std::any_of(kept_.begin(), kept_.end(), [&](const KeptArgument& kept) {
      return (kept.position < 0 || kept.position == position) && fnmatch(kept.ops.c_str(), op.c_str(), 0) == 0;
    });
  }

  std::string Inputs(const Draft& draft, const std::vector<Extremes>& extremes) const {
    std::string tensors;
    for (size_t n = 0; n < draft.tensors_.size(); ++n) {
      const TensorView& tensor = draft.tensors_[n];
      const std::string contents = detail::Contents(tensor, extremes[n], IsKept(draft.op_, tensor.argument));
      tensors += (tensors.empty() ? "{" : ",{") + detail::Outline(tensor) + contents + '}';
    }
    return ",\"arguments\":[" + draft.arguments_ + "],\"tensors\":[" + tensors + ']';
  }

  std::mutex mutex_;
  std::string path_;
  std::vector<KeptArgument> kept_;
  std::unordered_map<std::string, Entries> entries_;
  bool has_met_layer_ = false;
};

}  // namespace opgate

// Call this before recording starts.
API void opgate_keep_values(const char* ops, int position) { opgate::Recording::Instance().KeepValues({ops, position}); }

API void opgate_write_at_once(const char* path) { opgate::Recording::Instance().WriteAtOnce(path); }

API bool opgate_write_calls(const char* path) { return opgate::Recording::Instance().Write(path); }
