#define DOCTEST_CONFIG_IMPLEMENT
#include <doctest/doctest.h>

#include <cstdio>
#include <spool/cpu.hpp>
#include <spool/error.hpp>

int main(int argc, char** argv) {
  try {
    spool::instruction_set();
  } catch (const spool::Error& error) {
    // SPOOL_ISA names kernels that this processor cannot run.
    std::printf("skipped: %s\n", error.what());
    return SPOOL_SKIP_STATUS;
  }
  return doctest::Context(argc, argv).run();
}
