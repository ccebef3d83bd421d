// Wraps the ops that PD_BUILD_OP defines. They are not in the registry of kernels, and take any dtype and place.
#pragma once
#include <dlfcn.h>

#include <algorithm>
#include <map>
#include <string>
#include <vector>

#include "paddle/phi/api/ext/op_meta_info.h"
#include "paddle/phi/core/dense_tensor.h"

namespace {

using CustomContext = paddle::CustomOpKernelContext;
using OpInfos = std::unordered_map<std::string, std::vector<paddle::OpMetaInfo>>;

// An op's description, and then those of its gradients. A build with TensorRT has two more members at the end of each.
std::vector<paddle::OpMetaInfo*> WithGradients(const std::vector<paddle::OpMetaInfo>& infos) {
  const char* first = reinterpret_cast<const char*>(infos.begin().base());
  const size_t bytes = reinterpret_cast<const char*>(infos.end().base()) - first;
  size_t step = sizeof(paddle::OpMetaInfo);
  if (bytes % step) step += sizeof(void*) + sizeof(std::vector<std::string>);
  std::vector<paddle::OpMetaInfo*> found;
  for (size_t at = 0; at < bytes && bytes % step == 0; at += step) found.push_back((paddle::OpMetaInfo*)(first + at));
  return found;
}

// Eager mode has copies of the descriptions, in the first member of a class that the wheels have no header for.
const OpInfos* EagerCopies(const OpInfos& originals) {
  Dl_info phi;
  if (!dladdr(reinterpret_cast<void*>(&paddle::OpMetaInfoMap::Instance), &phi)) return nullptr;
  const std::string path = phi.dli_fname;
  void* library = dlopen((path.substr(0, path.rfind('/')) + "/../base/libpaddle.so").c_str(), RTLD_LAZY | RTLD_NOLOAD);
  void* controller = library ? dlsym(library, "_ZN3egr10Controller11controller_E") : nullptr;
  const OpInfos* copies = controller ? *static_cast<const OpInfos**>(controller) : nullptr;
  const bool looks_right = copies && copies->max_load_factor() == 1 && copies->size() <= originals.size();
  return looks_right ? copies : nullptr;
}

// Gives `wrap` each new op or gradient, with its forward op. `wrap` returns the function to call instead.
template <class Wrap>
void WrapCustomOps(const Wrap& wrap) {
  static std::map<std::string, paddle::KernelFunc> wrappers;
  const OpInfos& originals = paddle::OpMetaInfoMap::Instance().GetMap();
  for (const OpInfos* ops : {&originals, EagerCopies(originals)}) {
    if (!ops) continue;
    for (const auto& [name, infos] : *ops) {
      const auto all = WithGradients(infos);
      for (paddle::OpMetaInfo* info : all) {
        if (!info->kernel_fn_) continue;
        auto& wrapper = wrappers[name + ' ' + info->name_];
        if (!wrapper) wrapper = wrap(*info, *all[0]);
        info->kernel_fn_ = wrapper;
      }
    }
  }
}

// The tensors of each input or output. Null stands for one that is left out, or is not dense.
using TensorLists = std::vector<std::vector<phi::DenseTensor*>>;

TensorLists ListsOf(const std::vector<paddle::Tensor>& tensors, const std::vector<std::pair<size_t, size_t>>& ranges) {
  TensorLists lists;
  for (auto [first, end] : ranges) {
    auto& list = lists.emplace_back();
    if (ranges.size() == 1) end = tensors.size();  // eager mode learns the length of a list from the op's result
    for (size_t n = first; n < std::min(end, tensors.size()); ++n) {
      phi::TensorBase* tensor = tensors[n].impl_.get();
      auto* dense = tensor && phi::DenseTensor::classof(tensor) ? static_cast<phi::DenseTensor*>(tensor) : nullptr;
      list.push_back(dense && dense->holder_ ? dense : nullptr);
    }
  }
  return lists;
}

TensorLists CustomInputs(const CustomContext& context) { return ListsOf(context.inputs_, context.input_range_); }

// An output that is written in place is its input: Paddle makes it so only after the call.
TensorLists CustomOutputs(const CustomContext& context) {
  const TensorLists inputs = CustomInputs(context);
  TensorLists outputs = ListsOf(context.outputs_, context.output_range_);
  for (const auto [input, output] : context.inplace_idx_map_) outputs.at(output) = inputs.at(input);
  return outputs;
}

// Floats and quantised bytes come first, then the integers that may be indices, and then masks.
int RankOf(phi::DataType dtype) {
  using Type = phi::DataType;
  static constexpr Type wide[] = {Type::INT16, Type::INT32, Type::INT64, Type::UINT16, Type::UINT32, Type::UINT64};
  return dtype == Type::BOOL ? 2 : std::count(std::begin(wide), std::end(wide), dtype);
}

// The tensors of the first rank that has any. The first of them gives a call its dtype.
std::vector<phi::DenseTensor*> MainTensors(const TensorLists& lists) {
  std::vector<phi::DenseTensor*> by_kind[3];
  for (const auto& list : lists) {
    for (phi::DenseTensor* tensor : list) {
      if (tensor) by_kind[RankOf(tensor->dtype())].push_back(tensor);
    }
  }
  return !by_kind[0].empty() ? by_kind[0] : !by_kind[1].empty() ? by_kind[1] : by_kind[2];
}

}  // namespace

// Opens a library as Paddle is about to, so that its ops can be wrapped before the old IR has copied their functions.
// Returns what the library threw, if anything. Paddle reports any other failure itself.
extern "C" __attribute__((visibility("default"))) const char* opgate_open_library(const char* path) {
  static std::string error;
  try {
    dlopen(path, RTLD_LAZY | RTLD_LOCAL);
    return nullptr;
  } catch (const std::exception& thrown) {
    return (error = thrown.what()).c_str();
  }
}
