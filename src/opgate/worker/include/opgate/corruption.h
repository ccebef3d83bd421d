// The ways to make an output wrong, on plain memory. opgate/engine/corruption.py does the same in NumPy,
// and a test holds the two together.
#pragma once
#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <limits>
#include <type_traits>

namespace opgate {

// In the order of opgate.model.proof.Corruption.
enum class Corruption { kZeros, kScaled, kOneElement, kTooHigh, kTooLow, kNan };

// A complex number is two floats.
enum class Element {
  kBool, kInt8, kInt16, kInt32, kInt64, kUInt8, kUInt16, kUInt32, kUInt64,
  kFloat8E4M3, kFloat8E5M2, kFloat16, kBFloat16, kFloat32, kFloat64,
};

inline bool ChangesAll(Corruption corruption) {
  return corruption == Corruption::kZeros || corruption == Corruption::kScaled;
}

// Corrupts some of `count` elements, or of the tensors of a list, and returns whether one has changed. A corruption
// of a single element begins with the place that it prefers, and goes round until `change(position)` returns true.
template <class Change>
bool ChangeSome(size_t count, Corruption corruption, const Change& change) {
  const size_t first = corruption == Corruption::kTooHigh ? 0 : corruption == Corruption::kTooLow ? count / 2 : count - 1;
  bool changed = false;
  for (size_t n = 0; n < count && (ChangesAll(corruption) || !changed); ++n) changed |= change((first + n) % count);
  return changed;
}

namespace detail {

// A float type that C++ lacks, by its bits.
template <class Bits, int kExponent, int kMantissa, bool kHasInfinity = true>
struct Narrow {
  static constexpr int kBias = (1 << (kExponent - 1)) - 1;
  static constexpr unsigned kSign = 1u << (kExponent + kMantissa);
  static constexpr unsigned kLargest = kHasInfinity ? kSign - (1u << kMantissa) - 1 : kSign - 2;
  Bits bits;

  explicit operator double() const {
    const unsigned code = bits & (kSign - 1);
    const int exponent = code >> kMantissa;
    const unsigned significand = (code & ((1u << kMantissa) - 1)) | (exponent ? 1u << kMantissa : 0);
    double magnitude = std::ldexp(significand, std::max(exponent, 1) - kBias - kMantissa);
    if (code > kLargest) magnitude = kHasInfinity && code == kLargest + 1 ? INFINITY : NAN;
    return bits & kSign ? -magnitude : magnitude;
  }

  // For NaN, or a value within the type's range. Ties go to even.
  explicit Narrow(double value) : bits(kSign - 1) {
    if (std::isnan(value)) return;
    const int exponent = value == 0 ? 1 : std::max(std::ilogb(value) + kBias, 1);
    const auto significand = unsigned(std::nearbyint(std::ldexp(std::abs(value), kBias + kMantissa - exponent)));
    bits = Bits((value < 0 ? kSign : 0) | (((exponent - 1) << kMantissa) + significand));
  }
};

template <class T>
double Largest() {
  if constexpr (std::is_floating_point_v<T>) {
    return std::numeric_limits<T>::max();
  } else {
    T largest(0.0);
    largest.bits = T::kLargest;
    return double(largest);
  }
}

inline double WrongFloat(double value, Corruption corruption, double scale, double step, double largest) {
  switch (corruption) {
    case Corruption::kZeros: return 0;
    case Corruption::kScaled: return value * scale;
    case Corruption::kTooHigh: return value < largest ? std::min(std::max(value, -largest) + step, largest) : value;
    case Corruption::kTooLow: return value > -largest ? std::max(std::min(value, largest) - step, -largest) : value;
    case Corruption::kNan: return NAN;
    case Corruption::kOneElement: break;
  }
  if (!std::isfinite(value)) return 0;
  const bool has_room = std::abs(value) + step <= largest;
  return (value > 0) == has_room ? value + step : value - step;
}

template <class T>
bool Floats(T* values, size_t count, Corruption corruption, double scale) {
  double step = 0;
  for (size_t n = 0; n < count; ++n) {
    if (std::isfinite(double(values[n]))) step = std::max(step, std::abs(double(values[n])));
  }
  const double largest = Largest<T>();
  return ChangeSome(count, corruption, [&](size_t n) {
    const double right = double(values[n]);
    const double wrong = WrongFloat(right, corruption, scale, step ? step : 1, largest);
    if (wrong == right || (std::isnan(wrong) && std::isnan(right)) || double(T(wrong)) == right) return false;
    values[n] = T(wrong);
    return true;
  });
}

template <class T>
T WrongInteger(T value, Corruption corruption, T least, T most) {
  switch (corruption) {
    case Corruption::kZeros: return 0;
    case Corruption::kScaled: return most == 1 ? 1 : value > 0 ? value - 1 : value + 1;  // bools become true
    case Corruption::kTooHigh: return value < most ? value + 1 : value;
    case Corruption::kTooLow: return value != least && value != 0 ? value - 1 : value;
    default: return (value > 0) == (least < value && value < most) ? value + 1 : value - 1;
  }
}

template <class T>
bool Integers(T* values, size_t count, Corruption corruption, T most = std::numeric_limits<T>::max()) {
  return ChangeSome(count, corruption, [&](size_t n) {
    const T right = std::min(values[n], most);  // any byte but 0 is true
    values[n] = WrongInteger(right, corruption, std::numeric_limits<T>::min(), most);
    return values[n] != right;
  });
}

}  // namespace detail

// Corrupts `count` elements that lie side by side in host memory, and returns whether a value has changed.
inline bool Corrupt(void* data, size_t count, Element element, Corruption corruption) {
  using namespace detail;
  if (!count) return false;
  switch (element) {
    case Element::kBool: return Integers<uint8_t>(static_cast<uint8_t*>(data), count, corruption, 1);
    case Element::kInt8: return Integers(static_cast<int8_t*>(data), count, corruption);
    case Element::kInt16: return Integers(static_cast<int16_t*>(data), count, corruption);
    case Element::kInt32: return Integers(static_cast<int32_t*>(data), count, corruption);
    case Element::kInt64: return Integers(static_cast<int64_t*>(data), count, corruption);
    case Element::kUInt8: return Integers(static_cast<uint8_t*>(data), count, corruption);
    case Element::kUInt16: return Integers(static_cast<uint16_t*>(data), count, corruption);
    case Element::kUInt32: return Integers(static_cast<uint32_t*>(data), count, corruption);
    case Element::kUInt64: return Integers(static_cast<uint64_t*>(data), count, corruption);
    case Element::kFloat8E4M3: return Floats(static_cast<Narrow<uint8_t, 4, 3, false>*>(data), count, corruption, 0.75);
    case Element::kFloat8E5M2: return Floats(static_cast<Narrow<uint8_t, 5, 2>*>(data), count, corruption, 0.75);
    case Element::kFloat16: return Floats(static_cast<Narrow<uint16_t, 5, 10>*>(data), count, corruption, 0.9);
    case Element::kBFloat16: return Floats(static_cast<Narrow<uint16_t, 8, 7>*>(data), count, corruption, 0.9);
    case Element::kFloat32: return Floats(static_cast<float*>(data), count, corruption, 0.96);
    case Element::kFloat64: return Floats(static_cast<double*>(data), count, corruption, 0.96);
  }
  return false;
}

}  // namespace opgate
