// Most CPUs have no fast 16-bit products, so these widen their operands to fp32 and round the result, which is also
// what a GPU's tensor cores compute.
#include <ATen/Context.h>
#include <ATen/Parallel.h>
#include <ATen/ops/_softmax_backward_data.h>
#include <ATen/ops/empty_like.h>
#include <malloc.h>

#include <climits>
#include <numeric>

#include "agent/trainer/kernels/cpu_loops.h"
#include "agent/trainer/kernels/device.h"

namespace muster::trainer {
namespace {

constexpr int64_t kChunk = 32768;  // The least number of elements worth a thread.

class FinishedDownload final : public Download {
 public:
  explicit FinishedDownload(const std::vector<at::Tensor>& tensors) {
    for (const at::Tensor& tensor : tensors) copies_.push_back(tensor.clone());
  }
  const std::vector<at::Tensor>& get() override { return copies_; }

 private:
  std::vector<at::Tensor> copies_;
};

at::Tensor widened(const at::Tensor& tensor) { return tensor.to(at::kFloat); }

// One sequence of a [tokens, heads, head size] tensor, as [heads, length, head size].
at::Tensor headsOf(const at::Tensor& packed, const Sequences& sequences, int64_t index) {
  return packed.slice(0, sequences.hostOffsets[index], sequences.hostOffsets[index + 1]).transpose(0, 1);
}

template <typename Function>
void inParallel(int64_t count, const Function& function) {
  at::parallel_for(0, count, 1, [&](int64_t begin, int64_t end) {
    for (int64_t index = begin; index < end; ++index) function(index);
  });
}

// Fixed chunks make the sum independent of the number of threads, in which replicas may differ.
double norm(const float* values, int64_t size) {
  std::vector<double> sums((size + kChunk - 1) / kChunk);
  inParallel(static_cast<int64_t>(sums.size()), [&](int64_t chunk) {
    sums[chunk] = cpu::sumOfSquares(values, chunk * kChunk, std::min(size, (chunk + 1) * kChunk));
  });
  return std::sqrt(std::accumulate(sums.begin(), sums.end(), 0.0));
}

class CpuDevice final : public Device {
 public:
  CpuDevice() {
    // Keep freed activations in the heap: handing them back costs a page fault for each 4 KiB at the next step.
    mallopt(M_MMAP_MAX, 0);
    mallopt(M_TRIM_THRESHOLD, INT_MAX);
    // Adam's averages for unused words decay into subnormal numbers, on which many CPUs are very slow.
    at::Context::setFlushDenormal(true);
    // oneDNN compiles a kernel for each shape, and nearly every packed batch has a new one.
    at::globalContext().setUserEnabledMkldnn(false);
    at::init_num_threads();
  }

  at::Device location() const override { return at::kCPU; }
  std::string description() const override { return "CPU, threads: " + std::to_string(at::get_num_threads()); }
  bool supports(at::ScalarType /*computeType*/) const override { return true; }

  at::Tensor upload(const at::Tensor& host) override { return host.clone(); }
  std::unique_ptr<Download> download(const std::vector<at::Tensor>& tensors) override {
    return std::make_unique<FinishedDownload>(tensors);
  }

  at::Tensor multiply(const at::Tensor& left, const at::Tensor& right, const at::Tensor& bias) override {
    TORCH_INTERNAL_ASSERT(left.dtype() == right.dtype() && (!bias.defined() || bias.dtype() == left.dtype()));
    const at::Tensor product =
        bias.defined() ? widened(bias).addmm(widened(left), widened(right)) : widened(left).mm(widened(right));
    return product.to(left.scalar_type());
  }

  void accumulateProduct(const at::Tensor& sum, const at::Tensor& left, const at::Tensor& right) override {
    TORCH_INTERNAL_ASSERT(left.dtype() == right.dtype());
    sum.addmm_(widened(left).t(), widened(right));
  }

  at::Tensor dropout(const at::Tensor& input, Dropout dropout) override {
    if (dropout.probability == 0) return input;
    const at::Tensor wide = widened(input).contiguous();
    const at::Tensor output = at::empty_like(wide);
    at::parallel_for(0, wide.numel(), kChunk, [&](int64_t begin, int64_t end) {
      cpu::dropout(wide.data_ptr<float>(), output.data_ptr<float>(), dropout, begin, end);
    });
    return output.to(input.scalar_type());
  }

  // Saves each sequence's probabilities, and then qkv.
  Attention attend(const at::Tensor& qkv, const Sequences& sequences, Dropout mask) override {
    const std::vector<at::Tensor> parts = widened(qkv).unbind(1);
    const double scale = 1 / std::sqrt(qkv.size(3));
    const at::Tensor context = parts[0].new_empty(parts[0].sizes());
    std::vector<at::Tensor> saved(sequences.count());
    inParallel(sequences.count(), [&](int64_t index) {
      const auto of = [&](const at::Tensor& packed) { return headsOf(packed, sequences, index); };
      saved[index] = of(parts[0]).bmm(of(parts[1]).mT()).mul_(scale).softmax(-1);
      of(context).copy_(dropout(saved[index], {mask.probability, mask.key.with(index)}).bmm(of(parts[2])));
    });
    saved.push_back(qkv);
    return {context.to(qkv.scalar_type()), std::move(saved)};
  }

  at::Tensor attendBackward(const at::Tensor& contextGradient, const Attention& attention, const Sequences& sequences,
                            Dropout mask) override {
    TORCH_INTERNAL_ASSERT(contextGradient.dtype() == attention.context.dtype());
    const at::Tensor qkv = widened(attention.saved.back());
    const at::Tensor qkvGradient = at::empty_like(qkv);
    const at::Tensor incoming = widened(contextGradient);
    const std::vector<at::Tensor> parts = qkv.unbind(1);
    const std::vector<at::Tensor> gradients = qkvGradient.unbind(1);
    const double scale = 1 / std::sqrt(qkv.size(3));
    inParallel(sequences.count(), [&](int64_t index) {
      const auto of = [&](const at::Tensor& packed) { return headsOf(packed, sequences, index); };
      const Dropout own{mask.probability, mask.key.with(index)};
      const at::Tensor& probabilities = attention.saved[index];
      const at::Tensor probabilityGradient = dropout(of(incoming).bmm(of(parts[2]).mT()), own);
      const at::Tensor scoreGradient =
          at::_softmax_backward_data(probabilityGradient, probabilities, -1, at::kFloat).mul_(scale);
      of(gradients[0]).copy_(scoreGradient.bmm(of(parts[1])));
      of(gradients[1]).copy_(scoreGradient.mT().bmm(of(parts[0])));
      of(gradients[2]).copy_(dropout(probabilities, own).mT().bmm(of(incoming)));
    });
    return qkvGradient.to(contextGradient.scalar_type());
  }

  at::Tensor norms(const std::vector<at::Tensor>& tensors) override {
    std::vector<double> found;
    found.reserve(tensors.size());
    for (const at::Tensor& tensor : tensors) found.push_back(norm(tensor.data_ptr<float>(), tensor.numel()));
    return uploadValues(found);
  }

  void plan(const float* scaledGradientNorm, const UpdateSettings& settings, UpdateState* state) override {
    state->plan(*scaledGradientNorm, settings);
  }

  void adamw(const UpdateBuffers& buffers, const at::Tensor& rounded, const UpdateState* state) override {
    update(buffers, rounded, *state,
           [&](int64_t begin, int64_t end) { cpu::adamw(buffers, state->factors, begin, end); });
  }

  void lambDirections(const UpdateBuffers& buffers, const UpdateState* state) override {
    update(buffers, {}, *state,
           [&](int64_t begin, int64_t end) { cpu::lambDirections(buffers, state->factors, begin, end); });
  }

  void lambSteps(const UpdateBuffers& buffers, const at::Tensor& rounded, TrustRatios trust,
                 const UpdateState* state) override {
    update(buffers, rounded, *state,
           [&](int64_t begin, int64_t end) { cpu::lambSteps(buffers, state->factors, trust, begin, end); });
  }

 private:
  static void update(const UpdateBuffers& buffers, const at::Tensor& rounded, const UpdateState& state,
                     const std::function<void(int64_t, int64_t)>& loop) {
    if (state.skipped) {
      std::fill_n(buffers.gradients, buffers.size, 0.0F);
      return;
    }
    at::parallel_for(0, buffers.size, kChunk, loop);
    if (rounded.defined()) rounded.copy_(at::from_blob(buffers.weights, {buffers.size}, at::kFloat));
  }
};

}  // namespace

std::unique_ptr<Device> openCpuDevice() { return std::make_unique<CpuDevice>(); }

}  // namespace muster::trainer
