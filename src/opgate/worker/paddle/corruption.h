// Replaces a tensor's values with wrong ones.
#pragma once
#include <cstring>
#include <map>
#include <sstream>
#include <string>
#include <vector>

#include "layout.h"
#include "opgate/corruption.h"
#include "paddle/phi/backends/context_pool.h"
#include "paddle/phi/common/memory_utils.h"
#include "paddle/phi/core/dense_tensor.h"

namespace {

using Bytes = std::vector<unsigned char>;

struct Format {
  opgate::Element element;
  size_t parts = 1;  // two for a complex number
};

// By name, because older builds lack some of the enumerators.
std::optional<Format> FormatOf(phi::DataType dtype) {
  using opgate::Element;
  static const std::map<std::string, Format> formats = {
      {"bool", {Element::kBool}},
      {"int8", {Element::kInt8}},
      {"int16", {Element::kInt16}},
      {"int32", {Element::kInt32}},
      {"int64", {Element::kInt64}},
      {"uint8", {Element::kUInt8}},
      {"uint16", {Element::kUInt16}},
      {"uint32", {Element::kUInt32}},
      {"uint64", {Element::kUInt64}},
      {"float8_e4m3fn", {Element::kFloat8E4M3}},
      {"float8_e5m2", {Element::kFloat8E5M2}},
      {"float16", {Element::kFloat16}},
      {"bfloat16", {Element::kBFloat16}},
      {"float32", {Element::kFloat32}},
      {"float64", {Element::kFloat64}},
      {"complex64", {Element::kFloat32, 2}},
      {"complex128", {Element::kFloat64, 2}},
  };
  std::ostringstream name;
  name << dtype;
  const auto found = formats.find(name.str());
  if (found == formats.end()) return {};
  return found->second;
}

thread_local bool witness_is_copying;

// Without a stream, Paddle copies nothing to or from a GPU, and says nothing. With one, it does the same to other
// cards, or throws. The null stream makes the copy synchronous.
void Copy(const phi::Place& to_place, void* to, const phi::Place& from_place, const void* from, size_t size) {
  struct Copying {
    Copying() { witness_is_copying = true; }
    ~Copying() { witness_is_copying = false; }
  } copying;
  if (to_place.GetType() == phi::AllocationType::GPU || from_place.GetType() == phi::AllocationType::GPU) {
    phi::memory_utils::Copy(to_place, to, from_place, from, size, nullptr);
  } else {
    phi::memory_utils::Copy(to_place, to, from_place, from, size);
  }
}

// New memory that holds `bytes`, or null if they did not arrive there.
std::shared_ptr<phi::Allocation> Upload(const Bytes& bytes, const phi::Place& place) {
  auto memory = phi::memory_utils::AllocShared(place, bytes.size());
  Copy(place, memory->ptr(), phi::CPUPlace(), bytes.data(), bytes.size());
  Bytes read_back = bytes;
  for (auto& byte : read_back) byte = ~byte;
  Copy(phi::CPUPlace(), read_back.data(), place, memory->ptr(), bytes.size());
  return read_back == bytes ? memory : nullptr;
}

// Returns whether a value has changed. The wrong values go into new memory: the old may be an input's too, and a
// test that noticed a damaged input would prove nothing about this kernel.
bool Corrupt(phi::DenseTensor* tensor, opgate::Corruption corruption) {
  const auto format = FormatOf(tensor->dtype());
  if (!format) return false;
  const phi::Place place = tensor->place();
  phi::DeviceContextPool::Instance().Get(place)->Wait();
  Bytes memory(tensor->holder_->size());
  Copy(phi::CPUPlace(), memory.data(), place, tensor->holder_->ptr(), memory.size());

  const int64_t item = phi::SizeOf(tensor->dtype());
  std::vector<int64_t> addresses = LayoutOf(*tensor).Positions();
  Bytes values(addresses.size() * item);
  std::vector<bool> is_taken(memory.size());
  bool overlaps = false;
  for (size_t n = 0; n < addresses.size(); ++n) {
    const int64_t address = tensor->meta().offset + addresses[n] * item;
    if (address < 0 || address + item > int64_t(memory.size())) return false;
    addresses[n] = address;
    overlaps |= is_taken[address];
    is_taken[address] = true;
    std::memcpy(&values[n * item], &memory[address], item);
  }
  if (!opgate::Corrupt(values.data(), addresses.size() * format->parts, format->element, corruption)) return false;
  for (size_t n = 0; n < addresses.size(); ++n) std::memcpy(&memory[addresses[n]], &values[n * item], item);

  // Where a view shows one value many times, one element can be wrong alone only once each has its own place.
  const bool must_spread = overlaps && !opgate::ChangesAll(corruption);
  const auto wrong = Upload(must_spread ? values : memory, place);
  if (!wrong) return false;
  tensor->holder_ = wrong;
  if (must_spread) {
    tensor->meta_.offset = 0;
    tensor->meta_.strides = phi::DenseTensorMeta::calc_strides(tensor->dims());
  }
  return true;
}

}  // namespace
