#include "agent/trainer/kernels/cuda/attention.h"

#include <ATen/ops/_efficient_attention_backward.h>
#include <ATen/ops/_efficient_attention_forward.h>
#include <ATen/ops/_flash_attention_backward.h>
#include <ATen/ops/_flash_attention_forward.h>
#include <ATen/ops/constant_pad_nd.h>
#include <ATen/ops/stack.h>

#include <limits>

namespace muster::trainer::cuda {
namespace {

constexpr int64_t kHeadAlignment = 8;
constexpr int64_t kMaskAlignment = 16;
constexpr int64_t kLargestFlashHead = 192;  // Past this, its backward pass with dropout needs an A100 or H100.
constexpr int64_t kNotCausal = 0;

// The order of Attention::saved. The last two are there only for rectangles.
enum Saved { Qkv, Output, LogSumExp, RandomSeed, RandomOffset, Slots, Mask };

int64_t roundUp(int64_t value, int64_t multiple) { return (value + multiple - 1) / multiple * multiple; }

// Zeros added to each head change no score, and the kernels take only aligned heads.
at::Tensor withAlignedHeads(const at::Tensor& tensor) {
  const int64_t missing = roundUp(tensor.size(-1), kHeadAlignment) - tensor.size(-1);
  return missing == 0 ? tensor.contiguous() : at::constant_pad_nd(tensor, {0, missing});
}

bool usesFlash(const at::Tensor& qkv, bool hasFlash) {
  return hasFlash && qkv.scalar_type() != at::kFloat && qkv.size(-1) <= kLargestFlashHead;
}

// Given sequence offsets, the memory-efficient forward kernel takes the longest key sequence to be 0 when it places
// each head in the random stream, and the backward kernel does not, so their dropout masks differ. With dropout it
// therefore gets rectangles, [sequences, width, ...], and a mask, as it does from scaled_dot_product_attention.
int64_t rectangleWidth(const Sequences& sequences) { return roundUp(sequences.longest, kMaskAlignment); }

// Each token's place in the flattened rectangle.
at::Tensor rectangleSlots(const Sequences& sequences) {
  const at::Tensor sequenceOfToken = sequences.positions.eq(0).cumsum(0).sub_(1);
  return sequences.positions.add(sequenceOfToken, rectangleWidth(sequences));
}

at::Tensor toRectangle(const at::Tensor& packed, const at::Tensor& slots, const Sequences& sequences) {
  std::vector<int64_t> shape = packed.sizes().vec();
  shape[0] = sequences.count() * rectangleWidth(sequences);
  return packed.new_zeros(shape).index_copy_(0, slots, packed).unflatten(0, {sequences.count(), -1});
}

at::Tensor fromRectangle(const at::Tensor& rectangle, const at::Tensor& slots) {
  return rectangle.flatten(0, 1).index_select(0, slots);
}

// [sequences, heads, width, width], added to the scores.
at::Tensor paddingMask(const at::Tensor& qkv, const at::Tensor& slots, const Sequences& sequences) {
  const int64_t width = rectangleWidth(sequences);
  return qkv.new_full({sequences.count() * width}, -std::numeric_limits<double>::infinity())
      .index_fill_(0, slots, 0)
      .view({sequences.count(), 1, 1, width})
      .expand({-1, qkv.size(2), width, -1});
}

Attention flashForward(const at::Tensor& qkv, const Sequences& sequences, double dropout, double scale) {
  const auto [output, logSumExp, randomState, unused, debugMask] = at::_flash_attention_forward(
      qkv.select(1, 0), qkv.select(1, 1), qkv.select(1, 2), sequences.offsets, sequences.offsets, sequences.longest,
      sequences.longest, dropout, /*is_causal=*/false, /*return_debug_mask=*/false, scale);
  return {output, {qkv, output, logSumExp, randomState, unused}};
}

at::Tensor flashBackward(const at::Tensor& gradient, const std::vector<at::Tensor>& saved, const Sequences& sequences,
                         double dropout, double scale) {
  const at::Tensor& qkv = saved[Qkv];
  const auto [query, key, value] = at::_flash_attention_backward(
      gradient, qkv.select(1, 0), qkv.select(1, 1), qkv.select(1, 2), saved[Output], saved[LogSumExp],
      sequences.offsets, sequences.offsets, sequences.longest, sequences.longest, dropout, /*is_causal=*/false,
      saved[RandomSeed], saved[RandomOffset], scale);
  return at::stack({query, key, value}, 1);
}

Attention efficientForward(const at::Tensor& packed, const Sequences& sequences, double dropout, double scale) {
  const bool rectangular = dropout > 0;
  const at::Tensor slots = rectangular ? rectangleSlots(sequences) : at::Tensor();
  const at::Tensor qkv = rectangular ? toRectangle(packed, slots, sequences) : packed.unsqueeze(0);
  const auto mask = rectangular ? std::optional(paddingMask(packed, slots, sequences)) : std::nullopt;
  const auto offsets = rectangular ? std::nullopt : std::optional(sequences.offsets);
  const auto longest = rectangular ? std::nullopt : std::optional(sequences.longest);
  const auto [output, logSumExp, seed, offset, longestQuery, longestKey] =
      at::_efficient_attention_forward(qkv.select(2, 0), qkv.select(2, 1), qkv.select(2, 2), mask, offsets, offsets,
                                       longest, longest, dropout, kNotCausal, /*compute_log_sumexp=*/true, scale);
  if (!rectangular) return {output.squeeze(0), {qkv, output, logSumExp, seed, offset}};
  return {fromRectangle(output, slots), {qkv, output, logSumExp, seed, offset, slots, *mask}};
}

at::Tensor efficientBackward(const at::Tensor& packedGradient, const std::vector<at::Tensor>& saved,
                             const Sequences& sequences, double dropout, double scale) {
  const bool rectangular = dropout > 0;
  const at::Tensor& qkv = saved[Qkv];
  const at::Tensor gradient =
      rectangular ? toRectangle(packedGradient, saved[Slots], sequences) : packedGradient.unsqueeze(0);
  const auto mask = rectangular ? std::optional(saved[Mask]) : std::nullopt;
  const auto offsets = rectangular ? std::nullopt : std::optional(sequences.offsets);
  const int64_t longest = rectangular ? rectangleWidth(sequences) : sequences.longest;
  const auto [query, key, value, maskGradient] = at::_efficient_attention_backward(
      gradient, qkv.select(2, 0), qkv.select(2, 1), qkv.select(2, 2), mask, saved[Output], offsets, offsets, longest,
      longest, saved[LogSumExp], dropout, saved[RandomSeed], saved[RandomOffset], kNotCausal,
      /*bias_requires_grad=*/false, scale);
  const at::Tensor stacked = at::stack({query, key, value}, 2);
  return rectangular ? fromRectangle(stacked, saved[Slots]) : stacked.squeeze(0);
}

}  // namespace

Attention attend(const at::Tensor& qkv, const Sequences& sequences, double dropout, bool hasFlash) {
  const int64_t headSize = qkv.size(-1);
  const at::Tensor aligned = withAlignedHeads(qkv);
  const auto forward = usesFlash(aligned, hasFlash) ? flashForward : efficientForward;
  Attention attention = forward(aligned, sequences, dropout, 1 / std::sqrt(headSize));
  attention.context = attention.context.narrow(-1, 0, headSize).contiguous();
  return attention;
}

at::Tensor attendBackward(const at::Tensor& contextGradient, const Attention& attention, const Sequences& sequences,
                          double dropout, bool hasFlash) {
  const int64_t headSize = contextGradient.size(-1);
  const auto backward = usesFlash(attention.saved[Qkv], hasFlash) ? flashBackward : efficientBackward;
  return backward(withAlignedHeads(contextGradient), attention.saved, sequences, dropout, 1 / std::sqrt(headSize))
      .narrow(-1, 0, headSize)
      .contiguous();
}

}  // namespace muster::trainer::cuda
