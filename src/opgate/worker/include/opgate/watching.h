// Chooses the calls of a live workload that are judged, and hands them to Python with their values. Each framework's
// watcher.cc describes its calls to this.
//
// A call is always chosen if its values leave the range that its signature was checked in, or if it is the first to
// make a NaN. Other calls share a budget of time.
#pragma once
#include <pthread.h>

#include <chrono>
#include <set>
#include <unordered_map>

#include "opgate/known_ranges.h"
#include "opgate/running_kernel.h"

namespace opgate {

// In the order of opgate.worker.live.judge.Outcome.
enum class Outcome { kRight, kWrong, kUnchecked, kNeverChecked };

// What is known of the calls that have one op, and the same shapes, dtypes and integers.
struct Signature {
  std::vector<Range> checked;  // for each input, and then for each output
  bool has_made_nan = false;
  bool is_never_checked = false;
  bool is_suspect = false;  // a call that called it was wrong
  double cost = 0;
  double last_checked = 0;
  int64_t last_epoch = -1;
};

// A call that has begun.
struct WatchedCall {
  Draft draft;
  Signature* signature;
  bool can_be_checked = true;  // if not, it is handed over only when it makes a NaN
  bool is_chosen = false;
  std::vector<Range> ranges;
  std::vector<HostBytes> inputs;
  std::set<std::string> helpers;  // the ops of the watched calls within that were not found right
  std::set<Signature*> helper_signatures;
  bool has_wrong_helper = false;
  std::unique_ptr<RunningKernel> running;
};

class Watching {
 public:
  using Judge = int (*)(const char* call);
  static inline Judge judge;
  static inline thread_local bool is_judging = false;  // opgate's own calls must not be watched

  static Watching& Instance() {
    static Watching* instance = [] {
      // A forked process counts its own calls, and not its parent's again.
      pthread_atfork([] { Instance().Lock(); }, [] { Instance().Unlock(); },
                     [] { Instance().counts_.clear(), Instance().Unlock(); });
      return new Watching;
    }();
    return *instance;
  }

  // Call this before the kernel. `outer` is the watched call that makes this one, if any.
  std::unique_ptr<WatchedCall> Begin(Draft draft, const WatchedCall* outer) {
    std::unique_lock lock(mutex_);
    // Past the limit, new signatures of an op share one record.
    const std::string key = draft.head_ + draft.signature_;
    Signature& signature = signatures_[signatures_.size() < kMaxSignatures || signatures_.count(key) ? key : draft.head_];
    auto call = std::make_unique<WatchedCall>(WatchedCall{std::move(draft), &signature});
    call->running = std::make_unique<RunningKernel>(call->draft.op_);
    call->can_be_checked = !signature.is_never_checked;
    call->is_chosen = call->can_be_checked && (IsDue(signature) || (outer && outer->is_chosen));
    lock.unlock();

    const auto& tensors = call->draft.tensors_;
    call->inputs.resize(tensors.size());
    for (size_t n = 0; n < tensors.size(); ++n) {
      call->ranges.push_back(IsRead(tensors[n]) ? ranges_.OfInput(tensors[n], call->inputs[n]) : Range());
    }
    call->is_chosen |= call->can_be_checked && LeavesRange(*call);
    for (size_t n = 0; n < tensors.size(); ++n) {
      if (IsRead(tensors[n]) && NeedsCopy(*call, tensors[n])) call->inputs[n].Copy(tensors[n]);
    }
    return call;
  }

  // Call this if the kernel has returned. `origin` leads the framework's Python side to a gradient's forward call.
  void End(WatchedCall& call, const std::string& dtype, const OutputViews& outputs, int64_t origin, WatchedCall* outer) {
    std::vector<const TensorView*> results;
    for (const auto& output : outputs) {
      for (const auto& tensor : output) {
        if (tensor) results.push_back(&*tensor);
      }
    }
    Outcome outcome = Outcome::kNeverChecked;
    std::vector<HostBytes> bytes(results.size());
    for (size_t n = 0; n < results.size(); ++n) call.ranges.push_back(ranges_.OfOutput(*results[n], bytes[n]));
    const bool makes_first_nan = MakesNan(call) && !call.signature->has_made_nan;
    const bool is_chosen = call.is_chosen || makes_first_nan || (call.can_be_checked && LeavesRange(call));
    const bool is_judged = is_chosen && !call.has_wrong_helper && HasItsInputs(call);
    if (is_judged) outcome = Judged(call, Described(call, dtype, outputs, bytes, origin));
    call.signature->is_suspect |= is_chosen && !HasItsInputs(call);

    std::lock_guard lock(mutex_);
    Counts& counts = counts_[{call.draft.op_, dtype}];
    ++counts.calls;
    counts.checked += outcome == Outcome::kRight || outcome == Outcome::kWrong;
    counts.wrong += outcome == Outcome::kWrong;
    counts.unchecked += is_judged ? outcome >= Outcome::kUnchecked : call.signature->is_never_checked;
    if (!outer) return;
    if (outcome != Outcome::kRight) {
      outer->helpers.insert(call.draft.op_);
      outer->helpers.merge(call.helpers);
    }
    outer->helper_signatures.insert(call.signature);
    outer->has_wrong_helper |= outcome == Outcome::kWrong || call.has_wrong_helper;
  }

  // Call this for memory that is written by a call that is not watched.
  void Forget(const TensorView& tensor) { ranges_.Forget(tensor); }

  // Counts a call whose work the CPU did. With `is_watched`, `End` counts it among all calls.
  void NoteFallback(const std::string& op, const std::string& dtype, bool is_watched) {
    std::lock_guard lock(mutex_);
    Counts& counts = counts_[{op, dtype}];
    ++counts.on_cpu;
    counts.calls += !is_watched;
  }

  std::string CountsAsJson() {
    std::lock_guard lock(mutex_);
    std::string text;
    for (const auto& [cell, counts] : counts_) {
      text += (text.empty() ? "{\"op\":" : ",{\"op\":") + detail::Quoted(cell.first) + ",\"dtype\":" +
              detail::Quoted(cell.second) + ",\"calls\":" + std::to_string(counts.calls) + ",\"checked\":" +
              std::to_string(counts.checked) + ",\"wrong\":" + std::to_string(counts.wrong) + ",\"unchecked\":" +
              std::to_string(counts.unchecked) + ",\"on_cpu\":" + std::to_string(counts.on_cpu) + '}';
    }
    return '[' + text + ']';
  }

 private:
  static constexpr size_t kMaxSignatures = 200000;
  static constexpr int64_t kFreeCalls = 2000;    // at first every call is judged, so a small workload is judged whole
  static constexpr int64_t kCallElements = 4096;  // a larger call counts as several of those
  static constexpr double kShare = 0.2;          // of the time after that
  static constexpr int64_t kEpochCalls = 4096;   // a signature is active if it was called in this epoch or the last
  static constexpr size_t kMaxCopied = 1 << 20;  // bytes, unless the copy is needed

  struct Counts {
    int64_t calls, checked, wrong, unchecked, on_cpu;
  };

  void Lock() { std::lock(mutex_, ranges_.mutex); }
  void Unlock() { mutex_.unlock(), ranges_.mutex.unlock(); }

  static double Now() { return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count(); }

  static bool IsRead(const TensorView& tensor) { return tensor.keep != Keep::kNone; }

  // Each active signature gets an equal part of the budget, so a cheap one is judged more often.
  bool IsDue(Signature& signature) {
    const int64_t epoch = calls_ / kEpochCalls;
    if (calls_++ % kEpochCalls == 0) was_active_ = std::exchange(active_, 0);
    active_ += std::exchange(signature.last_epoch, epoch) != epoch;
    if (spent_ < kFreeCalls || signature.is_suspect || !signature.last_checked) return true;
    return Now() > signature.last_checked + signature.cost * std::max(active_, was_active_) / kShare;
  }

  bool LeavesRange(const WatchedCall& call) {
    std::lock_guard lock(mutex_);
    const auto& checked = call.signature->checked;
    for (size_t n = 0; n < call.ranges.size(); ++n) {
      if (n >= checked.size() || !checked[n].Covers(call.ranges[n])) return true;
    }
    return false;
  }

  static bool MakesNan(const WatchedCall& call) {
    const auto has_nan = [](const Range& range) { return range.has_nan; };
    const auto first_output = call.ranges.begin() + call.inputs.size();
    return std::none_of(call.ranges.begin(), first_output, has_nan) && std::any_of(first_output, call.ranges.end(), has_nan);
  }

  static bool IsOverwritten(const WatchedCall& call, const TensorView& tensor) {
    const auto& tensors = call.draft.tensors_;
    return std::any_of(tensors.begin(), tensors.end(), [&](const TensorView& other) {
      return other.is_written && other.address < tensor.address + SpanOf(tensor) && tensor.address < other.address + SpanOf(other);
    });
  }

  // An input that is overwritten is copied in case its call makes a NaN. Not so a large cache, of which indices pick a few rows.
  static bool NeedsCopy(const WatchedCall& call, const TensorView& tensor) {
    const bool is_small = SpanOf(tensor) <= kMaxCopied;
    if (!IsOverwritten(call, tensor)) return call.is_chosen && is_small;
    const auto& tensors = call.draft.tensors_;
    const auto holds_indices = [](const TensorView& other) { return other.dtype == "int64" || other.dtype == "int32"; };
    return call.is_chosen || is_small || std::none_of(tensors.begin(), tensors.end(), holds_indices);
  }

  static bool HasItsInputs(const WatchedCall& call) {
    for (size_t n = 0; n < call.inputs.size(); ++n) {
      const TensorView& tensor = call.draft.tensors_[n];
      if (IsRead(tensor) && !call.inputs[n].IsCopy() && IsOverwritten(call, tensor)) return false;
    }
    return true;
  }

  static std::string Described(const TensorView& tensor, const char* data, const Range& range) {
    return '{' + detail::Outline(tensor) + ",\"address\":" + std::to_string(uintptr_t(data)) + ",\"extremes\":" +
           detail::Listed({range.low_at, range.high_at, range.special_at}) + '}';
  }

  // As opgate/worker/live/capture.py reads it.
  static std::string Described(WatchedCall& call, const std::string& dtype, const OutputViews& outputs,
                               std::vector<HostBytes>& results, int64_t origin) {
    const Draft& draft = call.draft;
    std::string tensors, all_outputs, helpers;
    std::vector<int64_t> changed;
    const auto append = [](std::string& list, const std::string& item) { list += (list.empty() ? "" : ",") + item; };
    for (size_t n = 0; n < draft.tensors_.size(); ++n) {
      const TensorView& tensor = draft.tensors_[n];
      if (call.inputs[n].IsCopy() && !IsOverwritten(call, tensor) && SpanOf(tensor) <= kMaxCopied) {
        HostBytes after;
        if (std::memcmp(after.View(tensor), call.inputs[n].View(tensor), SpanOf(tensor))) changed.push_back(n);
      }
      append(tensors, Described(tensor, IsRead(tensor) ? call.inputs[n].View(tensor) : nullptr, call.ranges[n]));
    }
    size_t number = 0;
    for (const auto& output : outputs) {
      std::string list;
      for (const auto& tensor : output) {
        const Range* range = tensor ? &call.ranges[call.inputs.size() + number] : nullptr;
        append(list, tensor ? Described(*tensor, results[number++].View(*tensor), *range) : "null");
      }
      append(all_outputs, '[' + list + ']');
    }
    for (const std::string& helper : call.helpers) append(helpers, detail::Quoted(helper));
    return '{' + draft.head_ + ",\"problem\":" + detail::Quoted(draft.problem_) + ",\"dtype\":" + detail::Quoted(dtype) +
           ",\"arguments\":[" + draft.arguments_ + "],\"tensors\":[" + tensors + "],\"outputs\":[" + all_outputs +
           "],\"changed\":" + detail::Listed(changed) + ",\"helpers\":[" + helpers + "],\"origin\":" +
           std::to_string(origin) + ",\"makes_nan\":" + (MakesNan(call) ? "true" : "false") + '}';
  }

  Outcome Judged(WatchedCall& call, const std::string& described) {
    const double started = Now();
    call.running->is_being_judged = true;
    const bool was_judging = std::exchange(is_judging, true);
    const auto outcome = Outcome(judge(described.c_str()));
    is_judging = was_judging;

    std::lock_guard lock(mutex_);
    Signature& signature = *call.signature;
    const double seconds = (signature.last_checked = Now()) - started;
    int64_t elements = 0;
    for (const TensorView& tensor : call.draft.tensors_) elements += CountOf(tensor);
    spent_ += outcome < Outcome::kUnchecked ? std::min<int64_t>(1 + elements / kCallElements, 20) : 0;
    signature.cost = signature.cost ? std::min(seconds, 2 * signature.cost) : seconds;  // a script is written only once
    signature.is_suspect = false;
    signature.is_never_checked = outcome == Outcome::kNeverChecked;
    signature.has_made_nan |= MakesNan(call);
    signature.checked.resize(std::max(signature.checked.size(), call.ranges.size()));
    for (size_t n = 0; n < call.ranges.size(); ++n) signature.checked[n].Add(call.ranges[n]);
    for (Signature* helper : call.helper_signatures) helper->is_suspect |= outcome == Outcome::kWrong;
    return outcome;
  }

  std::mutex mutex_;
  KnownRanges ranges_;
  std::unordered_map<std::string, Signature> signatures_;
  std::map<std::pair<std::string, std::string>, Counts> counts_;
  int64_t spent_ = 0, calls_ = 0, active_ = 0, was_active_ = 0;
};

}  // namespace opgate

API void opgate_note_crashes_in(const char* path) { opgate::RunningKernel::NoteCrashesIn(path); }

API const char* opgate_counts() {
  thread_local std::string text;
  return (text = opgate::Watching::Instance().CountsAsJson()).c_str();
}
