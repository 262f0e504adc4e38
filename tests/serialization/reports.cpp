// The program's logs and plots.
#ifdef SPOOL_PROGRAM

#include "cli/csv_log.hpp"
#include "cli/plot.hpp"
#include "scratch.hpp"

using namespace spool;
using namespace spool::cli;
using namespace spool::testing;

TEST_CASE_FIXTURE(Scratch, "a log reads back exactly") {
  const fs::path path = *this / "log.csv";
  const std::vector<std::string> columns{"step", "loss, \"mean\""};
  CsvLog log(path, columns);
  log.add({1, 1.0 / 3});
  log.add({2, NAN});
  const Table table = Table::load(path);
  CHECK(table.column("step").to_vector() == Numbers{1, 2});
  CHECK(table.column(columns[1], float64, Missing::nan).at({0}) == 1.0 / 3);
  CHECK_REFUSES(CsvLog(path, {"other"}).add({1, 2}), "a row has 2");
  CHECK(contents(path) == "other\n");
  CHECK_REFUSES(CsvLog(*this / "absent/log.csv", columns), "cannot write");
}

TEST_CASE_FIXTURE(Scratch, "a plot has round ticks, gaps and escaped text, whatever it is given") {
  const auto plot = [&](const Series& series) {
    write_plot(*this / "plot.svg", {{"a < b & \xFF\x01é", "x", "y", {series}}});
    return contents(*this / "plot.svg");
  };
  const std::string svg = plot({"</text>", {0, 1, 2, 3}, {0, 1, NAN, 0.5}});
  CHECK(contains(svg, ">a &lt; b &amp; \uFFFD\uFFFDé<"));
  CHECK(contains(svg, ">&lt;/text&gt;<"));
  CHECK(contains(svg, ">0.2<"));
  CHECK(contains(svg, "\"M110 300.75h0L310 63.25M710 182h0\""));
  for (const Numbers& values : {Numbers{}, {7}, {0, 0}, {-1.7e308, 1.7e308}, {5e-324, 1e-323}, {1, 1 + 1e-15}}) {
    const std::string odd = plot({"", values, values, true});
    CHECK(odd.find("nan") == std::string::npos);
    CHECK(odd.find("inf") == std::string::npos);
  }
  CHECK_REFUSES(plot({"uneven", {1}, {}}), "uneven");
}

#endif
