// What any torch device needs before its first kernel: memory, a current card, copies and views.
// The cards are host memory. Included by torch_kernels.cc.
#pragma once
#include <ATen/EmptyTensor.h>
#include <ATen/detail/PrivateUse1HooksInterface.h>
#include <ATen/ops/_reshape_alias_native.h>
#include <ATen/ops/as_strided_native.h>
#include <ATen/ops/from_blob.h>
#include <ATen/ops/view_native.h>
#include <c10/core/DeviceGuard.h>
#include <torch/library.h>

#include <algorithm>
#include <cstring>

namespace example {

constexpr auto kExample = c10::DeviceType::PrivateUse1;
constexpr c10::DispatchKeySet kKeys(c10::DispatchKey::PrivateUse1);

thread_local c10::DeviceIndex current_card = 0;

// Everything is synchronous, so streams and events have nothing to do. Autograd asks for both.
struct Cards : c10::impl::DeviceGuardImplInterface {
  c10::DeviceType type() const override { return kExample; }
  c10::Device getDevice() const override { return {kExample, current_card}; }
  void setDevice(c10::Device card) const override { uncheckedSetDevice(card); }

  void uncheckedSetDevice(c10::Device card) const noexcept override {
    if (card.has_index()) current_card = card.index();
  }

  c10::Device exchangeDevice(c10::Device card) const override {
    const c10::Device before = getDevice();
    setDevice(card);
    return before;
  }

  // Like a real runtime, it numbers the cards that it may see from 0. Without a mask there is one.
  c10::DeviceIndex deviceCount() const noexcept override {
    const char* mask = std::getenv("EXAMPLE_VISIBLE_DEVICES");
    if (!mask) return 1;
    return *mask ? 1 + std::count(mask, mask + std::strlen(mask), ',') : 0;
  }

  c10::Stream getStream(c10::Device card) const noexcept override { return c10::Stream(c10::Stream::DEFAULT, card); }
  c10::Stream exchangeStream(c10::Stream stream) const noexcept override { return stream; }
  void record(void**, const c10::Stream&, c10::DeviceIndex, c10::EventFlag) const override {}
  void block(void*, const c10::Stream&) const override {}
  bool queryEvent(void*) const override { return true; }
};
C10_REGISTER_GUARD_IMPL(PrivateUse1, Cards);

struct Memory : c10::Allocator {
  c10::DataPtr allocate(size_t bytes) override {
    void* block = std::aligned_alloc(64, (bytes + 63) / 64 * 64);  // a card's blocks are not those of host objects
    TORCH_CHECK_WITH(OutOfMemoryError, block || !bytes, "the example card cannot allocate ", bytes, " bytes");
    return c10::DataPtr(block, block, &std::free, c10::Device(kExample, current_card));
  }

  void copy_data(void* to, const void* from, size_t bytes) const override { default_copy_data(to, from, bytes); }
} memory;
REGISTER_ALLOCATOR(kExample, &memory);

struct Context : at::PrivateUse1HooksInterface {
  bool hasPrimaryContext(c10::DeviceIndex) const override { return true; }
};

at::Tensor Empty(at::IntArrayRef sizes, std::optional<at::ScalarType> dtype, std::optional<at::Layout>,
                 std::optional<at::Device> card, std::optional<bool>, std::optional<at::MemoryFormat> format) {
  const c10::OptionalDeviceGuard on_card(card);
  return at::detail::empty_generic(sizes, &memory, kKeys, c10::dtype_or_default(dtype), format);
}

at::Tensor EmptyStrided(at::IntArrayRef sizes, at::IntArrayRef strides, std::optional<at::ScalarType> dtype,
                        std::optional<at::Layout>, std::optional<at::Device> card, std::optional<bool>) {
  const c10::OptionalDeviceGuard on_card(card);
  return at::detail::empty_strided_generic(sizes, strides, &memory, kKeys, c10::dtype_or_default(dtype));
}

const at::Tensor& Resize(const at::Tensor& self, at::IntArrayRef sizes, std::optional<at::MemoryFormat> format) {
  if (self.sizes() == sizes && !format) return self;
  const size_t needed = at::detail::computeStorageNbytesContiguous(sizes, self.itemsize(), self.storage_offset());
  const c10::Storage& storage = self.storage();
  if (needed > storage.nbytes()) {
    const c10::DeviceGuard on_card(self.device());
    c10::DataPtr larger = memory.allocate(needed);
    if (storage.nbytes()) memory.copy_data(larger.get(), storage.data(), storage.nbytes());
    storage.set_data_ptr_noswap(std::move(larger));
    storage.set_nbytes(needed);
  }
  self.unsafeGetTensorImpl()->set_sizes_contiguous(sizes);
  if (format) self.unsafeGetTensorImpl()->empty_tensor_restride(*format);
  return self;
}

// A card's memory is the host's, so the CPU's copy stands in for a DMA engine.
at::Tensor Mapped(const at::Tensor& tensor) {
  if (tensor.is_cpu()) return tensor;
  return at::from_blob(tensor.data_ptr(), tensor.sizes(), tensor.strides(), at::TensorOptions(tensor.dtype()));
}

at::Tensor Copy(const at::Tensor& from, const at::Tensor& to, bool /*non_blocking*/) {
  if (to.numel()) Mapped(to).copy_(Mapped(from));
  return to;
}

// The general fallback writes `out` arguments back with this.
at::Tensor ResizeAndCopy(const at::Tensor& from, const at::Tensor& to) {
  to.resize_(from.sizes());
  return Copy(from, to, false);
}

TORCH_LIBRARY_IMPL(aten, PrivateUse1, library) {
  at::RegisterPrivateUse1HooksInterface(new Context);
  library.impl("empty.memory_format", Empty);
  library.impl("empty_strided", EmptyStrided);
  library.impl("resize_", Resize);
  library.impl("_copy_from", Copy);
  library.impl("_copy_from_and_resize", ResizeAndCopy);
  library.impl("as_strided", at::native::as_strided_tensorimpl);
  library.impl("view", at::native::view);
  library.impl("_reshape_alias", at::native::_reshape_alias);
}

}  // namespace example

// For `torch.example`.
extern "C" int example_device_count() { return example::Cards().deviceCount(); }
extern "C" int example_current_device() { return example::current_card; }
