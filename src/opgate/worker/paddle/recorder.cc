// Records the calls of Paddle's kernels.
#include <regex>
#include <set>

#include "opgate/recording.h"
#include "wrapping.h"

namespace {

// The executors' own plumbing, and the views that a device without strided tensors does not need.
const std::regex kOptional(
    "contiguous|strided_copy|as_strided|view_(shape|dtype|slice)(_grad)?|fetch(_v2)?|feed|data|shadow_.*|share_.*|"
    "full_int_array|memcpy.*|transfer_layout|onednn_to_paddle_layout");

std::set<std::string> optional_ops;
std::set<std::string> ops_without_values;

void Observe(const Invocation& call) {
  const Kernel& kernel = call.kernel;
  const Keep keep = kernel.is_custom_gradient || ops_without_values.count(kernel.op) ? Keep::kNone : Keep::kUsual;
  const auto view = [&](const phi::DenseTensor& tensor) { return ViewOf(tensor, keep); };
  Draft draft = call.Described(view, optional_ops.count(kernel.op));
  for (const auto& tensors : call.outputs) {
    for (const auto* tensor : tensors) draft.Distinguish(tensor ? "+" : "-");
  }
  auto& recording = opgate::Recording::Instance();
  const auto ticket = recording.Begin(draft);
  call.run();
  recording.End(ticket, call.dtype, [&] { return call.Results([](const auto& tensor) { return ViewOf(tensor); }); });
}

}  // namespace

// Wraps every kernel, and returns whether there were enough stubs. The pattern names the ops that ignore their inputs'
// elements.
API bool opgate_start_recording(const char* meaningless) {
  const std::regex keeps_none(meaningless);
  for (const auto& [op, by_key] : phi::KernelFactory::Instance().kernels()) {
    if (std::regex_match(op, keeps_none)) ops_without_values.insert(op);
    if (std::regex_match(op, kOptional)) optional_ops.insert(op);
  }
  if (!WrapKernels()) return false;
  opgate_wrap_custom_ops();
  return true;
}
