// Median filters, by sorting networks. No border is replicated, so a corner can be an outlier.
#pragma once

#include "kernels/grid.h"

namespace pydenoise::PD_TARGET {

template <class V>
PD_INLINE V median_of_five(const V (&v)[5]) {
  const V low = most(least(v[0], v[1]), least(v[2], v[3]));
  const V high = least(most(v[0], v[1]), most(v[2], v[3]));
  return most(least(low, high), least(most(low, high), v[4]));
}

// Of 5x5 pixels, the median of five medians, each of pixels a knight's move apart.
template <class T>
void knights_median(const Device& device, Shape shape, const T* image, T* result) {
  device.each<T>(
      shape, PD_LAMBDA(At<T> at) {
        Vec<T> medians[5], group[5];
        PD_UNROLL for (int start = 0; start < 5; ++start) {
          PD_UNROLL for (int y = 0; y < 5; ++y) {
            group[y] = at.template get<Border::inwards>(image, y - 2, (start + 2 * y) % 5 - 2);
          }
          medians[start] = median_of_five(group);
        }
        at.put(result, median_of_five(medians));
      });
}

template <class V>
PD_INLINE void sort_nine(V (&v)[9]) {
  constexpr int pairs[25][2] = {{0, 3}, {1, 7}, {2, 5}, {4, 8}, {0, 7}, {2, 4}, {3, 8},
                                {5, 6}, {0, 2}, {1, 3}, {4, 5}, {7, 8}, {1, 4}, {3, 6},
                                {5, 7}, {0, 1}, {2, 4}, {3, 5}, {6, 8}, {2, 3}, {4, 5},
                                {6, 7}, {1, 2}, {3, 4}, {5, 6}};
  PD_UNROLL for (int i = 0; i < 25; ++i) {
    const V a = v[pairs[i][0]], b = v[pairs[i][1]];
    v[pairs[i][0]] = least(a, b);
    v[pairs[i][1]] = most(a, b);
  }
}

// Chen and Wu's adaptive centre-weighted median filter.
template <class T>
void acwmf(const Device& device, Shape shape, const T* image, const T* deltas, T s, T* result) {
  device.each<T>(
      shape, PD_LAMBDA(At<T> at) {
        Vec<T> sorted[9];
        PD_UNROLL for (int i = 0; i < 9; ++i) {
          sorted[i] = at.template get<Border::mirror>(image, i / 3 - 1, i % 3 - 1);
        }
        const Vec<T> centre = sorted[4];
        sort_nine(sorted);
        // The five values nearest the median are consecutive, so the MAD is the best such run's
        // reach.
        const Vec<T> median = sorted[4];
        Vec<T> mad = median - sorted[0];
        PD_UNROLL for (int i = 1; i < 5; ++i) {
          mad = least(mad, most(median - sorted[i], sorted[i + 4] - median));
        }
        // With 2k more copies of the centre, the median is the centre clamped to ranks 4 - k and 4
        // + k.
        Vec<T> value = centre;
        PD_UNROLL for (int k = 0; k < 4; ++k) {
          const Vec<T> distance = most(sorted[4 - k] - centre, centre - sorted[4 + k]);
          value = distance > s * mad + deltas[at.plane * 4 + k] ? median : value;
        }
        at.put(result, value);
      });
}

}  // namespace pydenoise::PD_TARGET
