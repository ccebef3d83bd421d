// Tells whether a custom op had the host do a device's work. Reading a size back or sending a table over is not that.
#pragma once
#include <utility>

#include "custom_ops.h"
#include "memory_check.h"

namespace {

size_t BytesOf(const phi::DenseTensor& tensor) { return tensor.numel() * phi::SizeOf(tensor.dtype()); }

const phi::DenseTensor* Largest(const std::vector<phi::DenseTensor*>& tensors) {
  const auto is_smaller = [](const auto* one, const auto* other) { return one->numel() < other->numel(); };
  return tensors.empty() ? nullptr : *std::max_element(tensors.begin(), tensors.end(), is_smaller);
}

// The copies that this thread makes through Paddle during one call.
class HostTrips {
 public:
  explicit HostTrips(const TensorLists& inputs) {
    static const bool is_hooked = (HookCopies(), true);
    if (const auto* input = Largest(MainTensors(inputs))) input_.emplace(*input);
  }

  ~HostTrips() { current = outer_; }

  // Whether the largest input went to the host, and the largest output stayed there or came back from there.
  bool MadeOutput(const TensorLists& outputs) const {
    const auto* output = Largest(MainTensors(outputs));
    if (!output || !has_input_ || !output->numel()) return false;
    return (IsOnHost(output->place()) && output->numel() > 1) || 2 * uploaded_ >= BytesOf(*output);
  }

 private:
  static constexpr size_t kFewBytes = 64;
  static inline thread_local HostTrips* current;

  static void HookCopies() {
    auto& functions = *phi::MemoryUtils::Instance().memory_method_;
    static const auto plain = functions.copy;
    static const auto on_stream = functions.copy_with_stream;
    functions.copy = [](phi::Place to_place, void* to, phi::Place from_place, const void* from, size_t size) {
      if (current) current->Note(to_place, from_place, static_cast<const char*>(from), size);
      plain(to_place, to, from_place, from, size);
    };
    if (!on_stream) return;
    functions.copy_with_stream = [](phi::Place to_place, void* to, phi::Place from_place, const void* from, size_t size,
                                    void* stream) {
      if (current) current->Note(to_place, from_place, static_cast<const char*>(from), size);
      on_stream(to_place, to, from_place, from, size, stream);
    };
  }

  void Note(const phi::Place& to_place, const phi::Place& from_place, const char* from, size_t size) {
    if (witness_is_copying || !input_ || !input_->size || IsOnHost(to_place) == IsOnHost(from_place)) return;
    if (IsOnHost(to_place)) {
      downloaded_ += size;
      // The op may also download a converted copy of the input.
      const bool is_of_input = input_->Start() <= from && from < input_->Start() + input_->size;
      has_input_ |= 2 * downloaded_ >= input_->size && (is_of_input || downloaded_ > kFewBytes);
    } else if (has_input_) {
      uploaded_ += size;
    }
  }

  HostTrips* const outer_ = std::exchange(current, this);
  std::optional<Span> input_;
  bool has_input_ = false;
  size_t downloaded_ = 0;
  size_t uploaded_ = 0;
};

}  // namespace
