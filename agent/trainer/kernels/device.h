// The operations that a CPU and a GPU do differently. Models and optimizers use these and ATen, and so have one code
// path. On a GPU none of them waits for it, but Download::get. Use a Device from one thread.
#pragma once

#include <ATen/core/Tensor.h>
#include <ATen/ops/from_blob.h>

#include <memory>
#include <string>
#include <vector>

#include "agent/trainer/kernels/random.h"
#include "agent/trainer/kernels/update_math.h"

namespace muster::trainer {

// Where the sequences lie among packed tokens.
struct Sequences {
  std::vector<int32_t> hostOffsets;  // One more than there are sequences.
  at::Tensor offsets;                // The same, on the device.
  at::Tensor positions;              // [tokens], from 0 in each sequence.
  int64_t longest = 0;

  int64_t count() const { return static_cast<int64_t>(hostOffsets.size()) - 1; }
};

// The result of self-attention, with what its backward pass needs.
struct Attention {
  at::Tensor context;             // [tokens, heads, head size], contiguous.
  std::vector<at::Tensor> saved;  // Only the device that made it knows what these are.
};

// Copies of tensors, on their way to the host.
class Download {
 public:
  virtual ~Download() = default;
  virtual const std::vector<at::Tensor>& get() = 0;
};

class Device {
 public:
  virtual ~Device() = default;

  virtual at::Device location() const = 0;
  virtual std::string description() const = 0;
  virtual bool supports(at::ScalarType computeType) const = 0;

  // `host` may be changed or freed as soon as this returns.
  virtual at::Tensor upload(const at::Tensor& host) = 0;
  virtual std::unique_ptr<Download> download(const std::vector<at::Tensor>& tensors) = 0;

  // left * right + bias, summed in fp32 and rounded to the type that they share. `bias` may be undefined.
  virtual at::Tensor multiply(const at::Tensor& left, const at::Tensor& right, const at::Tensor& bias) = 0;
  // sum += transposed(left) * right, where `sum` is fp32 and contiguous, and the others share any type.
  virtual void accumulateProduct(const at::Tensor& sum, const at::Tensor& left, const at::Tensor& right) = 0;

  virtual at::Tensor dropout(const at::Tensor& input, Dropout dropout) = 0;

  // `qkv` is [tokens, 3, heads, head size]. The backward pass returns its gradient.
  virtual Attention attend(const at::Tensor& qkv, const Sequences& sequences, Dropout dropout) = 0;
  virtual at::Tensor attendBackward(const at::Tensor& contextGradient, const Attention& attention,
                                    const Sequences& sequences, Dropout dropout) = 0;

  // The Euclidean norm of each of these contiguous fp32 tensors, in fp64.
  virtual at::Tensor norms(const std::vector<at::Tensor>& tensors) = 0;

  // The parts of a weight update, whose pointers are to this device's memory. `plan` comes first, and then `adamw` or
  // both of LAMB's. Directions take the gradients' place. New weights also go to `rounded`, if that is defined.
  virtual void plan(const float* scaledGradientNorm, const UpdateSettings& settings, UpdateState* state) = 0;
  virtual void adamw(const UpdateBuffers& buffers, const at::Tensor& rounded, const UpdateState* state) = 0;
  virtual void lambDirections(const UpdateBuffers& buffers, const UpdateState* state) = 0;
  virtual void lambSteps(const UpdateBuffers& buffers, const at::Tensor& rounded, TrustRatios trust,
                         const UpdateState* state) = 0;

  template <typename T>
  at::Tensor uploadValues(const std::vector<T>& values) {
    return upload(at::from_blob(const_cast<T*>(values.data()), {static_cast<int64_t>(values.size())},
                                c10::CppTypeToScalarType<T>::value));
  }
};

std::unique_ptr<Device> openCpuDevice();

}  // namespace muster::trainer
