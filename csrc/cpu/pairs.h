// Pairs of 16-bit integers in 32-bit lanes, which x86 multiplies faster than floats.
#pragma once

#include "cpu/simd.h"

namespace pydenoise::PD_TARGET {

using Pair = std::int32_t;

template <class T>
constexpr int kPacked = std::is_same_v<T, Pair> ? 2 : 1;

// The finest step in which a vector with these squares is shorter than 2^15. If weights are too, no
// 16-bit value or 32-bit sum overflows.
PD_INLINE float pair_step(Vec<float> squares) {
  return std::sqrt(sum_lanes(squares) + 1e-30f) * (1.0f / 32700);
}

// narrow(a, b) rounds, and alternates two neighbouring lanes of a with the same two of b.
// add_product(sum, a, b) adds both products of each lane.
#if defined(__AVX512VNNI__)
PD_INLINE Vec<Pair> narrow(Vec<float> a, Vec<float> b) {
  const __m512i both =
      _mm512_packs_epi32(_mm512_maskz_cvtps_epi32(0xffff, a), _mm512_maskz_cvtps_epi32(0xffff, b));
  return (Vec<Pair>)_mm512_maskz_shuffle_epi32(0xffff, both, _MM_PERM_DBCA);
}

PD_INLINE Vec<Pair> add_product(Vec<Pair> sum, Vec<Pair> a, Vec<Pair> b) {
  return (Vec<Pair>)_mm512_dpwssd_epi32((__m512i)sum, (__m512i)a, (__m512i)b);
}
#elif defined(__AVX2__)
PD_INLINE Vec<Pair> narrow(Vec<float> a, Vec<float> b) {
  const __m256i both = _mm256_packs_epi32(_mm256_cvtps_epi32(a), _mm256_cvtps_epi32(b));
  return (Vec<Pair>)_mm256_shuffle_epi32(both, _MM_SHUFFLE(3, 1, 2, 0));
}

PD_INLINE Vec<Pair> add_product(Vec<Pair> sum, Vec<Pair> a, Vec<Pair> b) {
  sum += (Vec<Pair>)_mm256_madd_epi16((__m256i)a, (__m256i)b);
  // Without this GCC regroups the additions and spills. As an output, the sum would be copied.
  asm volatile("" : : "x"(sum));
  return sum;
}
#else
PD_INLINE Vec<Pair> narrow(Vec<float> a, Vec<float> b) {
  std::int16_t halves[2 * kLanes<Pair>];
  for (int i = 0; i < 2 * kLanes<Pair>; ++i)
    halves[i] = std::lrint((i & 2 ? b : a)[i / 4 * 2 + i % 2]);
  Vec<Pair> pairs;
  std::memcpy(&pairs, halves, sizeof pairs);
  return pairs;
}

PD_INLINE Vec<Pair> add_product(Vec<Pair> sum, Vec<Pair> a, Vec<Pair> b) {
  const auto low = [](Vec<Pair> v) { return ((v & 0xffff) ^ 0x8000) - 0x8000; };
  return sum + low(a) * low(b) + (a >> 16) * (b >> 16);
}
#endif

}  // namespace pydenoise::PD_TARGET
