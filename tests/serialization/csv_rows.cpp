// Which lines of a CSV file are rows: comments, empty lines, separators and totals.
#include "scratch.hpp"

using namespace spool;
using namespace spool::testing;

namespace {

Numbers csv_y(const std::string& text) { return Table::from_csv(text).column("y").to_vector(); }

// NaN becomes -1, so that the results compare.
Numbers csv_y_with_gaps(const std::string& text) {
  Numbers values = Table::from_csv(text).column("y", float64, Missing::nan).to_vector();
  for (double& value : values) value = std::isnan(value) ? -1 : value;
  return values;
}

void check_csv(const std::string& text, const Numbers& y, const std::string& notice = {}) {
  INFO(text);
  CHECK(csv_y(text) == y);
  const std::vector<std::string> notices = Table::from_csv(text).notices();
  REQUIRE(notices.size() == (notice.empty() ? 0 : 1));
  if (!notice.empty()) CHECK(contains(notices[0], notice));
}

}  // namespace

TEST_CASE("csv: a row that starts with # is data") {
  check_csv("token,y\nplay,10\n##ing,20\n##ed,30\nthe,40\n", {10, 20, 30, 40});
  check_csv("token\ty\n##ing\t1\n#\t5\n##\t7\n#fff\t2\n", {1, 5, 7, 2});
  check_csv("token y\n##ing 1\n##ed 5\n", {1, 5});
  check_csv("item,y\n\"# 1\",4\nother,9\n\"# 2\",6\n", {4, 9, 6});
  check_csv("item,y\n# 1,4\n# 2,6\n", {4, 6});
  CHECK(Table::from_csv("token\nplay\n##ing\n#\n\"# 1\"\n").rows() == 4);
  CHECK(Table::from_csv("\"# of items\",y\n1,2\n").has("# of items"));
  CHECK_REFUSES(csv_y("y\n1\n####\n2\n"), "line 3", "not a number");
  CHECK_REFUSES(csv_y("token,y\nplay,1\n##ing\n"), "line 3 has 1 cell");
  CHECK_REFUSES(csv_y("item,y\nfirst,4\n# 1,6\n"), "line 3", "comment", "quotes around \"# 1\"");
}

TEST_CASE("csv: comments are skipped, and a row that is commented out is reported") {
  check_csv("##format=2\n##by=Ann\n##at=9\nx,y\n# s,m\n1,2\n#\n## next, and last\n#####\n3,5\n", {2, 5});
  check_csv("# A comment\nx y\n1 2\n# checked twice\n3 5\n", {2, 5});
  check_csv("y\n1\n# checked\n#\n5\n", {1, 5});
  check_csv("site,y\n# -,m\nnorth,1\n# checked\nsouth,5\n", {1, 5});
  check_csv("x,y\n1,2\n# 2,90\n3,5\n", {2, 5}, "CSV: left out line 3, as commented out");
  check_csv("day,y\n2024-01-01,2\n# 2024-01-02,90\n2024-01-03,5\n", {2, 5}, "line 3");
}

TEST_CASE("csv: an empty line in a single column is a missing value") {
  for (const char* text : {"y\n1.5\n\"\"\n4.5\n", "y\n1.5\n\n4.5\n\n\n", "y\r\n1.5\r\n \r\n4.5", "y,\n1.5,\n,\n4.5,\n",
                           "y\n1,5\n\n4,5\n", "Title\n\ny\n1.5\nNA\n4.5\n"}) {
    INFO(text);
    CHECK(csv_y_with_gaps(text) == Numbers{1.5, -1, 4.5});
    CHECK_REFUSES(csv_y(text), "missing");
  }
  CHECK(csv_y_with_gaps("y\n\"\"\n2\n\"\"\n") == Numbers{-1, 2, -1});
  CHECK(csv_y_with_gaps("y\n\nNA\n2\n7\n") == Numbers{-1, -1, 2, 7});
  check_csv("y\r\r\n1\r\r\n5\r\r\n", {1, 5}, "double-spaced");
  check_csv("x,y\n1,2\n\n3,5\n,\n", {2, 5});
  check_csv("x,y\n1,2\n,\n3,5\n", {2, 5}, "line 3, with every cell empty");
}

TEST_CASE("csv: no row passes for a header, a note or part of a cell") {
  CHECK(csv_y_with_gaps("name,y\n\nAnn,NA\nBo,2\n") == Numbers{-1, 2});
  CHECK(csv_y_with_gaps("y,2024,note\n1,5,a\n,,why\n3,6,b\n") == Numbers{1, -1, 3});
  CHECK(csv_y_with_gaps("Run 7\n,y\n0,\n1,NA\n2,9\n") == Numbers{-1, -1, 9});
  check_csv("sep=,\ny\n1\n5\n", {1, 5});
  check_csv("name,y\nAnn,TRUE\n\nBo,FALSE\n", {1, 0});
  check_csv("y,note\n1,\"two, or\nthree, lines\"\n5,b\n", {1, 5});
  CHECK_REFUSES(csv_y("x,y\n1,2\nx,y,z\n1,2,3\n4,5,6\n7,8,9\n"), "lines 1 and 3", "headers");
  CHECK_REFUSES(csv_y("token\ty\na\t1\n\"\t5\nplay\t10\n\"\t3\n"), "line 3", "up to 5", "quote");
  CHECK_REFUSES(csv_y("y,note\n1,same\n2,\"\n7,\"\n"), "line 3", "quote");
}

TEST_CASE("csv: the separator is the one that cuts the rows as it does the header") {
  for (const char* text :
       {"tags,y\na;b,1\nc;d,5\n", "tags,y\na;b;c,1\n3;4;5,5\n", "tags,y\na\tb,1\nc\td,5\n", "tags;y\na,b;1\nc,d;5\n",
        "tags\ty\na;b,c\t1\nd;e,f\t5\n", "tags;all,y\na;b,1\nc;d,5\n", "Run 7, the last\nx;y\n1,5;1\n2,5;5\n",
        "length, m;y\n1,5;1\n2,5;5\n", "tags y\na;b 1\nc;d 5\n"}) {
    check_csv(text, {1, 5});
  }
  check_csv("tags,y\na;b,1\n", {1});
}

TEST_CASE("csv: totals are told by their sums, and reported") {
  const Numbers y{10, 20, 35, 41};
  const std::string sites = "site,x,y\nnorth,1.5,10\nsouth,2.5,20\neast,3.5,35\nwest,4.5,41\n";
  for (const char* last : {"All,12.0,106", "Gesamt,12,106", "合计,12,106", ",12,106", "Итого,12,106\n# Source: us"}) {
    check_csv(sites + last, y, "line 6, holding the sums");
  }
  check_csv("x,y\n1,10\n2,20\n3,35\n4,41\nSomme,106\n", y, "line 6");
  check_csv("x;y\n1,5;10\n2,25;20\n1.003,5;35\n4;41\nSumme;106\n", y, "line 6");
  check_csv(",day,y,share\n0,d1,10,0.3\n1,d2,20,0.5\n2,d3,35,0.1\n3,d4,41,0.7\n4,all days,106,0.46\n", y, "line 6");
  check_csv("x,y\n1,10\n2,20\n3,35\n4,41\nMittel,26.5\n", y, "line 6, holding the means");
  check_csv(sites + "Total,12,106\nMean,3,26.5\n", y, "lines 6, 7");
  check_csv(sites + "Mean,3,26.5\nTotal,12,106\n", y, "lines 6, 7");
  check_csv("site,x,y\nWorld,12,106\n" + sites.substr(9), y, "line 2");
  const std::string groups = "site,x,y\nnorth,1.5,10\nsouth,2.5,20\nPart,4,30\neast,3.5,35\nwest,4.5,41\nPart,8,76\n";
  check_csv(groups, y, "lines 4, 7");
  check_csv(groups + "Whole,12,106\n", y, "lines 4, 7, 8");
  // These were added before they were rounded.
  check_csv("id,y\ns1,33.33\ns2,33.33\ns3,33.33\nall,100.00\n", {33.33, 33.33, 33.33}, "line 5");
}

TEST_CASE("csv: a row that matches the others by chance is data") {
  for (const char* text : {"y\n1\n2\n3\n", "x,y\n10,1\n20,2\n30,3\n", "id,y\na,1\nb,2\nc,3\n",
                           "name,y\nAnn,1\nBob,2\nCarol,3\n", "id,x,y\ns1,5,1\ns2,7,2\ns3,12,3\n"}) {
    check_csv(text, {1, 2, 3});
  }
  check_csv("y\n5\n10\n15\n30\n", {5, 10, 15, 30});
  check_csv("y\n1\n2\n3\n1\n2\n3\n1\n2\n3\n", {1, 2, 3, 1, 2, 3, 1, 2, 3});
  check_csv("y\n-2\n-1\n1\n2\n0\n", {-2, -1, 1, 2, 0});
  check_csv("name,y\nAnn,31\nBob,52\nCy,40\nDi,41\n", {31, 52, 40, 41});
  check_csv("firm,y\nShell,5\nBP,7\nTotal,9\n", {5, 7, 9});
  check_csv("name,y\nAnn,12\nBob,25\nCy,37\nDi,20\nEd,9\n", {12, 25, 37, 20, 9});
}

TEST_CASE("csv: a row that could be totals or data is refused, until the file says") {
  for (const std::string text : {"name,y\nAnn,10\nBob,25\nCy,41\nDi,76\n", "x,y\n1.5,10\n2.7,25\n3.5,41\n7.7,76\n"}) {
    CHECK_REFUSES(csv_y(text), "line 5 holds the sums", "\"# no totals\"");
    check_csv(text + "# no totals\n", {10, 25, 41, 76});
    check_csv("# no totals\n" + text, {10, 25, 41, 76});
  }
  CHECK_REFUSES(csv_y("name,y\nAnn,10\nBob,20\nCy,35\nDi,41\nMean,26.5\n"), "line 6 holds the means");
  CHECK_REFUSES(csv_y("x,y\n1,10\n2,25\n3,41\nSum,76\nSD,15.5\n"), "line 5", "more lines follow");
}
