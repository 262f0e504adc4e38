// The IDX files that MNIST and Fashion-MNIST come in.
#pragma once

#include <cstdint>
#include <filesystem>
#include <vector>

struct IdxArray {
  std::vector<std::int64_t> shape;
  std::vector<std::uint8_t> bytes;
};

/// Reads an array of unsigned bytes with `rank` axes from `path`, or else from `path`.gz. Either may be gzipped.
/// Throws std::runtime_error, naming the file and the fault.
IdxArray read_idx(const std::filesystem::path& path, int rank);
