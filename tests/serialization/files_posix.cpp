// Saves beside links, pipes and limits on a file's size.
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <csignal>

#include "filled_pipe.hpp"
#include "saved_graphs.hpp"

using namespace spool;
using namespace spool::testing;

namespace {

int pipe_with(const std::string& bytes) {
  int ends[2] = {};
  REQUIRE(::pipe(ends) == 0);
  const detail::OpenFile write_end(ends[1]);
  REQUIRE(::write(ends[1], bytes.data(), bytes.size()) == std::ssize(bytes));
  return ends[0];
}

// Makes writes beyond a size fail, as they do on a full disk.
class FileSizeLimit {
 public:
  explicit FileSizeLimit(rlim_t bytes) : handler_(std::signal(SIGXFSZ, SIG_IGN)) {
    getrlimit(RLIMIT_FSIZE, &old_);
    const rlimit limit{bytes, old_.rlim_max};
    setrlimit(RLIMIT_FSIZE, &limit);
  }
  FileSizeLimit(const FileSizeLimit&) = delete;
  FileSizeLimit& operator=(const FileSizeLimit&) = delete;
  ~FileSizeLimit() {
    setrlimit(RLIMIT_FSIZE, &old_);
    std::signal(SIGXFSZ, handler_);
  }

 private:
  void (*handler_)(int);
  rlimit old_{};
};

}  // namespace

FilledPipe::FilledPipe(const std::string& bytes) : read_end_(pipe_with(bytes)) {}

fs::path FilledPipe::path() const { return fmt::format("/dev/fd/{}", read_end_.handle()); }

TEST_CASE("a side file is refused if it is a link to another folder, or a pipe") {
  const Scratch folder, elsewhere;
  save(filled(1), folder / "model.json");
  const std::string json = contents(folder / "model.json"), name = side_file(folder);
  fs::create_symlink(elsewhere.write(name, contents(folder / name)), folder / "link");
  CHECK_REFUSES(load(folder.write("other.json", replaced(json, name, "link"))), "own folder");
  REQUIRE(mkfifo((folder / "pipe").c_str(), S_IRWXU) == 0);
  CHECK_REFUSES(load(folder.write("other.json", replaced(json, name, "pipe"))), "not a regular file");
}

TEST_CASE("a save that fails leaves the folder as it was") {
  const Scratch folder;
  save(filled(1), folder / "model.json");
  const std::set<std::string> before = folder.names();
  const auto save_limited = [&](const Graph& graph) {
    const FileSizeLimit limit(10'000);
    save(graph, folder / "model.json");
  };
  // First the side file is too large, and then only the JSON is.
  CHECK_REFUSES(save_limited(filled(2, 5000)), "cannot write", ".safetensors");
  const Var w = parameter(full({2000}, 2), "w");
  CHECK_REFUSES(save_limited(trace([&] { return mean(w); }, {}, {std::string(20'000, 'y')})), "model.json: ");
  CHECK(folder.names() == before);
  CHECK(value_in(folder / "model.json") == 1);
}

TEST_CASE("a save keeps a symbolic link and the file's permissions") {
  const Scratch folder, links;
  save(filled(1), folder / "model.json");
  const fs::perms owner_only = fs::perms::owner_read | fs::perms::owner_write;
  fs::permissions(folder / "model.json", owner_only);
  fs::create_symlink(folder / "model.json", links / "latest.json");
  save(filled(2), links / "latest.json");
  CHECK(fs::is_symlink(links / "latest.json"));
  CHECK(fs::status(folder / "model.json").permissions() == owner_only);
  CHECK(value_in(links / "latest.json") == 2);
}
