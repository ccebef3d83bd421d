// Finds the least and the greatest value of a tensor, at about the speed of memory.
#pragma once
#include <algorithm>
#include <cstring>
#include <limits>

#include "opgate/draft.h"

namespace opgate {

struct Range {
  double low = INFINITY;  // of the finite elements
  double high = -INFINITY;
  bool has_nan = false;
  bool has_infinity = false;
  bool has_minus_infinity = false;
  // Where those are, in elements from the first. The last is for any element that is not finite.
  int64_t low_at = 0, high_at = 0, special_at = 0;

  bool Covers(const Range& other) const {
    return low <= other.low && high >= other.high && has_nan >= other.has_nan && has_infinity >= other.has_infinity &&
           has_minus_infinity >= other.has_minus_infinity;
  }

  void Add(const Range& other) {
    low = std::min(low, other.low);
    high = std::max(high, other.high);
    has_nan |= other.has_nan;
    has_infinity |= other.has_infinity;
    has_minus_infinity |= other.has_minus_infinity;
  }
};

inline int64_t CountOf(const TensorView& tensor) {
  int64_t count = 1;
  for (int64_t length : tensor.shape) count *= length;
  return count;
}

// The bytes from a tensor's first element to its last, or 0 for a dtype that cannot be read.
inline size_t SpanOf(const TensorView& tensor) {
  const detail::Reader* reader = detail::ReaderOf(tensor.dtype);
  int64_t span = CountOf(tensor);
  if (!reader || span <= 0) return 0;
  if (!tensor.strides.empty()) span = 1;
  for (size_t axis = 0; axis < tensor.strides.size(); ++axis) span += (tensor.shape[axis] - 1) * tensor.strides[axis];
  return span * reader->bytes;
}

namespace detail {

constexpr int64_t kBlock = 2048;

// Compares the bits of floats as integers. `kInfinity` has the bits of infinity, and is 0 for an integer type.
template <class Bits, Bits kInfinity>
class Scanner {
 public:
  explicit Scanner(const char* data) : bits_(reinterpret_cast<const Bits*>(data)) {}

  // Only a block with a new extreme is read twice.
  void Scan(int64_t start, int64_t count, int64_t step) {
    if (step != 1) return Locate(start, count, step);
    for (int64_t done = 0; done < count; done += kBlock) {
      const int64_t length = std::min(kBlock, count - done);
      if (HasNews(bits_ + start + done, length, low_, high_)) Locate(start + done, length, 1);
    }
  }

  Range Finish(const Reader& reader) {
    if (low_ > high_) return range_;
    range_.low = reader.read(reinterpret_cast<const char*>(bits_ + range_.low_at));
    range_.high = reader.read(reinterpret_cast<const char*>(bits_ + range_.high_at));
    return range_;
  }

 private:
  static constexpr Bits kMagnitude = std::numeric_limits<Bits>::max();

  __attribute__((always_inline)) static Bits Key(Bits bits) {
    return kInfinity ? bits ^ ((bits >> (8 * sizeof(Bits) - 1)) & kMagnitude) : bits;
  }

#if defined(__x86_64__) && !defined(__clang__)
  __attribute__((target_clones("avx2", "default")))
#endif
  __attribute__((optimize("O3"))) static bool HasNews(const Bits* bits, int64_t length, Bits low, Bits high) {
    Bits least = low, most = high;
    for (int64_t n = 0; n < length; ++n) {
      const Bits key = Key(bits[n]);
      least = key < least ? key : least;
      most = key > most ? key : most;
    }
    return least != low || most != high;
  }

  void Locate(int64_t start, int64_t count, int64_t step) {
    for (int64_t at = start; count--; at += step) {
      const Bits key = Key(bits_[at]);
      if (kInfinity && (bits_[at] & kMagnitude) >= kInfinity) {
        const bool is_nan = (bits_[at] & kMagnitude) > kInfinity;
        if (is_nan || !range_.has_nan) range_.special_at = at;
        (is_nan ? range_.has_nan : key < 0 ? range_.has_minus_infinity : range_.has_infinity) = true;
        continue;
      }
      if (key < low_ || low_ > high_) low_ = key, range_.low_at = at;
      if (key > high_ || low_ > high_) high_ = key, range_.high_at = at;
    }
  }

  const Bits* bits_;
  Bits low_ = std::numeric_limits<Bits>::max();
  Bits high_ = std::numeric_limits<Bits>::min();
  Range range_;
};

struct Dimension {
  int64_t length, stride;
};

// The dimensions in the order of memory, the innermost first. Those that follow each other without a gap are one.
inline std::vector<Dimension> DimensionsOf(const TensorView& tensor) {
  std::vector<Dimension> all, joined;
  for (size_t axis = 0; axis < tensor.strides.size(); ++axis) {
    if (tensor.shape[axis] > 1 && tensor.strides[axis]) all.push_back({tensor.shape[axis], tensor.strides[axis]});
  }
  std::sort(all.begin(), all.end(), [](auto& one, auto& other) { return one.stride < other.stride; });
  for (const Dimension& next : all) {
    if (joined.empty() || next.stride != joined.back().length * joined.back().stride) joined.push_back(next);
    else joined.back().length *= next.length;
  }
  if (joined.empty()) joined.push_back({tensor.strides.empty() ? CountOf(tensor) : 1, 1});
  return joined;
}

template <class Bits, Bits kInfinity = 0>
Range Scanned(const TensorView& tensor, const char* data) {
  Scanner<Bits, kInfinity> scanner(data);
  const std::vector<Dimension> dimensions = DimensionsOf(tensor);
  int64_t rows = 1;
  for (size_t n = 1; n < dimensions.size(); ++n) rows *= dimensions[n].length;
  for (int64_t row = 0; row < rows; ++row) {
    int64_t start = 0, rest = row;
    for (size_t n = 1; n < dimensions.size(); rest /= dimensions[n++].length) {
      start += rest % dimensions[n].length * dimensions[n].stride;
    }
    scanner.Scan(start, dimensions[0].length, dimensions[0].stride);
  }
  return scanner.Finish(*ReaderOf(tensor.dtype));
}

}  // namespace detail

// `data` is the tensor's first element on the host. Complex numbers and fp8 have an empty range.
inline Range RangeOf(const TensorView& tensor, const char* data) {
  const std::string& dtype = tensor.dtype;
  if (!data || CountOf(tensor) <= 0) return {};
  if (dtype == "float32") return detail::Scanned<int32_t, 0x7F800000>(tensor, data);
  if (dtype == "bfloat16") return detail::Scanned<int16_t, 0x7F80>(tensor, data);
  if (dtype == "float16") return detail::Scanned<int16_t, 0x7C00>(tensor, data);
  if (dtype == "float64") return detail::Scanned<int64_t, 0x7FF0000000000000>(tensor, data);
  if (dtype == "int64") return detail::Scanned<int64_t>(tensor, data);
  if (dtype == "int32") return detail::Scanned<int32_t>(tensor, data);
  if (dtype == "int16") return detail::Scanned<int16_t>(tensor, data);
  if (dtype == "int8") return detail::Scanned<int8_t>(tensor, data);
  if (dtype == "uint8" || dtype == "bool") return detail::Scanned<uint8_t>(tensor, data);
  return {};
}

}  // namespace opgate
