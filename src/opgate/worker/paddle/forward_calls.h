// Finds the forward call that a gradient kernel belongs to. Paddle's autograd has no headers and numbers no nodes, so this
// goes by the op, the buffers that were saved, the shapes and the order.
#pragma once
#include <algorithm>
#include <deque>
#include <unordered_map>

#include "paddle/phi/core/dense_tensor.h"

namespace {

// The tensors of one call. It keeps none of them alive.
class Footprint {
 public:
  void Add(const phi::DenseTensor& tensor) {
    if (tensor.holder_) buffers_.push_back(tensor.holder_);
    shapes_.push_back(std::hash<phi::DDim>()(tensor.dims()));
  }

  // How many of this call's buffers another call has too, and how many of its shapes.
  std::pair<size_t, size_t> SharedWith(const Footprint& other) const {
    std::pair<size_t, size_t> shared;
    for (const auto& buffer : buffers_) {
      const auto is_same = [&](const auto& one) { return !one.owner_before(buffer) && !buffer.owner_before(one); };
      shared.first += std::any_of(other.buffers_.begin(), other.buffers_.end(), is_same);
    }
    for (const size_t shape : shapes_) shared.second += std::count(other.shapes_.begin(), other.shapes_.end(), shape) > 0;
    return shared;
  }

 private:
  std::vector<std::weak_ptr<phi::Allocation>> buffers_;
  std::vector<size_t> shapes_;
};

class ForwardCalls {
 public:
  void Add(const std::string& op, Footprint footprint, int64_t site) {
    Calls& calls = by_op_[op];
    if (std::exchange(calls.has_matched, false)) {  // they were kept for a second backward pass over the same graph
      calls.all.erase(std::remove_if(calls.all.begin(), calls.all.end(), [](auto& call) { return call.is_matched; }),
                      calls.all.end());
    }
    if (calls.all.size() == kMaxCalls) calls.all.pop_front();
    calls.all.push_back({std::move(footprint), site});
  }

  // Returns the site of the call that fits best, or 0. Of equal calls, a backward pass reaches the latest first.
  int64_t Match(const std::string& op, const Footprint& gradient) {
    Calls& calls = by_op_[op];
    Call* best = nullptr;
    std::pair<std::pair<size_t, size_t>, bool> best_fit = {{0, 1}, false};
    for (Call& call : calls.all) {
      const auto fit = std::pair(gradient.SharedWith(call.footprint), !call.is_matched);
      if (fit >= best_fit) best = &call, best_fit = fit;
    }
    if (!best) return 0;
    best->is_matched = calls.has_matched = true;
    return best->site;
  }

 private:
  static constexpr size_t kMaxCalls = 2048;  // of one op

  struct Call {
    Footprint footprint;
    int64_t site;
    bool is_matched = false;
  };

  struct Calls {
    std::deque<Call> all;
    bool has_matched = false;
  };

  std::unordered_map<std::string, Calls> by_op_;
};

}  // namespace
