// Tensors as bytes, in which form every backend carries every type.
#pragma once

#include <ATen/core/Tensor.h>

namespace muster::dist {

// A view of a contiguous tensor. The stride is spelled out because that of a dimension of size 1 may be anything.
inline at::Tensor bytesOf(const at::Tensor& tensor) {
  return tensor.detach().as_strided({tensor.numel()}, {1}).view(at::kByte);
}

}  // namespace muster::dist
