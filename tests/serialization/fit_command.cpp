// spool fit, as a shell runs it.
#ifdef SPOOL_PROGRAM

#include "shell.hpp"

using namespace spool;
using namespace spool::testing;
using nlohmann::ordered_json;

namespace {

// The least-squares line through these points is 1.4 + 0.8 x, and its squared residuals sum to 3.6.
class LineShell : public Shell {
 public:
  LineShell() {
    write("line.csv", "x,y,note\n0,1,a\n1,3,b\n2,2,c\n3,5,d\n4,4,e\n");
    save_model("line.json", [&](const Var& x, const Var& y) { return a + b * x - y; });
  }

  void save_model(const std::string& name, const Function& residuals) const {
    save(trace(residuals, {{"x", float64, {"n"}}, {"y", float64, {"n"}}}, {"r"}), *this / name);
  }

  ordered_json fit(const std::string& words, int status = 0) const {
    const Outcome outcome = spool("fit " + words);
    INFO(words, ": ", outcome.errors);
    REQUIRE(outcome.status == status);
    return ordered_json::parse(outcome.out);
  }

  Var a = parameter(scalar(0.0), "a");
  Var b = parameter(scalar(0.0), "b");
};

Verdict has(const ordered_json& result, const std::string& name, const std::string& field, double expected) {
  return near(number(result.at("parameters").at(name).at(field).get<double>()), expected, 1e-9);
}

}  // namespace

TEST_CASE_FIXTURE(LineShell, "fit reports, saves, logs and plots") {
  const ordered_json result = fit("line.json --data line.csv --residuals r -o out.json --log log.csv --plot fit.svg");
  CHECK(result["converged"] == true);
  CHECK(result["stop"] == "tolerance");
  CHECK(result["degrees_of_freedom"] == 3);
  CHECK(has(result, "a", "value", 1.4));
  CHECK(has(result, "b", "standard_error", std::sqrt(0.12)));
  CHECK(near(number(result["parameters"]["b"]["interval"][1]), 0.8 + 3.182446 * std::sqrt(0.12), 1e-6));
  CHECK(near(number(result["covariance"][0][1]), -0.24));
  CHECK(near(load(*this / "out.json").parameter("b"), 0.8));
  CHECK(contents(*this / "log.csv").starts_with("iteration,loss,a,b\n0,55,0,0\n1,"));
  for (const char* label : {">data<", ">fit<", ">95% band<", ">Residuals<"}) {
    CHECK(contains(contents(*this / "fit.svg"), label));
  }
}

TEST_CASE_FIXTURE(LineShell, "fit takes starts, bounds and fixed parameters") {
  const ordered_json bounded = fit("line.json --data line.csv --bounds b=:0.5,a=-1:");
  CHECK(has(bounded, "a", "value", 2));
  CHECK(bounded["at_bound"] == ordered_json{"b"});
  CHECK(bounded["parameters"]["b"]["standard_error"] == "NaN");

  const ordered_json fixed = fit("line.json --data line.csv --fix b=1 -o out.json");
  CHECK(has(fixed, "a", "value", 1));
  CHECK(fixed["parameters"].size() == 1);
  CHECK(near(load(*this / "out.json").parameter("b"), 1));

  const ordered_json unfinished = fit("line.json --data line.csv --start a=-2,b=3 --max-iterations 0", 1);
  CHECK(unfinished["stop"] == "max_iterations");
  CHECK(has(unfinished, "a", "value", -2));

  save_model("sum.json", [&](const Var&, const Var& y) { return a + b - y; });
  write("y.csv", "y\n1\n2\n4\n");
  CHECK(fit("sum.json --data y.csv")["unidentifiable"] == ordered_json{"a", "b"});
}

TEST_CASE_FIXTURE(LineShell, "fit weighs by sigmas and maps columns") {
  // The weighted mean is (1 + 6 / 4) / (1 + 1 / 4), with variance 1 / (1 + 1 / 4). Chi-squared is 5.
  write("two.csv", "time,level,noise\n0,1,1\n1,6,2\n");
  const std::string words = "line.json --data two.csv --column x=time --column y=level --fix b --sigma ";
  CHECK(has(fit(words + "noise"), "a", "value", 2));
  CHECK(has(fit(words + "noise"), "a", "standard_error", std::sqrt(0.8)));
  CHECK(has(fit(words + "noise --relative-sigma"), "a", "standard_error", 2));
  CHECK(has(fit(words + "3"), "a", "standard_error", 3 / std::sqrt(2)));
  check_fails("fit " + words + "time", 1, "line 2");

  const Var w = parameter(zeros({2}), "w");
  const auto plane = [&](const Var& x, const Var& y) { return matmul(x, w) - y; };
  save(trace(plane, {{"x", float32, {"n", 2}}, {"y", float32, {"n"}}}), *this / "plane.json");
  const ordered_json result = fit("plane.json --data two.csv --column x=time,noise --column y=level --start w=1:2");
  CHECK(near(number(result["parameters"]["w[0]"]["value"]), 4, 1e-5));
}

TEST_CASE_FIXTURE(LineShell, "fit takes a robust loss") {
  write("wild.csv", "x,y\n0,1\n0,2\n0,3\n0,100\n");
  const std::string words = "line.json --data wild.csv --fix b --robust ";
  // The outlier pulls with the scale, so 3 (a - 2) = 3. In one block with the others it is an ordinary square.
  const ordered_json result = fit(words + "huber:3");
  CHECK(has(result, "a", "value", 3));
  CHECK(near(number(result["loss"]), 5 + 2 * 3 * 97 - 9, 1e-9));
  CHECK(near(number(result["sum_of_squares"]), 5 + 97 * 97, 1e-9));
  CHECK(has(fit(words + "huber:1.5 --sigma 2"), "a", "value", 3));
  CHECK(has(fit(words + "soft_l1 --block 4"), "a", "value", 26.5));
  CHECK(near(number(fit(words + "cauchy")["parameters"]["a"]["value"]), 2, 1e-2));
  check_fails("fit " + words + "tukey", 2, "\"tukey\"");
  check_fails("fit " + words + "huber:0", 2, "scale");
  check_fails("fit " + words + "huber --block 3", 1, "4 residuals");
  check_fails("fit line.json --data wild.csv --block 2", 2, "--robust");
}

TEST_CASE_FIXTURE(LineShell, "a large fit gives the errors that are asked for") {
  std::string table = "x,y\n";
  for (int row = 0; row < 600; ++row) table += fmt::format("{},{}\n", row, row % 2);
  write("long.csv", table);
  const Var shifts = parameter(zeros({600}, float64), "shifts");
  save_model("wide.json", [&](const Var& x, const Var& y) { return concat({a + shifts - y, shifts + 0 * x}); });
  const ordered_json plain = fit("wide.json --data long.csv");
  CHECK(has(plain, "shifts[1]", "value", 0.25));
  CHECK(!plain["parameters"]["a"].contains("standard_error"));
  CHECK(plain["covariance"].empty());

  const ordered_json chosen = fit("wide.json --data long.csv --sigma 1 --errors a");
  CHECK(has(chosen, "a", "standard_error", std::sqrt(2.0 / 600)));
  CHECK(near(number(chosen["covariance"][0][0]), 2.0 / 600, 1e-9));
  CHECK(!chosen["parameters"]["shifts[0]"].contains("interval"));
  check_fails("fit wide.json --data long.csv --fix a --errors a", 1, "not being fitted");

  save_model("exact.json", [&](const Var& x, const Var& y) { return shifts - x - y; });
  fit("exact.json --data long.csv --plot fit.svg");
  CHECK(contains(contents(*this / "fit.svg"), ">fit<"));
}

TEST_CASE_FIXTURE(LineShell, "fit skips and counts missing observations") {
  write("gaps.csv", "x,y\n0,1\n1,3\n7,\n2,2\nNA,9\n3,5\n4,4\n");
  check_fails("fit line.json --data gaps.csv", 1, "line 6");
  const ordered_json result = fit("line.json --data gaps.csv --skip-missing --plot fit.svg");
  CHECK(result["rows"] == 5);
  CHECK(result["skipped"] == 2);
  CHECK(has(result, "b", "value", 0.8));

  // A row with no observation still drives a recurrence, and one with no driver is removed from it.
  save_model("total.json", [&](const Var& x, const Var& y) { return b * cumsum(x) - y; });
  write("unobserved.csv", "x,y\n1,2\n5,\n1,14\n");
  write("undriven.csv", "x,y\n1,2\n,9\n1,4\n");
  CHECK(has(fit("total.json --data unobserved.csv --skip-missing"), "b", "value", 2));
  CHECK(has(fit("total.json --data undriven.csv --skip-missing"), "b", "value", 2));
}

TEST_CASE_FIXTURE(LineShell, "fit and train say which rows they leave out") {
  write("summed.csv", contents(*this / "line.csv") + "Summe,15,\n");
  CHECK(has(fit("line.json --data summed.csv"), "b", "value", 0.8));
  for (const std::string words : {"fit line.json", "train line.json --quiet --epochs 1 -o out.json"}) {
    const Outcome outcome = spool(words + " --data summed.csv");
    CHECK(outcome.status == 0);
    CHECK(contains(outcome.errors, "summed.csv: left out line 7, holding the sums"));
  }
}

TEST_CASE_FIXTURE(LineShell, "fit checks where it will write before it starts") {
  const std::string words = "fit line.json --data line.csv ", data = contents(*this / "line.csv");
  check_fails(words + "--log ./line.csv", 2, "--data and --log are both");
  check_fails(words + "-o line.csv", 2, "--data and -o are both");
  check_fails(words + "--plot line.json", 2, "the graph and --plot are both");
  CHECK(contents(*this / "line.csv") == data);
  check_fails(words + "--log log.csv --plot absent/fit.svg", 1, "folder does not exist");
  fs::create_symlink("out.json", *this / "link.csv");
  check_fails(words + "--log link.csv -o out.json", 2, "-o and --log are both");
  fs::create_hard_link(*this / "line.csv", *this / "same.csv");
  check_fails(words + "--log same.csv", 2, "--data and --log are both");
  fs::permissions(write("kept", "old"), fs::perms::owner_read);
  for (const std::string outputs : {"--log log.csv -o kept", "--log log.csv --plot kept", "--log kept"}) {
    check_fails(words + outputs, 1, "kept: it is read-only");
  }
  CHECK(contents(*this / "kept") == "old");
  CHECK_FALSE(names().contains("log.csv"));
  CHECK(has(fit("line.json --data line.csv -o line.json --log /dev/null"), "b", "value", 0.8));
}

TEST_CASE_FIXTURE(LineShell, "fit names what is wrong") {
  const std::string words = "fit line.json --data line.csv ";
  check_fails("fit line.json", 2, "--data");
  check_fails(words + "--start a=one", 2, "\"one\"");
  check_fails(words + "--start a=+-1", 2, "+-1");
  check_fails(words + "--bounds a=1", 2, "LO:HI");
  check_fails(words + "--level 95", 2, "--level");
  check_fails(words + "--x x", 2, "--plot");
  check_fails(words + "--residuals rr", 1, "\"rr\"");
  check_fails(words + "--fix c", 1, "\"c\"");
  check_fails(words + "--fix a,b", 1, "no parameters");
  check_fails(words + "--start a=1:2", 1, "2 values");
  check_fails(words + "--bounds a=1:2", 1, "a starts at 0");
  check_fails(words + "--column z=x", 1, "\"z\"");
  check_fails(words + "--column x=time", 1, "\"time\"");
  check_fails(words + "--column x=note", 1, "line 2");
  check_fails(words + "--plot fit.svg --y z", 1, "\"z\"");
  save_model("log.json", [&](const Var& x, const Var& y) { return a + log(3 - x) - y; });
  check_fails("fit log.json --data line.csv", 1, "line 5");
}

#endif
