#define DOCTEST_CONFIG_IMPLEMENT_WITH_MAIN
#include "idx.hpp"

#include <doctest/doctest.h>
#include <zlib.h>

#include <fstream>
#include <string>

using namespace std::string_literals;

namespace {

const std::string kTwoByThree = "\0\0\x08\x02\0\0\0\x02\0\0\0\x03"s + "abcdef";

void write_plain(const std::string& path, const std::string& bytes) { std::ofstream(path, std::ios::binary) << bytes; }

void write_gzipped(const std::string& path, const std::string& bytes) {
  gzFile file = gzopen(path.c_str(), "wb");
  gzwrite(file, bytes.data(), static_cast<unsigned>(bytes.size()));
  gzclose(file);
}

}  // namespace

TEST_CASE("plain and gzipped files read alike") {
  write_plain("plain.idx", kTwoByThree);
  write_gzipped("packed.idx.gz", kTwoByThree);
  for (const char* path : {"plain.idx", "packed.idx"}) {
    const IdxArray array = read_idx(path, 2);
    CHECK(array.shape == std::vector<std::int64_t>{2, 3});
    CHECK(array.bytes == std::vector<std::uint8_t>{'a', 'b', 'c', 'd', 'e', 'f'});
  }
}

TEST_CASE("a bad file is refused with its name and its fault") {
  const auto read = [](const std::string& bytes, int rank) {
    write_plain("bad.idx", bytes);
    return read_idx("bad.idx", rank);
  };
  const std::string huge = "\0\0\x08\x02\x7f\xff\xff\xff\x7f\xff\xff\xff"s;
  CHECK_THROWS_WITH(read_idx("absent.idx", 2), "absent.idx is missing, with or without .gz");
  CHECK_THROWS_WITH(read("<html>", 2), "bad.idx is not an IDX file of unsigned bytes");
  CHECK_THROWS_WITH(read(kTwoByThree, 3), "bad.idx has rank 2, not 3");
  CHECK_THROWS_WITH(read(kTwoByThree.substr(0, 15), 2), "bad.idx ends too early");
  CHECK_THROWS_WITH(read(kTwoByThree + "g", 2), "bad.idx has more data than its header declares");
  CHECK_THROWS_WITH(read(huge, 2), "bad.idx ends too early");
  CHECK_THROWS_WITH(read("\0\0\x08\x02"s + std::string(8, '\xff'), 2), "bad.idx declares too many elements");
}

TEST_CASE("a wrong gzip checksum is noticed") {
  write_gzipped("damaged.idx", kTwoByThree);
  std::fstream("damaged.idx", std::ios::in | std::ios::out | std::ios::binary).seekp(-8, std::ios::end) << "none";
  CHECK_THROWS_WITH(read_idx("damaged.idx", 2), "damaged.idx has damaged gzip data");
}
