// Describes one call of a kernel as JSON, whichever framework makes it.
#pragma once
#include <complex>
#include <cstdio>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "opgate/corruption.h"

#define API extern "C" __attribute__((visibility("default")))

namespace opgate {

// Whether the elements of a call's tensor mean anything.
enum class Keep { kNone, kUsual };

struct TensorView {
  std::string dtype;
  std::vector<int64_t> shape;
  std::vector<int64_t> strides;  // empty for a contiguous tensor
  const char* data = nullptr;    // null where the values cannot be read
  Keep keep = Keep::kUsual;
  int argument = 0;              // the position of the argument that holds it
  // The rest is only for `Watching`.
  uintptr_t address = 0;                // of the first element, also on a device
  std::function<void(char*)> download;  // on a device: copies all from the first element to the last to the host
  bool is_written = false;
};

namespace detail {

struct Reader {
  size_t bytes;
  double (*read)(const char*);  // of a complex number, the real part
};

template <class T>
double Read(const char* element) {
  return double(*reinterpret_cast<const T*>(element));
}

inline const Reader* ReaderOf(const std::string& dtype) {
  static const std::map<std::string, Reader> readers = {
      {"bool", {1, Read<uint8_t>}},
      {"int8", {1, Read<int8_t>}},
      {"uint8", {1, Read<uint8_t>}},
      {"int16", {2, Read<int16_t>}},
      {"int32", {4, Read<int32_t>}},
      {"int64", {8, Read<int64_t>}},
      {"float16", {2, Read<Narrow<uint16_t, 5, 10>>}},
      {"bfloat16", {2, Read<Narrow<uint16_t, 8, 7>>}},
      {"float32", {4, Read<float>}},
      {"float64", {8, Read<double>}},
      {"complex64", {8, Read<float>}},
      {"complex128", {16, Read<double>}},
  };
  const auto found = readers.find(dtype);
  return found == readers.end() ? nullptr : &found->second;
}

inline std::string Quoted(const std::string& text) {
  std::string quoted = "\"";
  for (unsigned char letter : text) {
    char escaped[8] = {char(letter)};
    if (letter < ' ' || letter > '~' || letter == '"' || letter == '\\') std::sprintf(escaped, "\\u%04x", letter);
    quoted += escaped;
  }
  return quoted + '"';
}

// With an exponent, so that a whole number is still read as a float.
inline std::string Decimal(double number) {
  char text[32];
  std::sprintf(text, "%.16e", number);
  return text;
}

inline std::string Listed(const std::vector<int64_t>& numbers) {
  std::string text = "[";
  for (int64_t number : numbers) text += (text.size() > 1 ? "," : "") + std::to_string(number);
  return text + ']';
}

// The keys of a tensor that say nothing of its values.
inline std::string Outline(const TensorView& tensor) {
  const std::string text = "\"dtype\":" + Quoted(tensor.dtype) + ",\"shape\":" + Listed(tensor.shape);
  return tensor.strides.empty() ? text : text + ",\"strides\":" + Listed(tensor.strides);
}

}  // namespace detail

// A call that is being described, one argument after another.
class Draft {
 public:
  Draft(const std::string& op, const std::string& overload, bool is_optional) : op_(op) {
    head_ = "\"op\":" + detail::Quoted(op) + ",\"overload\":" + detail::Quoted(overload) +
            ",\"optional\":" + (is_optional ? "true" : "false");
  }

  void Null() { Add("null"); }
  void Bool(bool value) { Add(value ? "true" : "false"); }
  void Integer(int64_t value) { Add(std::to_string(value)); }
  // An integer that is computed with, and is no size or position.
  void Scalar(int64_t value) { Add("{\"scalar\":" + std::to_string(value) + '}'); }
  void Text(const std::string& value) { Add(detail::Quoted(value)); }
  void Dtype(const std::string& name) { Add("{\"dtype\":" + detail::Quoted(name) + '}'); }
  void Device() { Add("{\"device\":null}"); }
  void Float(double value) { Add(Number(value), "0.0"); }
  void Complex(std::complex<double> value) {
    Add("{\"complex\":[" + Number(value.real()) + ',' + Number(value.imag()) + "]}", "0.0");
  }

  void Tensor(TensorView tensor) {
    Add("{\"tensor\":" + std::to_string(tensors_.size()) + '}');
    signature_ += detail::Outline(tensor);
    tensor.argument = position_;
    tensors_.push_back(std::move(tensor));
  }

  template <class Items, class Describe>
  void List(const Items& items, const Describe& describe) {
    Add("[");
    ++depth_;
    for (const auto& item : items) describe(item);
    --depth_;
    arguments_ += ']';
    signature_ += ']';
  }

  // Sets the call apart from others that have the same arguments.
  void Distinguish(const std::string& text) { signature_ += text; }

  // Another device would enter a kernel of another name.
  void MarkOnlyForCpu() { head_ += ",\"only_for_cpu\":true"; }

  // The arguments cannot be recorded. The call is still counted.
  void Refuse(const std::string& problem) { problem_ = problem; }

 private:
  friend class Recording;
  friend class Watching;

  static std::string Number(double value) {
    if (std::isfinite(value)) return detail::Decimal(value);
    return std::isnan(value) ? "{\"float\":\"nan\"}" : value > 0 ? "{\"float\":\"inf\"}" : "{\"float\":\"-inf\"}";
  }

  void Add(const std::string& text, const char* in_signature = nullptr) {
    if (!arguments_.empty() && arguments_.back() != '[') arguments_ += ',';
    position_ += depth_ == 0;
    arguments_ += text;
    signature_ += in_signature ? in_signature : text;
    signature_ += ' ';
  }

  std::string op_;
  int position_ = -1;  // of the argument that is being described
  int depth_ = 0;      // the lists that are open
  std::string head_;
  std::string arguments_;
  std::string signature_;  // all that makes a call distinct, but for its floats
  std::string problem_;
  std::vector<TensorView> tensors_;
};

// Each of a call's outputs, with each of its tensors.
using OutputViews = std::vector<std::vector<std::optional<TensorView>>>;

}  // namespace opgate
