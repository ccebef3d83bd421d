// Describes the arguments of one call of a kernel to a `Draft`, in the executors and in eager mode.
#pragma once
#include <sstream>

#include "opgate/draft.h"
#include "outputs.h"
#include "paddle/phi/common/int_array.h"
#include "paddle/phi/common/scalar.h"

namespace {

using opgate::Draft;
using opgate::Keep;
using DenseList = std::vector<const phi::DenseTensor*>;
using AnyList = std::vector<const phi::TensorBase*>;
using Viewer = std::function<opgate::TensorView(const phi::DenseTensor&)>;  // is given each input, in order

constexpr char kNotDense[] = "it takes a sparse tensor, a tensor array or strings";

template <class T>
std::string TextOf(const T& value) {
  std::ostringstream text;
  text << value;
  return text.str();
}

opgate::TensorView ViewOf(const phi::DenseTensor& tensor, Keep keep = Keep::kNone) {
  const auto& meta = tensor.meta();
  opgate::TensorView view{TextOf(meta.dtype)};
  // The executors do not keep strides up to date for oneDNN's tensors.
  const bool has_strides = meta.strides.size() == meta.dims.size() && meta.layout != phi::DataLayout::ONEDNN;
  for (int axis = 0; axis < meta.dims.size(); ++axis) {
    view.shape.push_back(meta.dims[axis]);
    if (has_strides && !meta.is_contiguous()) view.strides.push_back(meta.strides[axis]);
  }
  if (tensor.initialized() && tensor.numel() > 0 && tensor.place().GetType() == phi::AllocationType::CPU) {
    int64_t span = view.strides.empty() ? tensor.numel() : 1;
    for (size_t axis = 0; axis < view.strides.size(); ++axis) span += (view.shape[axis] - 1) * view.strides[axis];
    // A kernel that needs only the shape may be given a tensor without its memory.
    const bool is_whole = meta.offset + span * phi::SizeOf(meta.dtype) <= tensor.holder_->size();
    if (is_whole) view.data = static_cast<const char*>(tensor.holder_->ptr()) + meta.offset;
  }
  view.keep = keep;
  return view;
}

void DescribeTensor(Draft& draft, const phi::TensorBase* tensor, const Viewer& view) {
  if (!tensor) return draft.Null();
  if (!phi::DenseTensor::classof(tensor)) return draft.Refuse(kNotDense);
  const auto& dense = static_cast<const phi::DenseTensor&>(*tensor);
  if (dense.dtype() == phi::DataType::UNDEFINED) return draft.Null();
  draft.Tensor(view(dense));
}

// Describes an attribute of any type.
struct Attribute {
  Draft& draft;

  void operator()(bool value) const { draft.Bool(value); }
  void operator()(int value) const { draft.Integer(value); }
  void operator()(int64_t value) const { draft.Integer(value); }
  void operator()(float value) const { draft.Float(value); }
  void operator()(double value) const { draft.Float(value); }
  void operator()(const std::string& value) const { draft.Text(value); }
  void operator()(const phi::IntArray& value) const { (*this)(value.GetData()); }
  void operator()(phi::DataLayout value) const { draft.Text(TextOf(value)); }
  void operator()(const phi::Place&) const { draft.Device(); }

  void operator()(phi::DataType value) const {
    value == phi::DataType::UNDEFINED ? draft.Null() : draft.Dtype(TextOf(value));
  }

  void operator()(const phi::Scalar& value) const {
    const std::string dtype = TextOf(value.dtype());
    if (dtype == "bool") return draft.Bool(value.to<bool>());
    if (dtype.find("int") != std::string::npos) return draft.Scalar(value.to<int64_t>());
    if (dtype.find("complex") == std::string::npos) return draft.Float(value.to<double>());
    const auto number = value.to<phi::dtype::complex<double>>();
    draft.Complex({number.real, number.imag});
  }

  // A static graph may compute an attribute.
  void operator()(const phi::TensorRef& value) const { (*this)(phi::Scalar(*value.Get())); }

  template <class T>
  void operator()(const std::vector<T>& values) const {
    draft.List(values, [&](const T& value) { (*this)(value); });
  }
};

bool IsList(const phi::TensorArgDef& input) {
  return input.type_index == typeid(DenseList) || input.type_index == typeid(paddle::optional<DenseList>) ||
         input.type_index == typeid(AnyList);
}

// As the executors pass them.
void Describe(Draft& draft, const phi::KernelArgsDef& description, const phi::KernelContext& context,
              const Viewer& view) {
  const auto& inputs = description.input_defs();
  const auto& attributes = description.attribute_defs();
  if (context.input_range_.size() != inputs.size() || context.attrs_.size() < attributes.size()) {
    return draft.Refuse("its arguments are not those that the kernel declares");
  }
  for (size_t position = 0; position < inputs.size(); ++position) {
    const auto [first, end] = context.input_range_[position];
    const AnyList tensors(context.inputs_.begin() + first, context.inputs_.begin() + end);
    const auto describe = [&](const phi::TensorBase* tensor) { DescribeTensor(draft, tensor, view); };
    if (tensors.empty() || !tensors[0]) draft.Null();
    else if (IsList(inputs[position])) draft.List(tensors, describe);
    else describe(tensors[0]);
  }
  for (size_t n = 0; n < attributes.size(); ++n) {
    const auto* computed = paddle::get_if<phi::TensorRef>(&context.attrs_[n]);
    if (computed && attributes[n].type_index == phi::AttributeType::INT_ARRAY) {
      Attribute{draft}(phi::IntArray(*computed->Get()));
    } else {
      paddle::visit(Attribute{draft}, context.attrs_[n]);
    }
  }
}

void DescribeEagerInput(Draft& draft, const std::type_index& type, const void* address, const Viewer& view) {
  const auto describe = [&](const phi::TensorBase* tensor) { DescribeTensor(draft, tensor, view); };
  if (type == typeid(phi::DenseTensor)) return describe(static_cast<const phi::DenseTensor*>(address));
  if (type == typeid(DenseList)) return draft.List(*static_cast<const DenseList*>(address), describe);
  if (type == typeid(AnyList)) return draft.List(*static_cast<const AnyList*>(address), describe);
  if (type == typeid(paddle::optional<phi::DenseTensor>)) {
    return describe(static_cast<const paddle::optional<phi::DenseTensor>*>(address)->get_ptr());
  }
  if (type != typeid(paddle::optional<DenseList>)) return draft.Refuse(kNotDense);
  const DenseList* list = static_cast<const paddle::optional<DenseList>*>(address)->get_ptr();
  list ? draft.List(*list, describe) : draft.Null();
}

// A number is in the low bytes of its slot. Anything larger is passed by reference.
template <class T>
void DescribeEagerAttribute(Draft& draft, void* slot) {
  if constexpr (std::is_arithmetic_v<T> || std::is_enum_v<T>) {
    T value;
    std::memcpy(&value, &slot, sizeof value);
    Attribute{draft}(value);
  } else {
    Attribute{draft}(*static_cast<const T*>(slot));
  }
}

void DescribeEagerAttribute(Draft& draft, phi::AttributeType type, void* slot) {
  using Type = phi::AttributeType;
  switch (type) {
    case Type::BOOL: return DescribeEagerAttribute<bool>(draft, slot);
    case Type::INT32: return DescribeEagerAttribute<int>(draft, slot);
    case Type::INT64: return DescribeEagerAttribute<int64_t>(draft, slot);
    case Type::FLOAT32: return DescribeEagerAttribute<float>(draft, slot);
    case Type::FLOAT64: return DescribeEagerAttribute<double>(draft, slot);
    case Type::STRING: return DescribeEagerAttribute<std::string>(draft, slot);
    case Type::BOOLS: return DescribeEagerAttribute<std::vector<bool>>(draft, slot);
    case Type::INT32S: return DescribeEagerAttribute<std::vector<int>>(draft, slot);
    case Type::INT64S: return DescribeEagerAttribute<std::vector<int64_t>>(draft, slot);
    case Type::FLOAT32S: return DescribeEagerAttribute<std::vector<float>>(draft, slot);
    case Type::FLOAT64S: return DescribeEagerAttribute<std::vector<double>>(draft, slot);
    case Type::STRINGS: return DescribeEagerAttribute<std::vector<std::string>>(draft, slot);
    case Type::SCALAR: return DescribeEagerAttribute<phi::Scalar>(draft, slot);
    case Type::SCALARS: return DescribeEagerAttribute<std::vector<phi::Scalar>>(draft, slot);
    case Type::INT_ARRAY: return DescribeEagerAttribute<phi::IntArray>(draft, slot);
    case Type::DATA_TYPE: return DescribeEagerAttribute<phi::DataType>(draft, slot);
    case Type::DATA_LAYOUT: return DescribeEagerAttribute<phi::DataLayout>(draft, slot);
    default: draft.Refuse("it has an attribute of an unknown type");
  }
}

// As eager mode passes them.
void Describe(Draft& draft, const phi::KernelArgsDef& description, const Slots& slots, void* const* values,
              const Viewer& view) {
  for (size_t n = 0; n < slots.inputs.size(); ++n) {
    DescribeEagerInput(draft, description.input_defs()[n].type_index, values[slots.inputs[n]], view);
  }
  for (size_t n = 0; n < slots.attributes.size(); ++n) {
    DescribeEagerAttribute(draft, description.attribute_defs()[n].type_index, values[slots.attributes[n]]);
  }
}

}  // namespace
