#include "format/file_pair.hpp"

#include <fmt/format.h>

#include <spool/saving.hpp>

#include "files/atomic_write.hpp"
#include "format/side_file_names.hpp"
#include "runtime/text.hpp"

namespace spool::detail {

// 64-bit FNV-1a.
std::string hash_of(const Contents& side) {
  std::uint64_t total = 0xcbf29ce484222325;
  side.write([&](std::string_view bytes) {
    std::uint64_t hash = total;  // A local stays in a register, since the bytes cannot alias it.
    for (const char byte : bytes) hash = (hash ^ static_cast<unsigned char>(byte)) * 0x100000001b3;
    total = hash;
  });
  return fmt::format("{:0{}x}", total, kHashDigits);
}

void save_pair(const std::filesystem::path& path, FunctionRef<FilePair(const std::string& name)> encode) {
  const std::filesystem::path target = resolved(path), parent = target.parent_path();
  const std::string name = target.filename().string();
  if (name.empty()) fail("cannot write {}: it names a folder", path.string());
  const FilePair files = encode(name);

  const FolderLock lock(parent);
  std::optional<StagedFile> side;
  if (!files.side_name.empty())
    side.emplace(parent / utf8_path(files.side_name), files.side, target, side_file_name(name, ""));
  StagedFile main(target, files.main);
  if (side) side->commit();
  main.commit();
  remove_unused_side_files(parent, name, files.side_name);
}

}  // namespace spool::detail
