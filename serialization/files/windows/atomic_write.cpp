// A temporary file stays open, and shared only with readers, until it has been renamed. The handle ends with the
// process, and only then can another save remove the file.
#include "files/atomic_write.hpp"

#include <algorithm>
#include <chrono>
#include <cstring>
#include <thread>

#include "files/windows/handles.hpp"

namespace spool::detail {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;

// Virus scanners and indexers open files for a moment, during which those cannot be replaced.
constexpr auto kPause = 10ms;
constexpr int kMaxPauses = 200;

bool is_in_use(DWORD cause) { return cause == ERROR_SHARING_VIOLATION || cause == ERROR_ACCESS_DENIED; }

void write_contents(const OpenFile& file, const Contents& contents, const fs::path& path) {
  contents.write([&](std::string_view bytes) {
    for (DWORD count = 0; !bytes.empty(); bytes.remove_prefix(count)) {
      const auto length = static_cast<DWORD>(std::min(bytes.size(), kMaxTransfer));
      if (!WriteFile(handle_of(file), bytes.data(), length, &count, nullptr)) fail_system_call("write", path);
    }
  });
}

// A security descriptor with the file's access control list. Empty if there is no such file, or it has no list.
std::vector<std::byte> access_list_of(const fs::path& path) {
  const std::wstring name = system_name(path);
  DWORD bytes = 0;
  GetFileSecurityW(name.c_str(), DACL_SECURITY_INFORMATION, nullptr, 0, &bytes);
  std::vector<std::byte> descriptor(bytes);
  if (bytes > 0 && !GetFileSecurityW(name.c_str(), DACL_SECURITY_INFORMATION, descriptor.data(), bytes, &bytes))
    fail_system_call("keep the access control list of", path);
  return descriptor;
}

void create_temporary(std::optional<OpenFile>& file, const fs::path& folder, std::string_view series, DWORD flags,
                      SECURITY_ATTRIBUTES* security) {
  for (int number = 0; number < kMaxSavesAtOnce; ++number) {
    const fs::path path = folder / temporary_name(series, number);
    remove_file(path);
    file.emplace(
        create_file(path, GENERIC_READ | GENERIC_WRITE | DELETE, FILE_SHARE_READ, CREATE_NEW, flags, security));
    if (file->is_open()) return;
    // Access is also denied to the name of a file that is being removed, so a few more names are worth a try.
    constexpr int kMaxDenied = 16;
    const DWORD cause = GetLastError();
    const bool is_taken = cause == ERROR_FILE_EXISTS || cause == ERROR_SHARING_VIOLATION;
    if (!is_taken && (cause != ERROR_ACCESS_DENIED || number >= kMaxDenied)) fail_system_call("write into", folder);
  }
  fail("cannot write into {}: it has too many temporary files", folder.string());
}

// Windows cannot lock a folder, so a file in it stands for the lock. It goes with its handle.
std::intptr_t lock_file_in(const fs::path& folder) {
  const fs::path path = folder / ".spool-lock";
  for (int denials = 0;; std::this_thread::sleep_for(kPause)) {
    const std::intptr_t handle = create_file(path, GENERIC_WRITE, 0, OPEN_ALWAYS, FILE_FLAG_DELETE_ON_CLOSE);
    if (handle >= 0) return handle;
    const DWORD cause = GetLastError();
    denials = cause == ERROR_ACCESS_DENIED ? denials + 1 : 0;
    if (!is_in_use(cause) || denials > kMaxPauses) fail_system_call("write into", folder);
  }
}

}  // namespace

void refuse_read_only(const fs::path& path) {
  const DWORD attributes = GetFileAttributesW(system_name(path).c_str());
  if (attributes == INVALID_FILE_ATTRIBUTES) return;
  const OpenFile file(create_file(path, FILE_WRITE_DATA, kShareAll, OPEN_EXISTING));
  if ((attributes & FILE_ATTRIBUTE_READONLY) != 0 || (!file.is_open() && GetLastError() == ERROR_ACCESS_DENIED))
    fail("cannot write {}: it is read-only. Make it writable, or choose another name", path.string());
}

FileBytes write_unnamed_file(const fs::path& folder, const Contents& contents) {
  const auto file = std::make_shared<std::optional<OpenFile>>();
  create_temporary(*file, folder, "", FILE_ATTRIBUTE_HIDDEN | FILE_FLAG_DELETE_ON_CLOSE, nullptr);
  write_contents(**file, contents, folder);
  return {file, **file, contents.size()};
}

class StagedFile::Staging {
 public:
  explicit Staging(const fs::path& target) : target_(target) {
    const std::wstring name = system_name(target);
    const std::size_t name_bytes = name.size() * sizeof(wchar_t);
    renaming_.resize(sizeof(FILE_RENAME_INFO) + name_bytes);
    request().FileNameLength = static_cast<DWORD>(name_bytes);
    std::memcpy(renaming_.data() + offsetof(FILE_RENAME_INFO, FileName), name.data(), name_bytes);
  }
  Staging(const Staging&) = delete;
  Staging& operator=(const Staging&) = delete;
  ~Staging() {
    FILE_DISPOSITION_INFO removal{TRUE};
    if (file_) SetFileInformationByHandle(handle_of(*file_), FileDispositionInfo, &removal, sizeof removal);
  }

  void write(const Contents& contents, const fs::path& main_file, std::string_view series) {
    // The file has its permissions from the start, so that private contents are never open to others.
    std::vector<std::byte> access_list = access_list_of(main_file);
    SECURITY_ATTRIBUTES security{sizeof security, access_list.empty() ? nullptr : access_list.data(), FALSE};
    create_temporary(file_, target_.parent_path(), series, FILE_ATTRIBUTE_NORMAL, &security);
    write_contents(*file_, contents, target_);
    if (!FlushFileBuffers(handle_of(*file_))) fail_system_call("write", target_);
  }

  void commit() {
    for (int pauses = 0; !rename(); ++pauses) {
      if (!is_in_use(GetLastError())) fail_system_call("write", target_);
      if (pauses == kMaxPauses) fail("cannot write {}: another program has it open", target_.string());
      std::this_thread::sleep_for(kPause);
    }
    // This flush takes the new name to the disk. The file must stay even if it fails.
    const BOOL is_flushed = FlushFileBuffers(handle_of(*file_));
    const DWORD cause = GetLastError();
    file_.reset();
    SetLastError(cause);
    if (!is_flushed) fail_system_call("sync", target_);
  }

 private:
  FILE_RENAME_INFO& request() { return *reinterpret_cast<FILE_RENAME_INFO*>(renaming_.data()); }

  // With POSIX semantics, a rename replaces a file that readers have open. NTFS has those, and other file systems only
  // the plain kind.
  bool rename() {
    constexpr auto kFileRenameInfoEx = static_cast<FILE_INFO_BY_HANDLE_CLASS>(22);
    constexpr DWORD kReplaceIfExists = 1, kPosixSemantics = 2;
    const auto attempt = [&](FILE_INFO_BY_HANDLE_CLASS kind, DWORD flags) {
      std::memcpy(&request(), &flags, sizeof flags);
      return SetFileInformationByHandle(handle_of(*file_), kind, &request(), static_cast<DWORD>(renaming_.size()));
    };
    return attempt(kFileRenameInfoEx, kReplaceIfExists | kPosixSemantics) || attempt(FileRenameInfo, kReplaceIfExists);
  }

  fs::path target_;
  std::vector<std::byte> renaming_;
  std::optional<OpenFile> file_;
};

StagedFile::StagedFile(const fs::path& target, const Contents& contents, const fs::path& main_file,
                       std::string_view series)
    : staging_(std::make_unique<Staging>(target)) {
  for (const fs::path* path : {&main_file, &target}) {
    const OpenFile old(create_file(*path, 0, kShareAll, OPEN_EXISTING, FILE_FLAG_BACKUP_SEMANTICS));
    BY_HANDLE_FILE_INFORMATION about{};
    const bool is_regular = GetFileType(handle_of(old)) == FILE_TYPE_DISK &&
                            GetFileInformationByHandle(handle_of(old), &about) &&
                            (about.dwFileAttributes & FILE_ATTRIBUTE_DIRECTORY) == 0;
    if (old.is_open() && !is_regular) fail("cannot write {}: it is not a regular file", path->string());
  }
  refuse_read_only(main_file);
  staging_->write(contents, main_file, series);
}

StagedFile::~StagedFile() = default;

void StagedFile::commit() { staging_->commit(); }

FolderLock::FolderLock(const fs::path& folder) : locked_(lock_file_in(folder)) {}

}  // namespace spool::detail
