#include "proto/external.hpp"

#include <algorithm>
#include <charconv>
#include <spool/saving.hpp>

#include "files/files.hpp"
#include "runtime/text.hpp"

namespace spool::detail::onnx {
namespace {

namespace fs = std::filesystem;

std::optional<std::uint64_t> byte_count(const Entries& entries, std::string_view key) {
  const auto entry = entries.find(key);
  if (entry == entries.end()) return {};
  const std::string_view digits = entry->second;
  std::uint64_t count = 0;
  const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), count);
  if (error != std::errc() || end != digits.data() + digits.size())
    fail("the {} of its external data is \"{}\", which is not a count of bytes", key, digits);
  return count;
}

bool is_inside(const fs::path& path, const fs::path& folder) {
  return std::mismatch(folder.begin(), folder.end(), path.begin(), path.end()).first == folder.end();
}

// Symbolic links are resolved, so that none can escape the model's folder. If the model is itself a link, its target's
// folder is allowed too, because download caches keep the names in one folder and the contents in another.
fs::path confined(std::string_view location, const fs::path& model) {
  const fs::path relative = utf8_path(location).lexically_normal();
  const fs::path named = resolved(model.parent_path()), real = resolved(model).parent_path();
  if (relative.is_relative() && !is_inside(relative, "..") && location.find('\0') == std::string_view::npos) {
    std::error_code ignored;
    fs::path path = resolved((fs::exists(named / relative, ignored) ? named : real) / relative);
    if (is_inside(path, named) || is_inside(path, real)) return path;
  }
  fail("its external data, \"{}\", must be inside the model's folder", location);
}

}  // namespace

FileBytes ExternalFiles::bytes_for(const Entries& external) {
  const auto entry = external.find("location");
  if (entry == external.end()) fail("its external data has no location");
  if (last_location_ != entry->second) {
    std::string location(entry->second);
    last_file_ = open(location);
    last_location_ = std::move(location);
  }
  const std::uint64_t offset = byte_count(external, "offset").value_or(0);
  const std::optional<std::uint64_t> length = byte_count(external, "length");
  if (!last_file_.has(offset, length.value_or(0))) {
    fail("its data runs past the {} bytes of \"{}\": that file is cut short or belongs to another model",
         last_file_.size(), entry->second);
  }
  return last_file_.part(offset, length.value_or(UINT64_MAX));
}

FileBytes ExternalFiles::open(const std::string& location) const {
  if (const auto file = supplied_.find(location); file != supplied_.end()) return FileBytes(file->second);
  if (!model_) {
    fail(
        "its data is in another file, \"{}\": read the model from its own file with load_onnx(), or put that in "
        "external_data",
        location);
  }
  const fs::path path = confined(location, *model_);
  // Opening a pipe would wait for ever.
  if (std::error_code error; !fs::is_regular_file(path, error)) {
    fail("cannot read its external data, \"{}\": {}", location, error ? error.message() : "it is not a regular file");
  }
  return FileBytes::open(path);
}

}  // namespace spool::detail::onnx
