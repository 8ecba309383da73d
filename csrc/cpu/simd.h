// Vectors as wide as the instruction set that this file is compiled for, and their functions.
#pragma once

#include <cmath>
#include <cstring>
#include <limits>
#include <type_traits>
#include <utility>
#if defined(__SSE2__)
#include <immintrin.h>
#endif

#define PD_BLOCK_PIXELS(shape) 8192
#include "kernels/grid.h"

namespace pydenoise::PD_TARGET {

#if defined(__AVX512F__)
constexpr int kVectorBytes = 64, kRegisters = 32;
#elif defined(__AVX2__)
constexpr int kVectorBytes = 32, kRegisters = 16;
#elif defined(__aarch64__)
constexpr int kVectorBytes = 16, kRegisters = 32;
#else
constexpr int kVectorBytes = 16, kRegisters = 16;
#endif

template <class T>
struct Simd {
  using Int = std::conditional_t<sizeof(T) == 4, std::int32_t, std::int64_t>;
  typedef T Values __attribute__((vector_size(kVectorBytes)));
  typedef T Unaligned __attribute__((vector_size(kVectorBytes), aligned(sizeof(T))));
  typedef Int Ints __attribute__((vector_size(kVectorBytes)));
  typedef std::make_unsigned_t<Int> Bits __attribute__((vector_size(kVectorBytes)));
};

template <class T>
using Vec = typename Simd<T>::Values;
template <class T>
using Ints = typename Simd<T>::Ints;
template <class T>
constexpr int kLanes = kVectorBytes / sizeof(T);
template <class V>
using Element = std::decay_t<decltype(std::declval<V>()[0])>;

template <class T>
PD_INLINE Vec<T> splat(T value) {
  return value - Vec<T>{};
}

template <class T>
PD_INLINE Vec<T> load(const T* from) {
  return *reinterpret_cast<const typename Simd<T>::Unaligned*>(from);
}

template <class T>
PD_INLINE void store(T* to, Vec<T> value) {
  *reinterpret_cast<typename Simd<T>::Unaligned*>(to) = value;
}

// These touch only the first `count` lanes' memory. The other lanes load as 0.
template <class T>
PD_INLINE Vec<T> load_first(const T* from, Index count) {
  if (count >= kLanes<T>) return load(from);
  if (count <= 0) return Vec<T>{};
#if defined(__AVX512F__)
  return (Vec<T>)_mm512_maskz_loadu_epi32((1 << count * sizeof(T) / 4) - 1, from);
#else
  T values[kLanes<T>] = {};
  std::memcpy(values, from, count * sizeof(T));
  return load(values);
#endif
}

template <class T>
PD_INLINE void store_first(T* to, Index count, Vec<T> value) {
  if (count >= kLanes<T>) return store(to, value);
#if defined(__AVX512F__)
  _mm512_mask_storeu_epi32(to, (1 << count * sizeof(T) / 4) - 1, (__m512i)value);
#else
  T values[kLanes<T>];
  store(values, value);
  std::memcpy(to, values, count * sizeof(T));
#endif
}

template <class T>
PD_INLINE Ints<T> lane_numbers() {
  Ints<T> numbers{};
  for (int i = 0; i < kLanes<T>; ++i) numbers[i] = i;
  return numbers;
}

// Lane i of the result is lane from[i] of a followed by b.
template <class V, class I>
PD_INLINE V permute(V a, V b, I from) {
#ifdef __clang__
  constexpr int n = kLanes<Element<V>>;
  V result;
  for (int i = 0; i < n; ++i) result[i] = from[i] < n ? a[from[i] & (n - 1)] : b[from[i] & (n - 1)];
  return result;
#else
  return __builtin_shuffle(a, b, from);
#endif
}

template <class V>
PD_INLINE Element<V> sum_lanes(V v) {
  using T = Element<V>;
#pragma GCC unroll 4
  for (int step = kLanes<T> / 2; step > 0; step /= 2) v += permute(v, v, lane_numbers<T>() ^ step);
  return v[0];
}

template <class T>
PD_INLINE bool any_above(Vec<T> values, T limit) {
  return sum_lanes(values > limit ? splat(T(1)) : Vec<T>{}) > 0;
}

template <class V>
PD_INLINE V root(V v) {
  for (int i = 0; i < kLanes<Element<V>>; ++i) v[i] = std::sqrt(v[i]);
  return v;
}

// Compilers do not always find the one instruction that each of these is.
#if defined(__AVX512F__)
PD_INLINE Vec<float> root(Vec<float> v) { return _mm512_maskz_sqrt_ps(0xffff, v); }
PD_INLINE Vec<float> least(Vec<float> a, Vec<float> b) { return _mm512_maskz_min_ps(0xffff, a, b); }
PD_INLINE Vec<float> most(Vec<float> a, Vec<float> b) { return _mm512_maskz_max_ps(0xffff, a, b); }
#elif defined(__AVX2__)
PD_INLINE Vec<float> root(Vec<float> v) { return _mm256_sqrt_ps(v); }
PD_INLINE Vec<float> least(Vec<float> a, Vec<float> b) { return _mm256_min_ps(a, b); }
PD_INLINE Vec<float> most(Vec<float> a, Vec<float> b) { return _mm256_max_ps(a, b); }
#elif defined(__SSE2__)
PD_INLINE Vec<float> root(Vec<float> v) { return _mm_sqrt_ps(v); }
PD_INLINE Vec<float> least(Vec<float> a, Vec<float> b) { return _mm_min_ps(a, b); }
PD_INLINE Vec<float> most(Vec<float> a, Vec<float> b) { return _mm_max_ps(a, b); }
#endif

PD_INLINE Vec<float> magnitude(Vec<float> v) { return (Vec<float>)((Ints<float>)v & 0x7fffffff); }

constexpr double power_term(int n) { return n == 0 ? 1 : kLn2 / n * power_term(n - 1); }

// 2^x = 2^n 2^r with |r| <= 1/2, for x up to 100. Tiny results become 0: denormals are slow.
template <class V>
PD_INLINE V power_of_two(V x) {
  using T = Element<V>;
  constexpr int mantissa = std::numeric_limits<T>::digits - 1, degree = sizeof(T) == 4 ? 6 : 12;
  constexpr T lowest = sizeof(T) == 4 ? -86 : -860, rounder = T(3LL << (mantissa - 1));
  const V shifted = x + rounder, r = x - (shifted - rounder);
  V series = splat(T(power_term(degree)));
#pragma GCC unroll 12
  for (int k = degree - 1; k >= 0; --k) series = series * r + T(power_term(k));
  using Bits = typename Simd<T>::Bits;
  return x > lowest ? (V)((Bits)series + ((Bits)shifted << mantissa)) : V{};
}

// ln x = n ln 2 + 2 atanh((m - 1) / (m + 1)) with m near 1, for finite, normal, positive x.
template <class V>
PD_INLINE V logarithm(V x) {
  using T = Element<V>;
  constexpr int mantissa = std::numeric_limits<T>::digits - 1, terms = sizeof(T) == 4 ? 4 : 10;
  const Ints<T> low = (Ints<T>)splat(T(0.707106781186547524)), above = (Ints<T>)x - low;
  const V m = (V)((above & typename Simd<T>::Int((1LL << mantissa) - 1)) + low);
  const V s = (m - 1) / (m + 1);
  V series = splat(T(2.0 / (2 * terms - 1)));
#pragma GCC unroll 10
  for (int k = terms - 2; k >= 0; --k) series = series * (s * s) + T(2.0 / (2 * k + 1));
  return __builtin_convertvector(above >> mantissa, V) * T(kLn2) + series * s;
}

}  // namespace pydenoise::PD_TARGET
