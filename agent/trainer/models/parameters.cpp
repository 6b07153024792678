#include "agent/trainer/models/parameters.h"

#include <ATen/ops/zeros.h>
#include <c10/util/accumulate.h>

namespace muster::trainer {
namespace {

// In elements. cuBLAS picks its fastest kernels only for aligned operands. The gaps stay zero.
constexpr int64_t kAlignment = 128;

}  // namespace

const Parameter& Parameters::declare(std::vector<std::string> names, std::vector<int64_t> shape, Role role) {
  return parameters_.emplace_back(Parameter{.names = std::move(names), .shape = std::move(shape), .role = role});
}

void Parameters::allocate(at::Device device, at::ScalarType computeType) {
  int64_t size = 0;
  for (const bool matrices : {false, true}) {
    if (matrices) firstMatrix_ = size;
    for (Parameter& parameter : parameters_) {
      if ((parameter.role == Role::Matrix) != matrices) continue;
      parameter.offset = size;
      size += (c10::multiply_integers(parameter.shape) + kAlignment - 1) / kAlignment * kAlignment;
    }
  }
  const auto zeros = [&](at::ScalarType type) { return at::zeros({size}, at::TensorOptions(type).device(device)); };
  values_ = zeros(at::kFloat);
  gradients_ = zeros(at::kFloat);
  if (computeType != at::kFloat) rounded_ = zeros(computeType);

  for (Parameter& parameter : parameters_) {
    const auto viewOf = [&](const at::Tensor& buffer) {
      return buffer.narrow(0, parameter.offset, c10::multiply_integers(parameter.shape)).view(parameter.shape);
    };
    parameter.value = viewOf(values_);
    parameter.gradient = viewOf(gradients_);
    parameter.compute = rounded_.defined() ? viewOf(rounded_) : parameter.value;
  }
}

std::vector<NamedTensor> Parameters::named() const {
  std::vector<NamedTensor> tensors;
  for (const Parameter& parameter : parameters_) {
    const auto count = static_cast<int64_t>(parameter.names.size());
    const std::vector<at::Tensor> values = parameter.value.chunk(count);
    const std::vector<at::Tensor> gradients = parameter.gradient.chunk(count);
    for (int64_t i = 0; i < count; ++i)
      tensors.push_back({parameter.names[i], parameter.role, values[i], gradients[i]});
  }
  return tensors;
}

void Parameters::refreshRounded() const {
  if (rounded_.defined()) rounded_.copy_(values_);
}

}  // namespace muster::trainer
