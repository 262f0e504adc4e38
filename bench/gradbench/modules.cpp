#include "eval.hpp"

namespace gradbench {

// Each is in the file of its name.
Module hello();
Module ba();
Module det();
Module gmm();
Module kmeans();
Module llsq();
Module lse();
Module lstm();
Module ode();
Module particle();
Module saddle();

const std::map<std::string, Module>& modules() {
  static const std::map<std::string, Module> table = {
      {"hello", hello()},   {"ba", ba()},   {"det", det()},   {"gmm", gmm()}, {"kmeans", kmeans()},
      {"llsq", llsq()},     {"lse", lse()}, {"lstm", lstm()}, {"ode", ode()}, {"particle", particle()},
      {"saddle", saddle()},
  };
  return table;
}

}  // namespace gradbench
