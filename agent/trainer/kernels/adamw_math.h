// The arithmetic of one weight update: unscaling, clipping, the loss scale's rule, and AdamW as PyTorch defines it.
#pragma once

#include <cmath>
#include <cstdint>

#include "agent/trainer/kernels/portable.h"

namespace muster::trainer {

inline constexpr float kInitialLossScale = 65536;
inline constexpr float kLeastLossScale = 1;
inline constexpr float kGreatestLossScale = 16777216;
inline constexpr int32_t kLossScaleGrowthInterval = 2000;

struct UpdateSettings {
  double learningRate = 0;
  double beta1 = 0.9;
  double beta2 = 0.999;
  double epsilon = 1e-8;
  double weightDecay = 0;
  double maxGradientNorm = 0;  // 0 turns clipping off.
  bool dynamicLossScale = false;
};

// What updating one element takes.
struct AdamWFactors {
  float gradient;  // Unscales and clips.
  float decay;
  float meanRate;
  float squareRate;
  float stepSize;
  float squareCorrection;
  float epsilon;

  MUSTER_PORTABLE void apply(float& weight, float rawGradient, float& mean, float& square, bool decayed) const {
    const float g = rawGradient * gradient;
    mean += meanRate * (g - mean);
    square += squareRate * (g * g - square);
    weight = weight * (decayed ? decay : 1.0F) - stepSize * mean / (sqrtf(square) * squareCorrection + epsilon);
  }
};

// Lives on the device, so that deciding on an update never waits for the host.
struct UpdateState {
  float lossScale = 1;  // For the next backward pass.
  int32_t finiteRun = 0;
  int64_t appliedUpdates = 0;

  // The rest describes the latest update.
  float usedLossScale = 1;
  float gradientNorm = 0;  // Unscaled, before clipping.
  bool skipped = false;    // The gradients were not finite.
  AdamWFactors factors{};

  MUSTER_PORTABLE void plan(float scaledNorm, const UpdateSettings& settings) {
    usedLossScale = lossScale;
    gradientNorm = scaledNorm / lossScale;
    skipped = !std::isfinite(scaledNorm);
    if (settings.dynamicLossScale) adjustLossScale();
    if (skipped) return;

    const auto updates = static_cast<double>(++appliedUpdates);
    const double clip = settings.maxGradientNorm > 0 ? fmin(1.0, settings.maxGradientNorm / (gradientNorm + 1e-6)) : 1;
    factors.gradient = static_cast<float>(clip / usedLossScale);
    factors.decay = static_cast<float>(1 - settings.learningRate * settings.weightDecay);
    factors.meanRate = static_cast<float>(1 - settings.beta1);
    factors.squareRate = static_cast<float>(1 - settings.beta2);
    factors.stepSize = static_cast<float>(settings.learningRate / (1 - pow(settings.beta1, updates)));
    factors.squareCorrection = static_cast<float>(1 / sqrt(1 - pow(settings.beta2, updates)));
    factors.epsilon = static_cast<float>(settings.epsilon);
  }

 private:
  MUSTER_PORTABLE void adjustLossScale() {
    if (skipped) {
      lossScale = fmaxf(lossScale / 2, kLeastLossScale);
      finiteRun = 0;
    } else if (++finiteRun == kLossScaleGrowthInterval) {
      lossScale = fminf(lossScale * 2, kGreatestLossScale);
      finiteRun = 0;
    }
  }
};

// The flat fp32 buffers that an update reads and writes, all of one length.
struct UpdateBuffers {
  float* weights;
  float* gradients;  // Left at zero, ready for the next backward pass.
  float* means;
  float* squares;
  int64_t size;
  int64_t firstDecayed;  // Weight decay applies from here on.
};

}  // namespace muster::trainer
