// Files and graphs for the tests in this folder.
#pragma once

#include <cstdlib>
#include <fstream>
#include <set>
#include <spool/spool.hpp>
#include <sstream>

#include "engine/expect.hpp"
#include "support/temporary_folder.hpp"

namespace spool::testing {

namespace fs = std::filesystem;

inline std::string contents(const fs::path& path) {
  std::ostringstream stream;
  stream << std::ifstream(path, std::ios::binary).rdbuf();
  return stream.str();
}

class Scratch : public TemporaryFolder {
 public:
  fs::path operator/(const std::string& name) const { return path() / name; }

  fs::path write(const std::string& name, const std::string& bytes) const {
    std::ofstream(path() / name, std::ios::binary) << bytes;
    return path() / name;
  }
  std::set<std::string> names() const {
    std::set<std::string> found;
    for (const auto& entry : fs::directory_iterator(path())) found.insert(entry.path().filename().string());
    return found;
  }
};

inline Verdict contains(const std::string& text, const std::string& phrase) {
  return {text.find(phrase) == std::string::npos ? fmt::format("<{}> is missing from: {}", phrase, text) : ""};
}

/// `text` with the first `old`, which must be there, replaced.
inline std::string replaced(std::string text, const std::string& old, const std::string& replacement) {
  REQUIRE(contains(text, old));
  return text.replace(text.find(old), old.size(), replacement);
}

/// The example in docs/file-format.md, as the writer lays it out.
inline const std::string kExample = R"({
  "format": "spool-graph",
  "version": 1,
  "inputs": [
    {"name": "x", "dtype": "float32", "shape": ["batch", 3]}
  ],
  "parameters": [
    {"name": "w", "dtype": "float32", "shape": [3], "data": [0.5, -1.0, 2.0]}
  ],
  "nodes": [
    {"op": "Cube", "inputs": ["x"], "outputs": ["c"]},
    {"op": "Max", "inputs": ["c", "w"], "outputs": ["m"]},
    {"op": "ReduceSum", "inputs": ["m"], "outputs": ["loss"], "attrs": {"keepdims": false}}
  ],
  "outputs": ["loss"]
}
)";

inline std::string example_with(const std::string& old, const std::string& replacement) {
  return replaced(kExample, old, replacement);
}

/// An .npy file of the given version.
inline std::string npy(const std::string& type, const std::string& shape, const std::string& bytes,
                       bool fortran_order = false, char version = 1) {
  const std::string header = fmt::format("{{'descr': {}, 'fortran_order': {}, 'shape': {}, }}\n", type,
                                         fortran_order ? "True" : "False", shape);
  return std::string("\x93NUMPY") + version + '\0' + static_cast<char>(header.size()) +
         std::string(version == 1 ? 1 : 3, '\0') + header + bytes;
}

template <class T>
std::string bytes_of(const std::vector<T>& values) {
  return {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(T)};
}

}  // namespace spool::testing
