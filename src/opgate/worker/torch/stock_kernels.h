// Has one thread run torch's own CPU kernels, also where a library has overridden them. Included by watcher.cc.
#pragma once
#include <torch/library.h>

#include "overloads.h"

namespace {

// torch keeps this key free for such a use. A thread that includes it gets the stock kernels.
constexpr auto kStockKey = c10::DispatchKey::TESTING_ONLY_GenericMode;

bool IsStock(const c10::impl::AnnotatedKernel& kernel) { return kernel.debug.find("aten/src/ATen/") != std::string::npos; }

// The dispatcher keeps the kernels that were overridden, behind the newest. Null if the newest is torch's own.
const c10::impl::AnnotatedKernel* OverriddenKernel(const c10::OperatorHandle& op) {
  using Key = c10::DispatchKey;
  const auto& kernels = op.operatorDef_->op.kernels_;
  const auto on_cpu = kernels.find(Key::CPU);
  if (on_cpu == kernels.end() || IsStock(on_cpu->second.front())) return nullptr;
  for (Key key : {Key::CPU, Key::CompositeExplicitAutogradNonFunctional, Key::CompositeExplicitAutograd,
                  Key::CompositeImplicitAutograd}) {
    const auto found = kernels.find(key);
    if (found != kernels.end() && IsStock(found->second.back())) return &found->second.back();
  }
  return nullptr;
}

void CallStockKernel(const c10::OperatorHandle& op, c10::DispatchKeySet keys, torch::jit::Stack* stack) {
  if (const auto* stock = OverriddenKernel(op)) {
    return stock->kernel.callBoxed(op, c10::DispatchKeySet(c10::DispatchKey::CPU), stack);
  }
  op.redispatchBoxed(keys & c10::DispatchKeySet(c10::DispatchKeySet::FULL_AFTER, kStockKey), stack);
}

void InstallStockKernels() {
  auto* library = new torch::Library(torch::Library::IMPL, "_", kStockKey, __FILE__, __LINE__);
  library->fallback(torch::CppFunction::makeFromBoxedFunction<&CallStockKernel>());
}

}  // namespace
