// The progress bar, on a terminal and in a file.
#include <fcntl.h>
#include <unistd.h>

#include <spool/progress.hpp>

#include "serialization/scratch.hpp"

using namespace spool;
using namespace spool::testing;

namespace {

void report_to(const char* path) {
  std::FILE* stream = std::fopen(path, "wb");
  REQUIRE(stream != nullptr);
  {
    ProgressBar progress("epoch 1", 10, stream);
    progress.update(5, 0.5);
    progress.update(10, 0.25);
    progress.finish();
  }
  std::fclose(stream);
}

}  // namespace

TEST_CASE_FIXTURE(Scratch, "progress is plain in a file") {
  report_to((*this / "log").string().c_str());
  const std::string log = contents(*this / "log");
  CHECK(contains(log, "epoch 1  10/10  loss 0.25"));
  CHECK(log.find_first_of("\r\033") == std::string::npos);
}

#ifndef _WIN32
TEST_CASE("progress is a bar on a terminal") {
  const int terminal = posix_openpt(O_RDWR | O_NOCTTY);
  REQUIRE((terminal >= 0 && grantpt(terminal) == 0 && unlockpt(terminal) == 0));
  setenv("TERM", "xterm", 1);
  report_to(ptsname(terminal));
  std::string shown;
  for (char c = 0; c != '\n' && read(terminal, &c, 1) == 1;) shown += c;
  close(terminal);
  CHECK(contains(shown, "\repoch 1  [#######........] 5/10  loss 0.5"));
  CHECK(contains(shown, " \repoch 1  10/10  loss 0.25"));
}
#endif
