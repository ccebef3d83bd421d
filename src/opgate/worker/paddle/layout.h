// Says where in a tensor's memory its elements lie.
#pragma once
#include <cstdint>
#include <optional>
#include <vector>

#include "paddle/phi/core/dense_tensor.h"

// The wheels lack oneDNN's headers, and some builds lack oneDNN, so these two are declared here and may be null.
// The first is `DenseTensor::mem_desc`, whose result begins with the handle that the second takes.
extern "C" void* const* MemoryDescriptorOf(const phi::DenseTensor*) __asm__("_ZNK3phi11DenseTensor8mem_descEv")
    __attribute__((weak));
extern "C" int dnnl_memory_desc_query(const void* descriptor, int query, void* answer) __attribute__((weak));

namespace {

// A part of an axis that is stored innermost, as the 16 channels of nChw16c are.
struct Block {
  int64_t axis;
  int64_t size;
};

// All lengths are in elements.
struct Layout {
  std::vector<int64_t> dims;
  std::vector<int64_t> strides;
  std::vector<Block> blocks;  // the innermost first
  int64_t start = 0;

  // How far a step to `index` along one axis leads.
  int64_t Distance(size_t axis, int64_t index) const {
    int64_t distance = 0;
    int64_t block_stride = 1;
    for (const Block& block : blocks) {
      if (block.axis == int64_t(axis)) {
        distance += index % block.size * block_stride;
        index /= block.size;
      }
      block_stride *= block.size;
    }
    return distance + index * strides[axis];
  }

  // The position of each element, in the order in which a user sees them. Padding is left out.
  std::vector<int64_t> Positions() const {
    std::vector<int64_t> positions = {start};
    for (size_t axis = 0; axis < dims.size(); ++axis) {
      std::vector<int64_t> distances;
      for (int64_t index = 0; index < dims[axis]; ++index) distances.push_back(Distance(axis, index));
      std::vector<int64_t> deeper;
      deeper.reserve(positions.size() * distances.size());
      for (int64_t position : positions) {
        for (int64_t distance : distances) deeper.push_back(position + distance);
      }
      positions = std::move(deeper);
    }
    return positions;
  }
};

// The values of `dnnl_query_t` in oneDNN 3.
enum Query { kStrides = 14, kRank = 256, kDims = 257, kStart = 259, kBlockCount = 263, kBlockSizes, kBlockAxes };

std::optional<Layout> OneDnnLayout(const phi::DenseTensor& tensor) {
  if (tensor.layout() != phi::DataLayout::ONEDNN || !MemoryDescriptorOf || !dnnl_memory_desc_query) return {};
  const void* descriptor = *MemoryDescriptorOf(&tensor);
  const auto ask = [&](Query query, void* answer) { return dnnl_memory_desc_query(descriptor, query, answer) == 0; };
  Layout layout;
  int32_t rank = 0;
  int32_t block_count = 0;
  const int64_t *dims, *strides, *block_sizes, *block_axes;
  if (!descriptor || !ask(kRank, &rank) || !ask(kDims, &dims) || !ask(kStart, &layout.start)) return {};
  if (!ask(kStrides, &strides) || !ask(kBlockCount, &block_count)) return {};
  if (!ask(kBlockSizes, &block_sizes) || !ask(kBlockAxes, &block_axes)) return {};
  layout.dims.assign(dims, dims + rank);
  layout.strides.assign(strides, strides + rank);
  for (int n = block_count - 1; n >= 0; --n) layout.blocks.push_back({block_axes[n], block_sizes[n]});

  int64_t count = 1;
  for (int64_t dim : layout.dims) count *= dim;
  if (count != tensor.numel()) return {};  // the descriptor is left over from another shape
  return layout;
}

Layout LayoutOf(const phi::DenseTensor& tensor) {
  if (const auto layout = OneDnnLayout(tensor)) return *layout;
  const auto& meta = tensor.meta();
  // The executors do not keep strides up to date for oneDNN's tensors.
  const bool has_strides = meta.strides.size() == meta.dims.size() && meta.layout != phi::DataLayout::ONEDNN;
  if (!has_strides || meta.is_contiguous()) return {{tensor.numel()}, {1}};
  Layout layout;
  for (int axis = 0; axis < meta.dims.size(); ++axis) {
    layout.dims.push_back(meta.dims[axis]);
    layout.strides.push_back(meta.strides[axis]);
  }
  return layout;
}

}  // namespace
