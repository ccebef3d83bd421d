// The entries that eager mode calls in place of the kernels'. Each kernel has a signature of its own, so only
// assembly can wrap them all.
//
// Stub N sets flag N and `opgate_last`, and jumps to target N. It leaves the arguments alone. The target is the kernel,
// or else `opgate_divert`, which calls `opgate_diverted` with two more arguments in front of those on the stack: N, and
// the caller's address.
#pragma once
#include <cstddef>

#define MAX_KERNELS 65536
#define TEXT_(x) #x
#define TEXT(x) TEXT_(x)

extern "C" {
__attribute__((visibility("hidden"), used)) unsigned char opgate_flags[MAX_KERNELS];
__attribute__((visibility("hidden"), used)) void* opgate_targets[MAX_KERNELS];
__attribute__((visibility("hidden"), used)) int opgate_last = -1;
__attribute__((visibility("hidden"), used)) void* opgate_diverted;
__attribute__((visibility("hidden"))) extern char opgate_stubs[];
__attribute__((visibility("hidden"))) extern char opgate_divert[];
}

#if defined(__x86_64__)
#define REGISTERS r0, r1, r2, r3, r4, r5
#define REGISTER_PARAMETERS void *r0, void *r1, void *r2, void *r3, void *r4, void *r5
constexpr size_t kRegisters = 6;
#define STUB_BYTES 32
#define STUB                       \
  "endbr64\n"                      \
  "movb $1, opgate_flags+n(%rip)\n" \
  "movl $n, %r11d\n"               \
  "movl %r11d, opgate_last(%rip)\n" \
  "jmp *opgate_targets+8*n(%rip)\n"
#define DIVERT                    \
  "endbr64\n"                     \
  "push %r11\n"                   \
  ".cfi_adjust_cfa_offset 8\n"    \
  "call *opgate_diverted(%rip)\n" \
  "pop %r11\n"                    \
  ".cfi_adjust_cfa_offset -8\n"   \
  "ret\n"
#elif defined(__aarch64__)
#define REGISTERS r0, r1, r2, r3, r4, r5, r6, r7
#define REGISTER_PARAMETERS void *r0, void *r1, void *r2, void *r3, void *r4, void *r5, void *r6, void *r7
constexpr size_t kRegisters = 8;
#define STUB_BYTES 64
#define STUB                                  \
  "hint #34\n"                                \
  "adrp x16, opgate_flags+n\n"                \
  "mov w17, #1\n"                             \
  "strb w17, [x16, :lo12:opgate_flags+n]\n"   \
  "mov w17, #n\n"                             \
  "adrp x16, opgate_last\n"                   \
  "str w17, [x16, :lo12:opgate_last]\n"       \
  "adrp x16, opgate_targets+8*n\n"            \
  "ldr x16, [x16, :lo12:opgate_targets+8*n]\n" \
  "br x16\n"
#define DIVERT                              \
  "hint #34\n"                              \
  "stp x17, x30, [sp, #-16]!\n"             \
  ".cfi_def_cfa_offset 16\n"                \
  ".cfi_offset 30, -8\n"                    \
  "adrp x16, opgate_diverted\n"             \
  "ldr x16, [x16, :lo12:opgate_diverted]\n" \
  "blr x16\n"                               \
  "ldp x17, x30, [sp], #16\n"               \
  ".cfi_restore 30\n"                       \
  ".cfi_def_cfa_offset 0\n"                 \
  "ret\n"
#else
#error "the Paddle witness supports x86-64 and AArch64"
#endif

// A function that takes all the argument registers and this many stack slots can pass any kernel's call on.
#define FLOATS f0, f1, f2, f3, f4, f5, f6, f7
#define FLOAT_PARAMETERS double f0, double f1, double f2, double f3, double f4, double f5, double f6, double f7
constexpr size_t kFloatRegisters = 8;
constexpr size_t kStackSlots = 96;

// The `.cfi` lines let a kernel's exception pass.
asm(".pushsection .text\n .balign " TEXT(STUB_BYTES) "\n opgate_stubs:\n .set n, 0\n"
    ".rept " TEXT(MAX_KERNELS) "\n" STUB ".balign " TEXT(STUB_BYTES) "\n .set n, n+1\n .endr\n"
    "opgate_divert:\n .cfi_startproc\n" DIVERT ".cfi_endproc\n"
    ".popsection\n");
