// Cases that need a process of their own.
#include "sweep.hpp"

namespace spool::testing {

bool passes_alone(const std::string& test_case, const std::string& launcher) {
  const Scratch folder;
  const fs::path self = fs::read_symlink("/proc/self/exe");
  // bin/run goes through the build's emulator, if it has one.
  const std::string line =
      fmt::format("{} '{}' '{}' --no-skip --no-colors '--test-case={}' >'{}' 2>&1", launcher,
                  (self.parent_path() / "run").string(), self.string(), test_case, (folder / "out").string());
  const int status = std::system(line.c_str());
  const std::string output = contents(folder / "out");
  const bool passed = status == 0 && contains(output, " 1 passed | 0 failed");
  if (!passed) MESSAGE(output);
  return passed;
}

TEST_CASE("out of memory: filling the registry, and defining an operator") {
  CHECK(passes_alone("the first use of the operators"));
}

}  // namespace spool::testing
