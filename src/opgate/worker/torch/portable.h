// What C++17 or torch 2.4 lacks. All of opgate's C++ must compile with g++ 9, which old vendor images have.
#pragma once
#include <c10/core/ScalarType.h>

#include <algorithm>
#include <cctype>
#include <string>
#include <string_view>

namespace {

template <class Range, class Predicate>
bool AnyOf(const Range& range, Predicate predicate) {
  return std::any_of(range.begin(), range.end(), predicate);
}

bool StartsWith(std::string_view text, std::string_view start) { return text.substr(0, start.size()) == start; }

bool EndsWith(std::string_view text, std::string_view end) {
  return text.size() >= end.size() && text.substr(text.size() - end.size()) == end;
}

// Before torch 2.8, `raw_repr` cannot be called on a constant.
bool Overlap(c10::DispatchKeySet some, c10::DispatchKeySet others) { return some.raw_repr() & others.raw_repr(); }

// As Python spells it after `torch.`.
std::string NameOf(c10::ScalarType dtype) {
  switch (dtype) {
    case c10::kByte: return "uint8";
    case c10::kChar: return "int8";
    case c10::kShort: return "int16";
    case c10::kInt: return "int32";
    case c10::kLong: return "int64";
    case c10::kHalf: return "float16";
    case c10::kFloat: return "float32";
    case c10::kDouble: return "float64";
    case c10::kComplexHalf: return "complex32";
    case c10::kComplexFloat: return "complex64";
    case c10::kComplexDouble: return "complex128";
    default: break;
  }
  std::string name = c10::toString(dtype);
  for (char& letter : name) letter = std::tolower(letter);
  return name;
}

}  // namespace
