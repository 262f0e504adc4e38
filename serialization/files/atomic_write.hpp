// Files that are replaced atomically. docs/faults.md says what that promises.
#pragma once

#include <optional>

#include "files/contents.hpp"
#include "files/file_bytes.hpp"
#include "files/files.hpp"

namespace spool::detail {

/// Gives a file new contents. Whatever happens, it then has either those or its old ones.
void write_file(const std::filesystem::path& path, const Contents& contents);

/// Writes a file in `folder` that has no name, and so is gone with the last handle to it or with the process.
FileBytes write_unnamed_file(const std::filesystem::path& folder, const Contents& contents);

/// New contents for a file, on the disk under a temporary name until commit(). Files that belong together are all
/// staged before any is committed, so that a full disk changes none of them.
class StagedFile {
 public:
  /// `target` is resolved(). It keeps its permissions, and is refused if it is read-only.
  StagedFile(const std::filesystem::path& target, const Contents& contents);
  /// For a side file, whose name differs from save to save. It takes the permissions of `main_file`. Its temporary name
  /// is derived from `series`, which stays the same, so that the next save can remove what a killed one left.
  StagedFile(std::filesystem::path target, const Contents& contents, const std::filesystem::path& main_file,
             std::string_view series);

  /// Replaces the target. It allocates only to report a failure.
  void commit();

 private:
  // An open, locked file that is removed unless it has been renamed. The lock ends with the process, which is how
  // another save can tell that the file was abandoned.
  struct Temporary {
    Temporary(const Descriptor& parent, std::string own_name, int flags);
    ~Temporary();

    bool is_still_linked() const;

    int folder;
    std::string name;
    Descriptor file;
    bool owned = false;
  };

  void create_temporary(std::string_view series);

  std::filesystem::path target_;
  std::string name_;
  Descriptor folder_;
  std::optional<Temporary> temporary_;
};

/// While this lives, no other thread or process has one for the same folder. So one save never removes a file that
/// another has just come to rely on.
class FolderLock {
 public:
  explicit FolderLock(const std::filesystem::path& folder);

 private:
  Descriptor folder_;
};

}  // namespace spool::detail
