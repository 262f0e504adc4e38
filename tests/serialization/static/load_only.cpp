// A statically linked program that names no operator in C++ must still find them all. Its argument is the operator
// reference, which has a heading for each.
#include <fstream>
#include <iostream>
#include <spool/io.hpp>

namespace {

// The node has no inputs, so most operators refuse it, but only once they have been found.
bool is_found(const std::string& name) {
  try {
    spool::from_json(R"({"format": "spool-graph", "version": 1, "inputs": [], "outputs": ["y"], "nodes": [{"op": ")" +
                     name + R"(", "inputs": [], "outputs": ["y"]}]})");
    return true;
  } catch (const spool::Error& error) {
    return std::string_view(error.what()).starts_with(name + " (node 0");
  }
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  std::ifstream reference(argv[1]);
  int found = 0;
  int missing = 0;
  for (std::string line; std::getline(reference, line);) {
    if (!line.starts_with("## ")) continue;
    const bool known = is_found(line.substr(3));
    ++(known ? found : missing);
    if (!known) std::cout << line.substr(3) << " is missing\n";
  }
  std::cout << found << " operators found\n";
  return found > 0 && missing == 0 && !is_found("NoSuchOperator") ? 0 : 1;
}
