// What the readers of data files share: memory, streams and pipes, the limits, and files that change or lie.
#include <numeric>
#include <spool/file_limits.hpp>
#include <spool/names.hpp>

#include "files/compression.hpp"
#include "files/zip.hpp"
#include "filled_pipe.hpp"
#include "limited.hpp"
#include "runtime/buffer_pool.hpp"
#include "scratch.hpp"
#include "tensors/safetensors.hpp"

using namespace spool;
using namespace spool::testing;
using namespace std::string_literals;

namespace {

std::string zipped(const std::map<std::string, std::string>& members, bool compress) {
  detail::ZipWriter archive;
  for (const auto& member : members) archive.add(member.first, member.second, compress);
  return std::move(archive).finish().joined();
}

std::string with_header(const std::string& header, const std::string& data) {
  return bytes_of<std::uint64_t>({header.size()}) + header + data;
}

std::string byte_array(std::size_t count) {
  return npy("'|u1'", fmt::format("({},)", count), std::string(count, '\7'));
}

}  // namespace

TEST_CASE("data files: memory, streams and pipes give what a path does") {
  const Tensor expected = tensor<std::int32_t>({7, 7});
  const std::string array = byte_array(2), idx = "\0\0\x08\x01\0\0\0\x02\7\7"s, csv = "w\n7\n7\n";
  CHECK(near(from_npy(array), expected));
  CHECK(near(load_npy(FilledPipe(array).path()), expected));
  CHECK(near(from_idx(idx), expected));
  CHECK(near(load_idx(FilledPipe(idx).path()), expected));
  CHECK(near(Table::from_csv(csv).column("w", int32), expected));
  CHECK(near(Table::load(FilledPipe(csv).path()).column("w", int32), expected));
  CHECK(near(std::get<Table>(load_data_file(FilledPipe(csv).path())).column("w", int32), expected));
  for (const std::string& bytes : {zipped({{"w.npy", array}}, false), zipped({{"w.npy", array}}, true),
                                   detail::encode_safetensors({{"w", expected}}).joined()}) {
    std::istringstream stream(bytes);
    stream.exceptions(std::ios::failbit);
    CHECK(near(tensors_from_bytes(read_stream(stream)).at("w"), expected));
    CHECK(near(load_tensors(FilledPipe(bytes).path()).at("w"), expected));
    CHECK(near(std::get<NamedTensors>(load_data_file(FilledPipe(bytes).path())).at("w"), expected));
  }
  CHECK_REFUSES(Table::from_csv("x\n1\nno\n", "upload").column("x"), "upload: line 3");
  CHECK_REFUSES(from_npy({}), "not an .npy file");
  CHECK_REFUSES(tensors_from_bytes({}), "cut short");
  std::ifstream absent(Scratch() / "absent");
  CHECK_REFUSES(read_stream(absent), "never opened");
}

TEST_CASE("data files: a tensor that is not wanted may be of any type") {
  const std::string archive = zipped({{"w.npy", byte_array(2)},
                                      {"classes.npy", npy("'<U1'", "(1,)", "a\0\0\0"s)},
                                      {"notes.npy", npy("'|O'", "()", "pickle")},
                                      {"README", "text"}},
                                     true);
  const std::string safetensors = with_header(R"({"w": {"dtype": "U8", "shape": [2], "data_offsets": [0, 2]},
      "classes": {"dtype": "F8_E4M3", "shape": [1], "data_offsets": [2, 3]}})",
                                              "\7\7\7");
  for (const std::string& bytes : {archive, safetensors}) {
    const auto read = [&](const std::string& name) {
      return std::get<NamedTensors>(load_data_file(FilledPipe(bytes).path(), std::set{name}));
    };
    CHECK(near(read("w").at("w"), tensor<std::int32_t>({7, 7})));
    CHECK(read("w").contains("classes"));
    CHECK_REFUSES(read("classes"), "classes");
  }
}

TEST_CASE("npy: a large array in Fortran order and big-endian") {
  const Shape shape{37, 5, 101};
  std::string bytes;
  for (int k = 0; k < shape[2]; ++k) {
    for (int j = 0; j < shape[1]; ++j) {
      for (int i = 0; i < shape[0]; ++i) {
        const auto position = (i * shape[1] + j) * shape[2] + k;
        bytes += {static_cast<char>(position >> 8), static_cast<char>(position)};
      }
    }
  }
  std::vector<std::int32_t> positions(bytes.size() / 2);
  std::iota(positions.begin(), positions.end(), 0);
  for (const char version : {1, 2, 3}) {
    CHECK(near(from_npy(npy("'>u2'", "(37, 5, 101)", bytes, true, version)), tensor(positions, shape), 0));
  }
  CHECK_REFUSES(from_npy(npy("'|O'", "(1,)", "pickle")), "pickled Python objects");
}

TEST_CASE("data files: the limit on memory counts what is unpacked and widened") {
  const Limited limited(&FileLimits::memory, 1000);
  const std::string half = byte_array(130);
  CHECK(from_npy(byte_array(250)).size() == 250);
  CHECK_REFUSES(from_npy(byte_array(251)), "1000 bytes", "--limit memory");
  CHECK_REFUSES(from_idx("\0\0\x08\x01\0\0\x01\0"s + std::string(256, '\0')), "1000 bytes");
  CHECK(tensors_from_bytes(zipped({{"a", half}}, true)).size() == 1);
  CHECK_REFUSES(tensors_from_bytes(zipped({{"a", half}, {"b", half}}, true)), "member \"b\"", "1000 bytes");
  CHECK_REFUSES(tensors_from_bytes(with_header(R"({"a": {"dtype": "F16", "shape": [251], "data_offsets": [0, 502]}})",
                                               std::string(502, '\0'))),
                "tensor \"a\"", "1000 bytes");
  CHECK_REFUSES(Table::from_csv("a" + std::string(200, ',')), "the table", "1000 bytes");
  const std::string large(1001, '1');
  CHECK_REFUSES(load_tensors(Scratch().write("large.npz", large)), "large.npz", "1000 bytes");
  CHECK_REFUSES(Table::load(FilledPipe(large).path()), "1000 bytes");
}

TEST_CASE("data files: the limit on rank") {
  const Limited limited(&FileLimits::rank, 2);
  CHECK(from_npy(npy("'|u1'", "(1, 1)", "x")).rank() == 2);
  CHECK_REFUSES(from_npy(npy("'|u1'", "(1, 1, 1)", "x")), "2 axes");
  CHECK_REFUSES(from_idx("\0\0\x08\x03\0\0\0\1\0\0\0\1\0\0\0\1x"s), "2 axes");
  CHECK_REFUSES(
      tensors_from_bytes(with_header(R"({"a": {"dtype": "U8", "shape": [1, 1, 1], "data_offsets": [0, 1]}})", "x")),
      "tensor \"a\"", "2 axes");
}

TEST_CASE("data files: tensors may not share their bytes") {
  CHECK_REFUSES(tensors_from_bytes(with_header(R"({"a": {"dtype": "U8", "shape": [2], "data_offsets": [0, 2]},
                                                   "b": {"dtype": "U8", "shape": [2], "data_offsets": [1, 3]}})",
                                               "xyz")),
                R"("a" and "b" overlap)");
  // The second entry of the directory gets the offset of the first, which is the last of its fields.
  std::string archive = zipped({{"a", byte_array(1)}, {"b", byte_array(1)}}, false);
  archive.replace(archive.find("PK\6\6") - 8, 8, 8, '\0');
  archive[archive.rfind('b')] = 'a';
  CHECK_REFUSES(tensors_from_bytes(archive), "overlaps member");
}

TEST_CASE("data files: a false size in an archive is found before it is allocated") {
  const std::string packed = detail::deflated(bytes_of(noise(1, {50'000}).value().to_vector<float>()));
  for (const std::uint64_t size : {std::uint64_t{1} << 27, std::uint64_t{1} << 35}) {
    CHECK_REFUSES(detail::check_inflated_size(detail::FileBytes(packed), detail::CompressedFormat::deflate, size),
                  "holds less");
  }
}

TEST_CASE("data files: one that shrinks while it is read is an error") {
  const Scratch folder;
  save_tensors({{"w", ones({10'000})}}, folder / "a.safetensors");
  const auto file = detail::FileBytes::open(folder / "a.safetensors");
  fs::resize_file(folder / "a.safetensors", 5000);
  CHECK_REFUSES(detail::decode_safetensors(file), "tensor \"w\"", "shrank");
}

TEST_CASE("weights are rounded up by at most an eighth in memory") {
  using namespace detail::recycling;
  for (SizeClass last = classify(1); last.bytes < kMaxBufferBytes;) {
    const SizeClass next = classify(last.bytes + 1);
    REQUIRE(next.index == last.index + 1);
    CHECK(classify(next.bytes).index == next.index);
    CHECK(next.bytes - last.bytes <= std::max<std::size_t>(last.bytes / 8, 64));
    last = next;
  }
}

TEST_CASE("csv: letter case in other alphabets") {
  const Table table = Table::from_csv("ВРЕМЯ;HÖHE;Łuk;Δ;δ\n1;2;3;4;5\n");
  int expected = 0;
  for (const char* name : {"время", "höhe", "łUK", "Δ", "δ"}) CHECK(table.column(name).item() == ++expected);
  CHECK(case_folded("×\xC4") == "×\xC4");
}
