// Which vector instructions to use, decided at run time.
#pragma once

#include <cstdlib>
#include <stdexcept>
#include <string>
#include <vector>

namespace feedline {

// kAvx2 includes FMA, F16C, BMI2 and SSE4.2; kAvx512 adds F, BW, DQ and VL.
enum class Simd { kBaseline, kAvx2, kAvx512, kNeon };

inline const char* SimdName(Simd level) {
  constexpr const char* kNames[] = {"baseline", "avx2", "avx512", "neon"};
  return kNames[static_cast<int>(level)];
}

// The levels that this processor has, slowest first.
inline std::vector<Simd> SupportedSimd() {
  std::vector<Simd> levels{Simd::kBaseline};
#if defined(__x86_64__)
  // Every processor with AVX2 and FMA has F16C, which older Clang cannot ask for.
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
      __builtin_cpu_supports("bmi2") && __builtin_cpu_supports("sse4.2")) {
    levels.push_back(Simd::kAvx2);
    if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
        __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl")) {
      levels.push_back(Simd::kAvx512);
    }
  }
#elif defined(__aarch64__)
  levels.push_back(Simd::kNeon);
#endif
  return levels;
}

// The fastest level, or the one that FEEDLINE_SIMD names.
inline Simd ChooseSimd() {
  const std::vector<Simd> levels = SupportedSimd();
  const char* forced = std::getenv("FEEDLINE_SIMD");
  if (forced == nullptr || *forced == '\0') return levels.back();
  std::string names;
  for (Simd level : levels) {
    if (std::string(forced) == SimdName(level)) return level;
    names += std::string(names.empty() ? "" : ", ") + SimdName(level);
  }
  throw std::invalid_argument("FEEDLINE_SIMD is '" + std::string(forced) +
                              "', but this processor offers: " + names);
}

inline Simd ActiveSimd() {
  static const Simd level = ChooseSimd();
  return level;
}

}  // namespace feedline
