#include "command.hpp"

#include <cerrno>
#include <cstdio>
#include <limits>
#include <span>
#include <spool/threads.hpp>
#include <utility>

#include "console.hpp"

namespace spool::cli {

GraphFiles::GraphFiles(const CommandLine& line) {
  if (line.operands().empty()) throw UsageError("no graph file is given");
  bool takes_standard_input = false;
  const auto path_of = [&](const std::string& word) {
    if (word == "-" && std::exchange(takes_standard_input, true))
      throw UsageError("only one file can be -, which is standard input");
    return input_path(utf8_path(word));
  };
  graph = path_of(line.operands()[0]);
  for (const std::string& word : std::span(line.operands()).subspan(1)) {
    const auto [name, path] = split_assignment(word, "NAME=FILE.npy");
    inputs.arrays.emplace_back(name, path_of(path));
  }
  for (const std::string& path : line.values(kInputs)) inputs.json.push_back(path_of(path));
}

std::map<std::string, std::int64_t> sizes_in(const CommandLine& line, const GraphFiles& files) {
  std::map<std::string, std::int64_t> sizes;
  for (const std::string& item : line.items(kSizes)) {
    const auto [name, count] = split_assignment(item, "--sizes NAME=N");
    const std::int64_t size = parse_count(count, name, 0, std::numeric_limits<std::int64_t>::max());
    if (!sizes.emplace(name, size).second) throw UsageError("--sizes gives \"" + name + "\" twice");
  }
  if (!sizes.empty() && !files.inputs.empty()) throw UsageError("give --sizes or input values, not both");
  return sizes;
}

void start_threads(const CommandLine& line) {
  constexpr int kMaxThreads = 1024;
  set_threads(line.has(kThreads) ? static_cast<int>(parse_count(line.value(kThreads), kThreads.name, 1, kMaxThreads))
                                 : available_cores());
}

Device start_device(const CommandLine& line) {
  Device device;
  try {
    if (line.has(kDevice)) device = Device(line.value(kDevice));
  } catch (const Error&) {
    throw UsageError("--device must be cpu, cuda or cuda:N, but is \"" + line.value(kDevice) + '"');
  }
  if (line.has(kTf32) && device.is_cpu()) throw UsageError("--tf32 needs --device cuda");
  allow_tf32(line.has(kTf32));
  set_device_notice_handler(report);
  device.synchronize();
  return device;
}

Graph placed(const Graph& graph, Device device) { return device.is_cpu() ? graph : graph.to(device); }

std::vector<Tensor> placed(std::vector<Tensor> tensors, Device device) {
  for (Tensor& tensor : tensors) tensor = tensor.to(device);
  return tensors;
}

void print(std::string_view text) {
  if (std::fwrite(text.data(), 1, text.size(), stdout) == text.size() && std::fflush(stdout) == 0) return;
  if (is_closed_pipe()) throw OutputClosed();
  throw Error("cannot write the results: " + std::generic_category().message(errno));
}

void report(std::string_view message) {
  std::fprintf(stderr, "spool: %.*s\n", static_cast<int>(message.size()), message.data());
}

}  // namespace spool::cli
