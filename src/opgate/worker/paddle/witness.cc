// Records which Paddle kernels are entered. Compiled once per build against the build's own headers.
//
// Paddle's own signals name the kernel that was requested, not the one that ran, so this wraps both
// entry points of every registered kernel: `fn_`, which the executors call, and `variadic_fn_`, which
// eager mode calls. Both are private, hence -fno-access-control.
#include <sstream>
#include <string>
#include <utility>
#include <vector>

#include "corruption.h"

#define MAX_KERNELS 65536
#define STUB_BYTES 32
#define TEXT_(x) #x
#define TEXT(x) TEXT_(x)
#define API extern "C" __attribute__((visibility("default")))

extern "C" {
__attribute__((visibility("hidden"), used)) unsigned char opgate_flags[MAX_KERNELS];
__attribute__((visibility("hidden"), used)) void* opgate_targets[MAX_KERNELS];
__attribute__((visibility("hidden"))) extern char opgate_stubs[];
}

// Each variadic entry has a signature of its own, so only assembly can wrap them all. Stub N sets
// flag N and jumps to target N, and leaves the arguments alone.
#if defined(__x86_64__)
#define STUB "endbr64\n movb $1, opgate_flags+n(%rip)\n jmp *opgate_targets+8*n(%rip)\n"
#elif defined(__aarch64__)
#define STUB                                                                              \
  "hint #34\n adrp x16, opgate_flags+n\n mov w17, #1\n strb w17, [x16, :lo12:opgate_flags+n]\n" \
  "adrp x16, opgate_targets+8*n\n ldr x16, [x16, :lo12:opgate_targets+8*n]\n br x16\n"
#else
#error "the Paddle witness supports x86-64 and AArch64"
#endif
asm(".pushsection .text\n .balign " TEXT(STUB_BYTES) "\n opgate_stubs:\n .set n, 0\n"
    ".rept " TEXT(MAX_KERNELS) "\n" STUB ".balign " TEXT(STUB_BYTES) "\n .set n, n+1\n .endr\n"
    ".popsection\n");

namespace {
std::vector<std::string> names;
std::vector<phi::KernelArgsDef> descriptions;
bool corrupted[MAX_KERNELS];
std::vector<int> chosen, diverted;
}  // namespace

// Wraps every kernel. Returns their number, or -1 if there are more than there are stubs.
API int opgate_install() {
  for (auto& [name, kernels] : phi::KernelFactory::Instance().kernels()) {
    for (auto& [key, kernel] : kernels) {
      const size_t n = names.size();
      if (n == MAX_KERNELS) return -1;
      std::ostringstream text;
      text << name << ' ' << key;
      names.push_back(text.str());
      descriptions.push_back(kernel.args_def());
      if (kernel.fn_) {
        kernel.fn_ = [n, inner = kernel.fn_](phi::KernelContext* context) {
          opgate_flags[n] = 1;
          inner(context);
          for (size_t k = 0; corrupted[n] && k < context->OutputsSize(); ++k) Corrupt(context->MutableOutputAt(k));
        };
      }
      if (kernel.variadic_fn_) {
        opgate_targets[n] = kernel.variadic_fn_;
        kernel.variadic_fn_ = opgate_stubs + n * STUB_BYTES;
      }
    }
  }
  return names.size();
}

// Kernel N as "name (backend, layout, dtype)".
API const char* opgate_name(int n) { return names[n].c_str(); }

// One byte for each kernel, set on entry. The caller reads and clears them.
API unsigned char* opgate_entered() { return opgate_flags; }

// From now on, corrupts the outputs of these kernels and of no other. They are the layouts of one cell.
API void opgate_corrupt(const int* kernels, int count) {
  for (int n : chosen) corrupted[n] = false;
  for (size_t d = 0; d < diverted.size(); ++d) opgate_targets[diverted[d]] = diversions[d].kernel;
  chosen.assign(kernels, kernels + count);
  diverted.clear();
  for (int n : chosen) {
    corrupted[n] = true;
    const size_t d = diverted.size();
    if (d == kDiversions || !opgate_targets[n]) continue;
    diversions[d] = {opgate_targets[n]};
    if (!Locate(descriptions[n], &diversions[d])) continue;
    opgate_targets[n] = Entry(d, std::make_index_sequence<kDiversions>());
    diverted.push_back(n);
  }
}

// Whether an output has been corrupted since the last call.
API bool opgate_changed() { return std::exchange(changed, false); }
