// Tensor files, IDX and CSV. fixtures/make_arrays.py has NumPy and PyTorch write the files that are read here.
#include <zlib.h>

#include "scratch.hpp"
#include "text/encoding.hpp"

using namespace spool;
using namespace spool::testing;
using namespace std::string_literals;

namespace {

const fs::path kFixtures = SPOOL_FIXTURES;

void check_same(const NamedTensors& actual, const NamedTensors& expected) {
  REQUIRE(actual.size() == expected.size());
  for (const auto& named : expected) {
    INFO(named.first);
    CHECK(near(actual.at(named.first), named.second, 0));
  }
}

std::string gzipped(const std::string& bytes) {
  const Scratch folder;
  gzFile file = gzopen((folder / "file.gz").string().c_str(), "wb");
  gzwrite(file, bytes.data(), static_cast<unsigned>(bytes.size()));
  gzclose(file);
  return contents(folder / "file.gz");
}

Tensor read_idx(const std::string& bytes) { return load_idx(Scratch().write("data.idx", bytes)); }
Table read_csv(const std::string& text) { return Table::load(Scratch().write("data.csv", text)); }
Numbers column_x(const std::string& text) { return read_csv(text).column("x").to_vector(); }

const std::string kTwoByThree = "\0\0\x08\x02\0\0\0\x02\0\0\0\x03\1\2\3\4\5\xFF"s;

}  // namespace

TEST_CASE("tensor files: what NumPy and PyTorch write") {
  NamedTensors expected{{"layer/wéight", matrix<float>({{0, 1, 2}, {3, 4, 5}})},
                        {"half", tensor<float>({-2.5, 65504})},
                        {"bytes", tensor<std::int32_t>({0, 255})},
                        {"mask", tensor<bool>({true, false})},
                        {"step", scalar<std::int64_t>(7)}};
  check_same(load_tensors(kFixtures / "numpy_stored.npz"), expected);
  check_same(load_tensors(kFixtures / "numpy_deflated.npz"), expected);
  expected["brain"] = tensor<float>({-1.5, 0x1p100});
  check_same(load_tensors(kFixtures / "torch.safetensors"), expected);

  const Scratch folder;
  save_npy(expected["layer/wéight"], folder / "matrix.npy");
  CHECK(contents(folder / "matrix.npy") == contents(kFixtures / "numpy_matrix.npy"));
}

TEST_CASE("tensor files: every type and layout comes back") {
  const Scratch folder;
  const NamedTensors tensors{{"large", noise(1, {300, 400}).value()},
                             {"view \"1\"", matrix<float>({{1, 2, 3}, {4, 5, 6}}).transposed({1, 0})},
                             {"empty", zeros({0, 2}, int32)},
                             {"key", scalar<std::int64_t>(INT64_MIN)},
                             {"mask.npy", tensor<bool>({true, false, true})}};
  for (const NamedTensors& saved : {tensors, NamedTensors()}) {
    for (const char* name : {"a.safetensors", "a.npz", "small.npz"}) {
      save_tensors(saved, folder / name, {.compress = name[0] == 's'});
      check_same(load_tensors(folder / name), saved);
    }
    if (!saved.empty()) CHECK(fs::file_size(folder / "small.npz") < fs::file_size(folder / "a.npz"));
  }
  CHECK(folder.names().size() == 3);
}

TEST_CASE("tensor files: a refused save leaves the old file") {
  const Scratch folder;
  const fs::path path = folder.write("a.safetensors", "old");
  CHECK_REFUSES(save_tensors({{"w", Tensor()}}, path), "a.safetensors", "\"w\"", "no value");
  CHECK_REFUSES(save_tensors({{"__metadata__", ones({})}}, path), "__metadata__");
  CHECK_REFUSES(save_tensors({}, path, {.compress = true}), ".npz");
  CHECK_REFUSES(save_tensors({{"\xFF", ones({})}}, folder / "a.npz"), "UTF-8");
  CHECK_REFUSES(save_tensors({}, folder / "a.pt"), ".safetensors or .npz");
  CHECK_REFUSES(save_npy(ones({}), folder / "absent/a.npy"), "cannot write");
  CHECK(contents(path) == "old");
  CHECK(folder.names().size() == 1);
}

TEST_CASE("tensor files: damage to an archive never changes a value") {
  const Scratch folder;
  const Tensor values = tensor<double>({1, 2, 3});
  for (const bool compress : {false, true}) {
    save_tensors({{"w", values}}, folder / "good.npz", {compress});
    const std::string good = contents(folder / "good.npz");
    for (std::size_t at = 0; at < good.size(); ++at) {
      std::string bad = good;
      bad[at] ^= '\x81';
      const auto check_values = [&] {
        CHECK(near(load_tensors(folder.write("bad.npz", bad)).at("w"), values, 0));
        throw Error("bad.npz is damaged where it does no harm");
      };
      CHECK_REFUSES(check_values(), "bad.npz");
    }
    CHECK_REFUSES(load_tensors(folder.write("cut.npz", good.substr(0, 150))), "cut.npz", "cut short");
  }
  CHECK_REFUSES(load_tensors(kFixtures / "numpy_matrix.npy"), "this is an .npy file");
}

TEST_CASE("idx: plain, gzipped and wide") {
  const Tensor expected = matrix<std::int32_t>({{1, 2, 3}, {4, 5, 255}});
  const Scratch folder;
  folder.write("packed.gz", gzipped(kTwoByThree));
  CHECK(near(load_idx(folder / "packed"), expected));
  CHECK(near(read_idx(kTwoByThree), expected));
  CHECK(near(read_idx(gzipped(kTwoByThree.substr(0, 7)) + gzipped(kTwoByThree.substr(7))), expected));
  CHECK(near(read_idx("\0\0\x0D\x01\0\0\0\x01\x3F\xC0\0\0"s), tensor<float>({1.5})));
}

TEST_CASE("idx: bad files") {
  const std::string packed = gzipped(kTwoByThree);
  CHECK_REFUSES(load_idx(Scratch() / "absent"), "cannot read", "absent");
  CHECK_REFUSES(read_idx("<html>"), "data.idx", "not an IDX file");
  CHECK_REFUSES(read_idx(kTwoByThree.substr(0, 7)), "inside its header");
  CHECK_REFUSES(read_idx(kTwoByThree.substr(0, 15)), "3 bytes follow");
  CHECK_REFUSES(read_idx(gzipped(kTwoByThree + "more")), "more data");
  CHECK_REFUSES(read_idx(gzipped("\0\0\x08\x01\x7f\xff\xff\xff"s)), "holds less");
  CHECK_REFUSES(read_idx(gzipped(kTwoByThree.substr(0, 15))), "holds less");
  CHECK_REFUSES(read_idx(gzipped("\0\0\x08\x02\x7f\xff\xff\xff\0\0\1\0"s)), "--limit memory");
  CHECK_REFUSES(read_idx("\0\0\x08\x02"s + std::string(8, '\xff')), "too many elements");
  CHECK_REFUSES(read_idx(packed.substr(0, packed.size() - 3)), "cut short");
  CHECK_REFUSES(read_idx(std::string(packed).replace(packed.size() - 8, 4, "none")), "damaged");
}

TEST_CASE("UTF-16 of either byte order becomes UTF-8") {
  const std::string expected = "a\u00E9\u20AC\U0001F600";
  CHECK(detail::as_utf8("\xFF\xFE\x61\x00\xE9\x00\xAC\x20\x3D\xD8\x00\xDE"s) == expected);
  CHECK(detail::as_utf8("\xFE\xFF\x00\x61\x00\xE9\x20\xAC\xD8\x3D\xDE\x00"s) == expected);
  for (const std::string& cut : {"\x61"s, "\x3D\xD8"s, "\x3D\xD8\x61\x00"s, "\x00\xDE"s}) {
    CHECK_REFUSES(detail::as_utf8("\xFF\xFE" + cut), "damaged");
  }
}

TEST_CASE("csv: one table, as people save it") {
  std::string utf16 = "\xFF\xFE";
  for (const char c : "x\ty\r\n1.5\t2\r\n-2000\t4\r\n"s) utf16 += {c, '\0'};
  for (const std::string& text : std::vector<std::string>{
           "x,y\n1.5,2\n-2000,4\n",
           "\xEF\xBB\xBFx,y\r\n1.5,2\r\n-2e3,4",
           "x,y\r+1.5,2\r\u22122000,4\r",
           utf16,
           "\"x\",\"y\"\n\"1.5\", \"2\" \n\"-2,000.0\",4\n",
           "x;y\n1,5;2\n-2.000,0;4\n",
           "sep=;\nx;y\n1.5;2\n-2000;4\n",
           "x\ty\n1,5\t2\n-2000\t4\n",
           "  x    y\n1.5    2 \n-2000  4\n",
           "# x y\n1.5 2\n-2000 4\n",
           "# x,y\n1.5,2\n# checked\n-2000,4\n",
           "Run 7\nx,y\n1.5,2\n-2000,4\n",
           "Run; the last,\n,\nRate,100\nx,y\n1.5,2\n-2000,4\n",
           "Author,Ann\n\nx,y\n1.5,2\n-2000,4\n",
           "\n X , Y \n1.5,2\n\n  \n,\n-2000,4\n\n",
           ",y,2024,x,note,\n0,2,5,1.5,\"a, \"\"b\"\";\nc\",\n1,4,6,-2000\n",
       }) {
    INFO(text);
    const Table table = read_csv(text);
    CHECK(table.rows() == 2);
    CHECK(table.column("x").to_vector() == Numbers{1.5, -2000});
    CHECK(table.column("y").to_vector() == Numbers{2, 4});
  }
  CHECK(column_x("x\n1,5\n2,25\n") == Numbers{1.5, 2.25});
  CHECK(column_x("x,y\n").empty());
}

TEST_CASE("csv: names, lines, types and missing cells") {
  const Table table = read_csv("Title\n\nt,T,note,n,\n1,NA,\"two\nlines\",9007199254740993,\n\n0,,,2.0,\n");
  CHECK(table.names() == std::vector<std::string>{"t", "T", "note", "n"});
  CHECK((table.has("Note") && !table.has("notes") && !table.has("")));
  CHECK(Shape{table.line_of(0), table.line_of(1)} == Shape{4, 7});
  CHECK(table.column("t", boolean).to_vector<bool>() == std::vector<bool>{true, false});
  CHECK(table.column("n", int64).to_vector<std::int64_t>() == std::vector<std::int64_t>{9007199254740993, 2});
  CHECK(std::isnan(table.column("T", float32, Missing::nan).at({1})));
  CHECK_REFUSES(table.column("T"), "data.csv: line 4, column \"T\"", "missing");
  CHECK_REFUSES(table.column("T", int64, Missing::nan), "missing");
  CHECK_REFUSES(table.column("note", float64, Missing::nan), "line 4", "not a number");
  CHECK_REFUSES(table.column("n", int32), "does not fit int32");
  CHECK_REFUSES(table.column("nose"), "no column \"nose\"", "did you mean \"note\"", "line 3");
  CHECK_REFUSES(table.line_of(2), "no row 2");
  CHECK_REFUSES(read_csv("x\n1.5\n").column("x", int32), "whole");
  CHECK_REFUSES(read_csv("x\n1e39\n").column("x", float32), "does not fit float32");
  CHECK_REFUSES(column_x("x\n1e999\n"), "does not fit float64");
}

TEST_CASE("csv: what could be read two ways is settled by the file, or refused") {
  CHECK(column_x("x,y\n1.234,1\n") == Numbers{1.234});
  CHECK(column_x("x;y\n1,234;1\n") == Numbers{1.234});
  CHECK(column_x("x;y\n1.234;0.5\n") == Numbers{1.234});
  CHECK(column_x("x\ty\n1,234\t1\n2,5\t1\n") == Numbers{1.234, 2.5});
  CHECK(column_x("x\ty\n1,234\t1\n2,000.5\t1\n") == Numbers{1234, 2000.5});
  CHECK_REFUSES(column_x("x;y\n1.234;1\n"), "line 2", "ambiguous", "1234", "1.2340");
  CHECK_REFUSES(column_x("x,y\n\"1,234\",0.5\n"), "ambiguous");
  CHECK_REFUSES(column_x("x;y\n1,5;1\n2.5;1\n"), "line 3", "decimal point");
  CHECK_REFUSES(column_x("x,y\n1,5,2,5\n"), "line 2 has 4 cells");
  CHECK_REFUSES(column_x("x,y,z\n1,2,3\n1,3\n"), "line 3 has 2 cells");
  CHECK_REFUSES(column_x("name,x\nAnn Lee,1\nBo Ek,2\nend\n"), "line 4 has 1 cell");
  CHECK_REFUSES(column_x("X,y,X\n1,2,3\n"), "columns 1 and 3");
  CHECK_REFUSES(column_x("x,y\ns,m\n1,2\n"), "line 2", "\"s\" is not a number");
  CHECK_REFUSES(column_x("Run 7,Ann\nx,y\n1,2\n"), "if line 2 is the header");
  CHECK_REFUSES(column_x("id,x\na,1\nb,2\nTotal,3\n"), "line 4", "summary");
  CHECK_REFUSES(column_x("x,note\n1,\"5 in\n2,\"6 in\n3,a\n"), "line 2", "quote");
  CHECK_REFUSES(column_x("1,2\n3,4\n"), "add a header");
  CHECK_REFUSES(column_x(""), "data.csv", "no header");
  CHECK_REFUSES(column_x("PK\3\4\0\0"s), "not text");
}
