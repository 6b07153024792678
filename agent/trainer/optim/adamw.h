// AdamW over a model's flat buffers, with gradient clipping and, for fp16, dynamic loss scaling.
#pragma once

#include "agent/trainer/kernels/device.h"
#include "agent/trainer/models/parameters.h"

namespace muster::trainer {

class AdamW {
 public:
  AdamW(Device& device, const Parameters& parameters, const UpdateSettings& settings);

  // What the next backward pass multiplies the loss by: one element, on the device.
  at::Tensor lossScale() const;

  // Updates the weights unless a gradient is not finite, and zeroes the gradients either way.
  void step(double learningRate);

  // The bytes of the UpdateState, on the device, and the way to read a copy of them on the host.
  const at::Tensor& state() const { return state_; }
  static UpdateState readState(const at::Tensor& hostCopy);

 private:
  Device& device_;
  const Parameters& parameters_;
  UpdateSettings settings_;
  at::Tensor means_;
  at::Tensor squares_;
  at::Tensor state_;
};

}  // namespace muster::trainer
