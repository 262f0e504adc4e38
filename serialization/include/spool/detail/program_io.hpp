// What the spool program reads and prints, besides graphs. It is not part of the library's stable interface.
#pragma once

#include <filesystem>
#include <functional>
#include <spool/graph.hpp>

SPOOL_API_BEGIN
namespace spool::detail {

struct InputFiles {
  /// Objects from input names to values.
  std::vector<std::filesystem::path> json;
  /// An input's name and its .npy file.
  std::vector<std::pair<std::string, std::filesystem::path>> arrays;

  bool empty() const { return json.empty() && arrays.empty(); }
};

/// NumPy picks an array's type more often than its user does, so floats may be rounded, and whole numbers may take any
/// numeric type that holds them. To or from bool, the array comes back as it is, for the caller to refuse.
Tensor adapted(const Tensor& array, DType dtype);

/// A value for each of the graph's inputs, checked against it.
std::vector<Tensor> read_inputs(const Graph& graph, const InputFiles& files);

using Results = std::vector<std::pair<std::string, Tensor>>;

/// Writes an object from names to tensor objects, in pieces of bounded size.
void write_results(const Results& results, const std::function<void(std::string_view)>& write);

/// Replaces a file atomically.
void write_output(const std::filesystem::path& path, std::string_view contents);

/// The absolute path of the file that writing to `path` reaches, through any links.
std::filesystem::path output_file(const std::filesystem::path& path);

/// Throws what a save to `path` would, unless that is for lack of room. It changes nothing.
void check_replaceable(const std::filesystem::path& path);

/// Throws if a file that is to be written in place is read-only.
void check_writable(const std::filesystem::path& path);

/// Text in quotes, as JSON has it.
std::string json_string(std::string_view characters);

/// The schemas of the operators named, or of all if none is, as a JSON list.
std::string operators_json(const std::vector<std::string>& names);

/// The text of docs/operators.md.
std::string operators_markdown();

/// ` (did you mean "x"?)` for the candidate nearest to `name`, or nothing if none is near.
std::string suggest(std::string_view name, const std::vector<std::string>& candidates);

}  // namespace spool::detail
SPOOL_API_END
