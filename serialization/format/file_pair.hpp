// A graph file or an ONNX model, and the side file that holds its large tensors.
//
// A side file's name holds a hash of its contents, so new tensors never overwrite those that the old graph needs.
// Renaming the main file into place is then the one step that switches from the old pair to the new.
#pragma once

#include <filesystem>

#include "files/contents.hpp"
#include "runtime/function_ref.hpp"

namespace spool::detail {

struct FilePair {
  Contents main;
  /// Both are empty if there is no side file.
  Contents side;
  std::string side_name;
};

/// The hash that goes into a side file's name.
std::string hash_of(const Contents& side);

/// Writes what `encode` gives for the main file's name, and removes the side files that this leaves unused.
void save_pair(const std::filesystem::path& path, FunctionRef<FilePair(const std::string& name)> encode);

}  // namespace spool::detail
