// A save that finds no room leaves the folder as it was.
#include <sys/resource.h>

#include "saves.hpp"

namespace spool::testing {
namespace {

// Runs a save with so many bytes of room.
using Squeeze = std::function<void(std::size_t room, const std::function<void()>& save)>;

// Gives each kind of save more and more room, until it succeeds.
void check_every_save(const Squeeze& squeeze, const std::string& reason) {
  for (const auto& kind : every_kind_of_save()) {
    CAPTURE(kind.first);
    const Scratch folder;
    const fs::path path = folder / kind.first;
    kind.second(model_of_version(1), path);
    const Listing old = listing_of(folder);
    const Graph next = model_of_version(2);
    std::size_t room = 0;
    for (;; room += 4096) {
      try {
        squeeze(room, [&] { kind.second(next, path); });
        break;
      } catch (const Error& error) {
        REQUIRE(contains(error.what(), "cannot write " + (folder / path.stem()).string()));
        REQUIRE(contains(error.what(), reason));
        REQUIRE((listing_of(folder) == old));
      }
    }
    CHECK(room > 4096);
    CHECK(folder.names().size() == old.size());
    CHECK((listing_of(folder) != old));
  }
}

// SIGXFSZ keeps its default action here, which would end the test.
TEST_CASE("a limit on file sizes fails each kind of save cleanly, and raises no signal") {
  struct Limit {
    explicit Limit(rlim_t bytes) {
      getrlimit(RLIMIT_FSIZE, &old);
      const rlimit lowered{bytes, old.rlim_max};
      setrlimit(RLIMIT_FSIZE, &lowered);
    }
    ~Limit() { setrlimit(RLIMIT_FSIZE, &old); }
    rlimit old{};
  };
  const auto squeeze = [](std::size_t room, const std::function<void()>& save) {
    const Limit limit(room);
    save();
  };
  check_every_save(squeeze, "too large");
}

TEST_CASE("saves on a small file system" * doctest::skip()) {
  REQUIRE(fs::space(fs::temp_directory_path()).capacity <= 1 << 20);
  const auto squeeze = [](std::size_t room, const std::function<void()>& save) {
    const Scratch ballast;
    ballast.write("ballast", std::string(fs::space(ballast.path()).available - room, 'x'));
    save();
  };
  check_every_save(squeeze, "No space left");
}

TEST_CASE_FIXTURE(Scratch, "a full disk fails each kind of save cleanly") {
  // The file system exists only for the new process.
  const std::string launcher = fmt::format(
      R"(unshare -rm sh -c 'mount -t tmpfs -o size=512k tmpfs "$0" && TMPDIR="$0" exec "$@"' '{}')", path().string());
  if (std::system((launcher + " true 2>/dev/null").c_str()) != 0) {
    MESSAGE("skipped: this system does not let a process mount a file system of its own");
    return;
  }
  CHECK(passes_alone("saves on a small file system", launcher));
}

}  // namespace
}  // namespace spool::testing
