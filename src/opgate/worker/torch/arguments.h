// Describes the arguments of one call to a `Draft`. Included by recorder.cc and watcher.cc.
#pragma once
#include <ATen/record_function.h>

#include "calls.h"
#include "opgate/draft.h"

namespace {

using opgate::Draft;
using opgate::Keep;

const Overload* OverloadOf(const at::RecordFunction& function) {
  const auto* schema = std::get_if<at::RecordFunction::schema_ref_t>(&function.fn_);
  return schema ? OverloadOf(schema->get()) : nullptr;  // a mere label has no schema
}

bool IsPlain(const at::Tensor& tensor) {
  const auto keys = tensor.key_set();
  return !keys.has(c10::DispatchKey::Python) && keys.has(c10::DispatchKey::Dense) && !tensor.is_nested();
}

// `x * 2` reaches its kernel with the 2 as a tensor, which must not be converted with the others.
void DescribeNumber(Draft& draft, const at::Tensor& tensor) {
  const void* data = tensor.const_data_ptr();
  switch (tensor.scalar_type()) {
    case at::kBool: return draft.Bool(*static_cast<const bool*>(data));
    case at::kLong: return draft.Scalar(*static_cast<const int64_t*>(data));
    case at::kDouble: return draft.Float(*static_cast<const double*>(data));
    case at::kComplexDouble: return draft.Complex(*static_cast<const std::complex<double>*>(data));
    default: draft.Refuse("it takes a number of an unknown type");
  }
}

template <class View>
void DescribeValue(Draft& draft, const c10::IValue& value, bool is_scalar, const View& view) {
  if (value.isNone() || value.isGenerator() || (value.isTensor() && !value.toTensor().defined())) return draft.Null();
  if (value.isBool()) return draft.Bool(value.toBool());
  if (value.isInt()) return is_scalar ? draft.Scalar(value.toInt()) : draft.Integer(value.toInt());
  if (value.isDouble()) return draft.Float(value.toDouble());
  if (value.isComplexDouble()) return draft.Complex(std::complex<double>(value.toComplexDouble()));
  if (value.isString()) return draft.Text(value.toStringRef());
  if (value.isDevice()) return draft.Device();
  const auto describe = [&](const c10::IValue& item) { DescribeValue(draft, item, is_scalar, view); };
  if (value.isList()) return draft.List(value.toListRef(), describe);
  if (!value.isTensor()) return draft.Refuse("it takes a " + value.tagKind());
  const at::Tensor& tensor = value.toTensor();
  if (!IsPlain(tensor)) return draft.Refuse("it takes a sparse, quantised, nested or opaque tensor");
  if (tensor.unsafeGetTensorImpl()->is_wrapped_number()) return DescribeNumber(draft, tensor);
  draft.Tensor(view(tensor));
}

bool IsDtype(const c10::Argument& argument) {
  auto type = argument.real_type();
  if (const auto optional = type->cast<c10::OptionalType>()) type = optional->getElementType();
  return type->kind() == c10::TypeKind::ScalarTypeType;
}

// Also an optional Scalar, and a list of them.
bool IsScalar(const c10::TypePtr& type) {
  return type->kind() == c10::TypeKind::NumberType || AnyOf(type->containedTypes(), IsScalar);
}

// `view` takes a tensor and the position of its argument, and gives the `TensorView`.
template <class View>
void DescribeArguments(Draft& draft, const Overload& overload, c10::ArrayRef<const c10::IValue> values, const View& view) {
  const auto& arguments = overload.handle.schema().arguments();
  for (size_t n = 0; n < arguments.size() && n < values.size(); ++n) {
    if (values[n].isInt() && IsDtype(arguments[n])) {
      draft.Dtype(NameOf(values[n].toScalarType()));
    } else {
      const auto view_here = [&](const at::Tensor& tensor) { return view(tensor, n); };
      DescribeValue(draft, values[n], IsScalar(arguments[n].type()), view_here);
    }
  }
}

}  // namespace
