#include "agent/trainer/optim/adamw.h"

#include <cstddef>

namespace muster::trainer {

AdamW::AdamW(Device& device, const Parameters& parameters, const UpdateSettings& settings)
    : device_(device),
      parameters_(parameters),
      settings_(settings),
      means_(parameters.values().new_zeros(parameters.values().sizes())),
      squares_(means_.clone()) {
  UpdateState initial{.lossScale = settings.dynamicLossScale ? kInitialLossScale : 1};
  state_ = device.upload(at::from_blob(&initial, {sizeof initial}, at::kByte));
}

at::Tensor AdamW::lossScale() const {
  return state_.narrow(0, offsetof(UpdateState, lossScale), sizeof(float)).view(at::kFloat);
}

void AdamW::step(double learningRate) {
  settings_.learningRate = learningRate;
  const UpdateBuffers buffers{.weights = parameters_.values().data_ptr<float>(),
                              .gradients = parameters_.gradients().data_ptr<float>(),
                              .means = means_.data_ptr<float>(),
                              .squares = squares_.data_ptr<float>(),
                              .size = means_.numel(),
                              .firstDecayed = parameters_.firstMatrix()};
  device_.update(buffers, parameters_.rounded(), settings_, static_cast<UpdateState*>(state_.data_ptr()));
}

UpdateState AdamW::readState(const at::Tensor& hostCopy) { return *static_cast<UpdateState*>(hostCopy.data_ptr()); }

}  // namespace muster::trainer
