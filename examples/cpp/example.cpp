// Smooths a noisy step with total variation, then fits a mixture to what that removed.
#include <pydenoise/operators.h>

#include <cmath>
#include <cstdio>
#include <random>
#include <vector>

using pydenoise::Index;

// A kernel says how much scratch memory it needs when it is given none.
template <class Kernel>
void with_scratch(Kernel kernel) {
  struct alignas(64) Line {
    char bytes[64];
  };
  std::vector<Line> scratch(kernel(nullptr) / 64 + 1);
  kernel(scratch.data());
}

int main() {
  const auto ops = pydenoise::cpu_operators<float>();
  const pydenoise::Shape shape{1, 150, 203};
  const auto clean = [&](Index i) { return i % shape.width < 100 ? 0.f : 100.f; };

  std::mt19937 dice(0);
  std::normal_distribution<float> normal;
  std::vector<float> noisy(shape.size()), precision(shape.size(), 1), state(4 * shape.size());
  for (Index i = 0; i < shape.size(); ++i) noisy[i] = clean(i) + (i % 5 ? 4 : 16) * normal(dice);

  std::vector<float> v = noisy;
  Index iterations;
  with_scratch([&](void* scratch) {
    return ops->total_variation(shape, precision.data(), noisy.data(), 40, 10, 1e-3, 1000, v.data(),
                                state.data(), &iterations, scratch);
  });

  for (Index i = 0; i < shape.size(); ++i) noisy[i] -= v[i];
  float ratios[] = {0.5, 0.5}, variances[] = {10, 100}, log_likelihood;
  with_scratch([&](void* scratch) {
    return ops->em_steps(shape, noisy.data(), 2, 100, ratios, variances, &log_likelihood, scratch);
  });

  const float narrow = std::sqrt(variances[0]), wide = std::sqrt(variances[1]);
  std::printf("%s: %.0f%% sigma %.1f, %.0f%% sigma %.1f\n",
              pydenoise::instruction_sets()[0].c_str(), 100 * ratios[0], narrow, 100 * ratios[1],
              wide);
  return std::abs(narrow - 4) < 0.5 && std::abs(wide - 16) < 1 ? 0 : 1;
}
