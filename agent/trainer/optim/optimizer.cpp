#include "agent/trainer/optim/optimizer.h"

#include <cstddef>

namespace muster::trainer {

Optimizer::Optimizer(Device& device, const Parameters& parameters, const Settings& settings)
    : device_(device),
      parameters_(parameters),
      settings_(settings),
      means_(parameters.values().new_zeros({parameters.size()})),
      squares_(means_.clone()) {
  setState({.lossScale = settings.lossScale});
  std::vector<int64_t> starts;
  for (const Slot& slot : parameters.slots()) {
    starts.push_back(slot.offset);
    weightTensors_.push_back(slot.in(parameters.values()));
    gradientTensors_.push_back(slot.in(parameters.gradients()));
  }
  tensorStarts_ = device.uploadValues(starts);
}

at::Tensor Optimizer::lossScale() const {
  return state_.narrow(0, offsetof(UpdateState, lossScale), sizeof(float)).view(at::kFloat);
}

at::Tensor Optimizer::gradientNorm() {
  const at::Tensor& gradients = parameters_.gradients();
  std::vector<at::Tensor> counted = {gradients};
  if (const Parameter* other = settings_.countedElsewhere) {
    counted = {gradients.slice(0, 0, other->offset), gradients.slice(0, other->offset + other->value.numel())};
  }
  const at::Tensor sumOfSquares = device_.norms(counted).square().sum(0, /*keepdim=*/true);
  if (settings_.stages != nullptr) {
    settings_.stages->startSum(sumOfSquares);
    settings_.stages->finishSums();
  }
  return sumOfSquares.sqrt().to(at::kFloat);
}

// The gradients' buffer holds the directions by now.
at::Tensor Optimizer::trustRatios() {
  const at::Tensor weights = device_.norms(weightTensors_);
  const at::Tensor directions = device_.norms(gradientTensors_);
  const at::Tensor ratios = weights.div(directions).clamp(settings_.lamb->lowest, settings_.lamb->highest);
  return ratios.masked_fill_(weights.eq(0).logical_or(directions.eq(0)), 1).to(at::kFloat);
}

void Optimizer::step(double learningRate) {
  settings_.update.learningRate = learningRate;
  auto* state = static_cast<UpdateState*>(state_.data_ptr());
  const at::Tensor norm = gradientNorm();
  device_.plan(norm.data_ptr<float>(), settings_.update, state);

  const UpdateBuffers buffers{.weights = parameters_.values().data_ptr<float>(),
                              .gradients = parameters_.gradients().data_ptr<float>(),
                              .means = means_.data_ptr<float>(),
                              .squares = squares_.data_ptr<float>(),
                              .size = parameters_.size(),
                              .firstDecayed = parameters_.firstMatrix()};
  if (!settings_.lamb) return device_.adamw(buffers, parameters_.rounded(), state);
  device_.lambDirections(buffers, state);
  const at::Tensor ratios = trustRatios();
  device_.lambSteps(buffers, parameters_.rounded(),
                    {tensorStarts_.data_ptr<int64_t>(), ratios.data_ptr<float>(), ratios.numel()}, state);
}

UpdateState Optimizer::readState(const at::Tensor& hostCopy) { return *static_cast<UpdateState*>(hostCopy.data_ptr()); }

void Optimizer::setState(UpdateState state) {
  state_ = device_.upload(at::from_blob(&state, {sizeof state}, at::kByte));
}

}  // namespace muster::trainer
