// Chooses among the builds of target.cpp at run time.
#include <stdexcept>

#include "pydenoise/operators.h"

#define PD_DECLARE(target)                  \
  namespace pydenoise::target {             \
  template <class T>                        \
  CpuOperators<T>* make_operators(Threads); \
  }

PD_DECLARE(baseline)
PD_DECLARE(avx2)
PD_DECLARE(avx512)

namespace pydenoise {
namespace {

template <class T>
struct Target {
  const char* name;
  bool supported;
  CpuOperators<T>* (*make)(Threads);
};

template <class T>
const std::vector<Target<T>>& targets() {
  static const std::vector<Target<T>> table = {
#ifdef __x86_64__
      {"avx512",
       __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
           __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512bw") &&
           __builtin_cpu_supports("avx512vnni"),
       avx512::make_operators<T>},
      {"avx2", __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"),
       avx2::make_operators<T>},
#endif
      {"baseline", true, baseline::make_operators<T>}};
  return table;
}

}  // namespace

std::vector<std::string> instruction_sets() {
  std::vector<std::string> names;
  for (const auto& target : targets<float>()) {
    if (target.supported) names.push_back(target.name);
  }
  return names;
}

template <class T>
std::unique_ptr<CpuOperators<T>> cpu_operators(Threads threads,
                                               const std::string& instruction_set) {
  for (const auto& target : targets<T>()) {
    if (target.supported && (instruction_set.empty() || instruction_set == target.name)) {
      return std::unique_ptr<CpuOperators<T>>(target.make(threads));
    }
  }
  throw std::invalid_argument("this processor has no instruction set named " + instruction_set);
}

template std::unique_ptr<CpuOperators<float>> cpu_operators(Threads, const std::string&);
template std::unique_ptr<CpuOperators<double>> cpu_operators(Threads, const std::string&);

}  // namespace pydenoise
