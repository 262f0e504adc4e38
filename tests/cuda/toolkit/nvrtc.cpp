// NVIDIA's own NVRTC, as spool loads it. No driver is needed.
#include "fusion/nvrtc.hpp"

#include <doctest/doctest.h>

using namespace spool::detail::cuda;

TEST_CASE("NVRTC finds its built-ins, and makes machine code for every GPU that can run some") {
  const auto image_for = [](int architecture, bool integrated) {
    return compile_with_nvrtc(R"(extern "C" __global__ void twice(float* x) { *x *= 2; })",
                              {architecture, 1, integrated});
  };
  constexpr std::string_view kElf = "\177ELF";
  CHECK(image_for(90, false).starts_with(kElf));
  CHECK(image_for(87, true).starts_with(kElf));
  // NVRTC knows none of these.
  CHECK(image_for(99, false).starts_with(kElf));
  CHECK(image_for(99, true).find(".target sm_90") != std::string::npos);
  CHECK(image_for(990, false).starts_with("//"));
}
