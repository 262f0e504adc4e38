#include "eval.hpp"

namespace gradbench {

// Each is in the file of its name.
Module hello();
Module gmm();
Module kmeans();
Module llsq();
Module lse();

const std::map<std::string, Module>& modules() {
  static const std::map<std::string, Module> table = {
      {"hello", hello()},
      {"gmm", gmm()},
      {"kmeans", kmeans()},
      {"llsq", llsq()},
      {"lse", lse()},
  };
  return table;
}

}  // namespace gradbench
