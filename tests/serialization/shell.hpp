// Runs the spool program in a temporary folder.
#pragma once

#include <nlohmann/json.hpp>

#include "scratch.hpp"

namespace spool::testing {

struct Outcome {
  int status;
  std::string out;
  std::string errors;
};

// A folder that holds the example graph and inputs for it.
class Shell : public Scratch {
 public:
  Shell() {
    write("graph.json", kExample);
    write("inputs.json", R"({"x": [[1, -2, 1], [0, 2, 3]]})");
  }

  Outcome spool(const std::string& words, const std::string& reader = "cat") const {
    const std::string line = fmt::format("cd '{}' && {{ '{}' {} 2>errors; echo $? >status; }} | {} >out",
                                         path().string(), SPOOL_PROGRAM, words, reader);
    REQUIRE(std::system(line.c_str()) == 0);
    return {std::stoi(contents(*this / "status")), contents(*this / "out"), contents(*this / "errors")};
  }

  std::string output(const std::string& words) const {
    const Outcome outcome = spool(words);
    INFO(words);
    CHECK(outcome.errors == "");
    REQUIRE(outcome.status == 0);
    return outcome.out;
  }
  nlohmann::ordered_json json(const std::string& words) const { return nlohmann::ordered_json::parse(output(words)); }

  void check_fails(const std::string& words, int status, const std::string& phrase) const {
    const Outcome outcome = spool(words);
    INFO(words);
    CHECK(outcome.status == status);
    CHECK(outcome.out == "");
    CHECK(contains(outcome.errors, phrase));
  }
};

}  // namespace spool::testing
