// The three ways to make an output wrong, on plain memory. opgate/catalog/corruption.py does the same in NumPy,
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
enum class Corruption { kZeros, kScaled, kOneElement };

// A complex number is two floats.
enum class Element {
  kBool, kInt8, kInt16, kInt32, kInt64, kUInt8, kUInt16, kUInt32, kUInt64,
  kFloat8E4M3, kFloat8E5M2, kFloat16, kBFloat16, kFloat32, kFloat64,
};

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

  // For a value within the type's range. Ties go to even.
  explicit Narrow(double value) {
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

template <class T>
bool Floats(T* values, size_t count, Corruption corruption, double scale) {
  bool changed = false;
  const auto set = [&](size_t n, double value) {
    if (double(values[n]) == double(T(value))) return;
    values[n] = T(value);
    changed = true;
  };
  double largest = 0;
  for (size_t n = 0; n < count; ++n) {
    const double value = double(values[n]);
    if (corruption == Corruption::kZeros) set(n, 0);
    if (!std::isfinite(value)) continue;
    if (corruption == Corruption::kScaled) set(n, value * scale);
    largest = std::max(largest, std::abs(value));
  }
  if (corruption == Corruption::kOneElement) {
    const double last = double(values[count - 1]);
    const double step = (largest ? largest : 1) * (last > 0 ? 1 : -1);
    const bool has_room = std::abs(last + step) <= Largest<T>();
    set(count - 1, !std::isfinite(last) ? 0 : has_room ? last + step : last - step);
  }
  return changed;
}

template <class T>
bool Integers(T* values, size_t count, Corruption corruption) {
  bool changed = false;
  for (size_t n = corruption == Corruption::kOneElement ? count - 1 : 0; n < count; ++n) {
    const bool has_room = values[n] != std::numeric_limits<T>::max() && values[n] != std::numeric_limits<T>::min();
    const bool is_outwards = corruption == Corruption::kOneElement && has_room;
    const T wrong = corruption == Corruption::kZeros ? 0 : (values[n] > 0) == is_outwards ? values[n] + 1 : values[n] - 1;
    changed |= wrong != values[n];
    values[n] = wrong;
  }
  return changed;
}

inline bool Bools(uint8_t* values, size_t count, Corruption corruption) {
  bool changed = false;
  for (size_t n = corruption == Corruption::kOneElement ? count - 1 : 0; n < count; ++n) {
    const bool wrong = corruption == Corruption::kOneElement ? !values[n] : corruption == Corruption::kScaled;
    changed |= wrong != bool(values[n]);
    values[n] = wrong;
  }
  return changed;
}

}  // namespace detail

// Corrupts `count` elements that lie side by side in host memory, and returns whether a value has changed.
inline bool Corrupt(void* data, size_t count, Element element, Corruption corruption) {
  using namespace detail;
  if (!count) return false;
  switch (element) {
    case Element::kBool: return Bools(static_cast<uint8_t*>(data), count, corruption);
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
