// The program's commands, and what they share.
#pragma once

#include <spool/device.hpp>
#include <spool/io.hpp>

#include "command_line.hpp"

namespace spool::cli {

struct Command {
  std::string_view name;
  std::string_view operands;
  std::string_view help;
  std::vector<Option> options;
  void (*run)(const CommandLine&);
  /// The first option of each pair may be given only together with the second.
  std::vector<std::pair<Option, Option>> needs = {};
  /// The options of each pair may not be given together.
  std::vector<std::pair<Option, Option>> excludes = {};
};

Command run_command();
Command grad_command();
Command train_command();
Command fit_command();
Command import_command();
Command export_command();
Command quantize_command();
Command bench_command();
Command show_command();
Command ops_command();

inline constexpr std::string_view kGraphOperands = "GRAPH [NAME=FILE.npy ...]";
inline constexpr Option kInputs{"--inputs", "FILE", "Input values by name, as JSON, .npz or .safetensors"};
inline constexpr Option kSizes{"--sizes", "NAME=N,...", "The named sizes to compile for, in place of input values"};
inline constexpr Option kEager{"--eager", "", "Go operator by operator, and not through a compiled plan"};
inline constexpr Option kSingleFile{"--single-file", "", "With -o, keep large tensors in the JSON too"};
inline constexpr Option kThreads{"--threads", "N", "The number of threads (default: all cores)"};
inline constexpr Option kDevice{"--device", "NAME", "cpu (default), cuda or cuda:N"};
inline constexpr Option kTf32{"--tf32", "", "Let a GPU round the operands of float32 products to TF32"};

/// The files that kGraphOperands and kInputs name.
struct GraphFiles {
  explicit GraphFiles(const CommandLine& line);

  std::filesystem::path graph;
  InputFiles inputs;
};

/// The values of kSizes, which cannot be given together with input values.
std::map<std::string, std::int64_t> sizes_in(const CommandLine& line, const GraphFiles& files);

/// Applies kThreads.
void start_threads(const CommandLine& line);

/// Applies kDevice and kTf32. Throws if the device cannot be used.
Device start_device(const CommandLine& line);

/// The graph itself for the CPU, or else a copy on the device.
Graph placed(const Graph& graph, Device device);
std::vector<Tensor> placed(std::vector<Tensor> tensors, Device device);

/// Thrown when whoever reads standard output has stopped, as `head` does.
struct OutputClosed {};

/// Writes to standard output. Throws if that fails.
void print(std::string_view text);

/// Writes a line to standard error.
void report(std::string_view message);

}  // namespace spool::cli
