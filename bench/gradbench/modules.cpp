#include "eval.hpp"

namespace gradbench {

// Each is in the file of its name.
Module hello();

const std::map<std::string, Module>& modules() {
  static const std::map<std::string, Module> table = {
      {"hello", hello()},
  };
  return table;
}

}  // namespace gradbench
