// Saving and loading a graph file and its side file.
#include <spool/io.hpp>
#include <spool/saving.hpp>

#include "files/files.hpp"
#include "format/file_pair.hpp"
#include "format/format.hpp"
#include "format/precheck.hpp"
#include "format/side_file_names.hpp"

namespace spool {

using namespace detail;
namespace fs = std::filesystem;

namespace {

Contents in_pieces(const FileBytes& file) {
  return {file.size(), [file](const Contents::Sink& sink) {
            constexpr std::size_t kPiece = 1 << 16;
            for (ByteStream stream = file.stream(); stream.left() > 0;) sink(stream.take(kPiece));
          }};
}

bool is_bare(std::string_view name) { return name.find_first_of(std::string_view("/\\\0", 3)) == std::string::npos; }

FilePair encode_graph(const Graph& graph, std::string_view name) {
  FilePair files;
  files.main = write_graph(data_of(graph), [&](const NamedTensors& tensors) {
    files.side = encode_safetensors(tensors);
    return files.side_name = side_file_name(name, hash_of(files.side));
  });
  return files;
}

NamedTensors decode_side_file(const std::string& name, const FileBytes& bytes, const ReadTensor& read = {}) {
  // The hash comes second, so that a large file that is cut short is refused at once.
  NamedTensors tensors = within(name, [&] { return decode_safetensors(bytes, NarrowTypes::keep, {}, read); });
  if (!hash_in(name).empty() && hash_in(name) != hash_of(in_pieces(bytes))) {
    fail("the side file \"{}\" is stale or damaged: its contents do not match the hash in its name", name);
  }
  return tensors;
}

// Not an Error, because load() may find that a save came in between, and try again.
struct MissingSideFile {
  std::string name;
};

NamedTensors open_side_file(const fs::path& graph_path, const std::string& name, const ReadTensor& read) {
  const fs::path folder = resolved(graph_path).parent_path();
  const fs::path path = folder / utf8_path(name);
  const bool bare = is_bare(name);
  FileBytes bytes;
  // A save may remove the file while it is being resolved, as well as before it is read.
  try {
    if (!bare || resolved(path).parent_path() != folder) {
      fail("the side file \"{}\" must be in the graph's own folder", name);
    }
    // Opening a pipe would wait for ever.
    if (std::error_code error; fs::is_other(path, error)) fail("the side file \"{}\" is not a regular file", name);
    bytes = FileBytes::open(path);
  } catch (const Error&) {
    if (std::error_code error; bare && !fs::exists(path, error)) throw MissingSideFile{name};
    throw;
  }
  return decode_side_file(name, bytes, read);
}

}  // namespace

std::string to_json(const Graph& graph) { return write_graph(data_of(graph)); }

Graph from_json(std::string_view json) { return from_json(json, {}); }

Graph from_json(std::string_view json, std::string_view side_file) {
  return read_graph(json, [&](const std::string& name) {
    if (side_file.empty()) {
      fail(
          "the graph keeps tensors in the side file \"{}\": read it with load(), or save it as a single file, or pass "
          "that file's bytes too",
          name);
    }
    return decode_side_file(name, FileBytes(side_file));
  });
}

SavedGraph save_to_memory(const Graph& graph, std::string_view name) {
  if (!is_bare(name)) fail("save_to_memory: \"{}\" must be a file's name, with no folder", name);
  const FilePair files = encode_graph(graph, name);
  return {files.main.joined(), files.side.joined(), files.side_name};
}

void save(const Graph& graph, const fs::path& path, SaveOptions options) {
  save_pair(path, [&](const std::string& name) {
    return options.single_file ? FilePair{to_json(graph)} : encode_graph(graph, name);
  });
}

Graph load(const fs::path& path) { return load_graph(path, {}); }

Graph detail::load_graph(const fs::path& path, const ReadTensor& read) {
  const auto open_beside = [&](const std::string& name) { return open_side_file(path, name, read); };
  // A file with too many nodes may not even fit in memory. A pipe can be read only once.
  if (std::error_code error; fs::is_regular_file(path, error)) {
    const FileBytes file = FileBytes::open(path);
    within(path.string(), [&] { check_node_count(file); });
  }
  for (std::string source = read_file(path);;) {
    try {
      return within(path.string(), [&] { return read_graph(source, open_beside); });
    } catch (const MissingSideFile& missing) {
      if (std::error_code error; !fs::is_regular_file(path, error)) {
        fail(
            "{}: the graph keeps tensors in the side file \"{}\", and a pipe has no folder to find that in: give the "
            "graph's own path, or save it as a single file",
            path.string(), missing.name);
      }
      std::string current = read_file(path);
      if (current == source) {
        fail("{}: the side file \"{}\" is missing: it must be in the graph's own folder", path.string(), missing.name);
      }
      source = std::move(current);
    }
  }
}

}  // namespace spool
