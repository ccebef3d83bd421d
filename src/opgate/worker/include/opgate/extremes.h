// The extremes of one input, over all calls that have one signature.
#pragma once
#include <array>

#include "opgate/range.h"

namespace opgate {

namespace detail {

inline const char* ElementAt(const TensorView& tensor, int64_t index, size_t bytes) {
  if (tensor.strides.empty()) return tensor.data + index * bytes;
  int64_t offset = 0;
  for (size_t axis = tensor.shape.size(); axis--; index /= tensor.shape[axis]) {
    offset += index % tensor.shape[axis] * tensor.strides[axis];
  }
  return tensor.data + offset * bytes;
}

}  // namespace detail

class Extremes {
 public:
  Extremes() = default;

  explicit Extremes(const TensorView& tensor) {
    if (tensor.keep == Keep::kNone || tensor.dtype == "bool") return;
    range_ = RangeOf(tensor, tensor.data);
    if (range_.low <= kLeastHiding && tensor.dtype.find("float") != std::string::npos) SetMaskApart(tensor);
    const double peak = std::max(-range_.low, range_.high);
    if (peak > 0) least_peak_ = peak;
  }

  void Add(const Extremes& other) {
    range_.Add(other.range_);
    least_peak_ = std::min(least_peak_, other.least_peak_);
    hides_with_ = std::min(hides_with_, other.hides_with_);
  }

  // Whether a mask has hidden an element. A score that is added to the mask hardly changes it.
  bool IsHidden(double value) const { return hides_with_ && value <= 0.99 * hides_with_; }

  // All that a trace keeps: flags, signs and powers of two.
  std::array<int, 7> Rough() const {
    return {Order(range_.low), Order(range_.high),   Order(least_peak_),       Order(hides_with_),
            range_.has_nan,    range_.has_infinity, range_.has_minus_infinity};
  }

  std::string Json() const {
    std::string keys;
    const auto add = [&](bool is_known, const char* key, const std::string& value) {
      if (is_known) keys += (keys.empty() ? "\"" : ",\"") + std::string(key) + "\":" + value;
    };
    add(std::isfinite(range_.low), "low", detail::Decimal(range_.low));
    add(std::isfinite(range_.high), "high", detail::Decimal(range_.high));
    add(std::isfinite(least_peak_), "least_peak", detail::Decimal(least_peak_));
    add(hides_with_, "hides_with", detail::Decimal(hides_with_));
    add(range_.has_nan, "has_nan", "true");
    add(range_.has_infinity, "has_infinity", "true");
    add(range_.has_minus_infinity, "has_minus_infinity", "true");
    return keys.empty() ? "null" : '{' + keys + '}';
  }

 private:
  static constexpr double kLeastHiding = -9000;  // masks use -1e4, -1e9, or the least number of a dtype
  static constexpr double kLeastFp16 = -65504;
  static constexpr double kBeyondAnyScore = -1e30;

  static int Order(double value) {
    if (!value || !std::isfinite(value)) return 0;
    return std::copysign(2000 + std::ceil(std::log2(std::abs(value))), value);
  }

  // If the least value is a mask's, leaves it out of the range. Many elements then have it, far below all others.
  void SetMaskApart(const TensorView& tensor) {
    const detail::Reader& reader = *detail::ReaderOf(tensor.dtype);
    const int64_t count = CountOf(tensor);
    hides_with_ = range_.low;
    int64_t hidden = 0;
    double low = INFINITY;
    for (int64_t n = 0; n < count; ++n) {
      const double value = reader.read(detail::ElementAt(tensor, n, reader.bytes));
      if (IsHidden(value)) ++hidden;
      else if (value < low) low = value;
    }
    const bool is_least = hides_with_ <= kBeyondAnyScore || hides_with_ == kLeastFp16;
    const bool is_apart = std::isfinite(low) && std::max(-low, range_.high) < -hides_with_ / 16;
    if (!(is_apart ? is_least || hidden * 64 >= count : is_least && !std::isfinite(low))) {
      hides_with_ = 0;
      return;
    }
    range_.low = low;
    if (!std::isfinite(low)) range_.high = -INFINITY;
  }

  Range range_;
  double least_peak_ = INFINITY;  // the greatest magnitude within the call where that is least, but not zero
  double hides_with_ = 0;
};

}  // namespace opgate
