// Tells whether a graph pass has given oneDNN's running kernel more work than its arguments show.
#pragma once
#include "paddle/phi/backends/context_pool.h"
#include "paddle/phi/core/attribute.h"

// Two methods of `OneDNNContext`. They are declared here, and may be null, for the reasons in layout.h.
#define OF_A_STRING "ERKNSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEE"
extern "C" bool HasDnnAttr(const phi::DeviceContext*, const std::string&) __asm__(
    "_ZNK3phi13OneDNNContext10HasDnnAttr" OF_A_STRING) __attribute__((weak));
extern "C" const phi::Attribute& GetDnnAttr(const phi::DeviceContext*, const std::string&) __asm__(
    "_ZNK3phi13OneDNNContext10GetDnnAttr" OF_A_STRING) __attribute__((weak));

namespace {

bool IsSet(const phi::Attribute& value) {
  if (const auto* flag = paddle::get_if<bool>(&value)) return *flag;
  if (const auto* name = paddle::get_if<std::string>(&value)) return !name->empty();
  if (const auto* scale = paddle::get_if<float>(&value)) return *scale != 1;
  const auto* shape = paddle::get_if<std::vector<int>>(&value);
  return !shape || !shape->empty();
}

bool HasHiddenFusion() {
  if (!HasDnnAttr || !GetDnnAttr) return true;
  const phi::DeviceContext* context = phi::DeviceContextPool::Instance().Get(phi::CPUPlace());
  for (const std::string name : {"fuse_activation", "fuse_relu", "fuse_with_relu", "fuse_residual_connection",
                                 "fused_output_scale", "fused_reshape2_shape"}) {
    if (HasDnnAttr(context, name) && IsSet(GetDnnAttr(context, name))) return true;
  }
  return false;
}

}  // namespace
