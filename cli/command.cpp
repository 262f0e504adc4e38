#include "command.hpp"

#include <cerrno>
#include <cstdio>
#include <spool/threads.hpp>

namespace spool::cli {

GraphFiles::GraphFiles(const CommandLine& line) {
  if (line.operands().empty()) throw UsageError("no graph file is given");
  graph = line.operands()[0];
  for (const std::string& word : std::span(line.operands()).subspan(1)) {
    inputs.arrays.emplace_back(split_assignment(word, "NAME=FILE.npy"));
  }
  for (const std::string& path : line.values(kInputs)) inputs.json.emplace_back(path);
}

void start_threads(const CommandLine& line) {
  constexpr int kMostThreads = 1024;
  set_threads(line.has(kThreads) ? static_cast<int>(parse_count(line.value(kThreads), kThreads.name, 1, kMostThreads))
                                 : available_cores());
}

void print(std::string_view text) {
  if (std::fwrite(text.data(), 1, text.size(), stdout) == text.size() && std::fflush(stdout) == 0) return;
  if (errno == EPIPE) throw OutputClosed();
  throw Error("cannot write the results: " + std::generic_category().message(errno));
}

void report(std::string_view message) {
  std::fprintf(stderr, "spool: %.*s\n", static_cast<int>(message.size()), message.data());
}

}  // namespace spool::cli
