#include "files/system.hpp"

#include <algorithm>
#include <memory>

#include "files/windows/handles.hpp"
#include "runtime/text.hpp"

namespace spool::detail {

namespace fs = std::filesystem;

namespace {

constexpr std::wstring_view kExtended = LR"(\\?\)", kExtendedShare = LR"(\\?\UNC\)", kShare = LR"(\\)";
constexpr std::wstring_view kDevice = LR"(\\.\)";

// std::system_category() would give the text in the ANSI code page.
std::string reason_for(DWORD code) {
  if (code == ERROR_FILE_NOT_FOUND || code == ERROR_PATH_NOT_FOUND) return std::generic_category().message(ENOENT);
  wchar_t words[512];
  DWORD length = FormatMessageW(FORMAT_MESSAGE_FROM_SYSTEM | FORMAT_MESSAGE_IGNORE_INSERTS, nullptr, code, 0, words,
                                std::size(words), nullptr);
  while (length > 0 && std::wstring_view(L".\r\n ").find(words[length - 1]) != std::wstring_view::npos) --length;
  return length > 0 ? fs::path(words, words + length).string() : text("error {}", code);
}

// For the functions that give a length, or the room that they need if they were given too little. Empty on failure.
template <class Fill>
std::wstring filled_by(const Fill& fill) {
  std::wstring name(fill(nullptr, 0), L'\0');
  const DWORD length = fill(name.data(), static_cast<DWORD>(name.size()));
  name.resize(length < name.size() ? length : 0);
  return name;
}

std::wstring full_name(const fs::path& path) {
  return filled_by([&](wchar_t* into, DWORD room) { return GetFullPathNameW(path.c_str(), room, into, nullptr); });
}

// Empty if nothing has that path, or a link to nothing.
fs::path final_path(const fs::path& path) {
  const OpenFile file(create_file(path, 0, kShareAll, OPEN_EXISTING, FILE_FLAG_BACKUP_SEMANTICS));
  if (!file.is_open()) return {};
  std::wstring name =
      filled_by([&](wchar_t* into, DWORD room) { return GetFinalPathNameByHandleW(handle_of(file), into, room, 0); });
  if (name.starts_with(kExtendedShare)) return name.replace(0, kExtendedShare.size(), kShare);
  if (name.starts_with(kExtended)) return name.substr(kExtended.size());
  return path;  // Some drivers cannot name a file.
}

bool has_attribute(const fs::path& path, DWORD attribute) {
  const DWORD attributes = GetFileAttributesW(system_name(path).c_str());
  return attributes != INVALID_FILE_ATTRIBUTES && (attributes & attribute) != 0;
}

}  // namespace

std::wstring system_name(const fs::path& path) {
  std::wstring name = full_name(path);
  if (name.size() < MAX_PATH || name.starts_with(kExtended) || name.starts_with(kDevice)) return name;
  return name.starts_with(kShare) ? name.replace(0, kShare.size(), kExtendedShare) : name.insert(0, kExtended);
}

std::intptr_t create_file(const fs::path& path, DWORD access, DWORD sharing, DWORD disposition, DWORD flags,
                          SECURITY_ATTRIBUTES* security) {
  DWORD cause = 0;
  HANDLE handle = nullptr;
  {
    const std::wstring name = system_name(path);
    handle = CreateFileW(name.c_str(), access, sharing, security, disposition, flags, nullptr);
    cause = GetLastError();
  }
  SetLastError(cause);  // Freeing the name may have changed it.
  return reinterpret_cast<std::intptr_t>(handle);
}

void fail_system_call(std::string_view action, const fs::path& path) {
  const std::string reason = reason_for(GetLastError());
  fail("cannot {} {}: {}", action, path.string(), reason);
}

OpenFile::~OpenFile() {
  if (is_open()) CloseHandle(handle_of(*this));
}

OpenFile OpenFile::to_read(const fs::path& path) {
  // Windows has no name for standard input, so POSIX's serves.
  if (path.native() == L"/dev/stdin") {
    HANDLE copy = nullptr, self = GetCurrentProcess();
    if (!DuplicateHandle(self, GetStdHandle(STD_INPUT_HANDLE), self, &copy, 0, FALSE, DUPLICATE_SAME_ACCESS))
      fail_system_call("read", path);
    return OpenFile(reinterpret_cast<std::intptr_t>(copy));
  }
  if (has_attribute(path, FILE_ATTRIBUTE_DIRECTORY))
    fail("cannot read {}: {}", path.string(), std::generic_category().message(EISDIR));
  const std::intptr_t handle = create_file(path, GENERIC_READ, kShareAll, OPEN_EXISTING);
  if (handle < 0) fail_system_call("read", path);
  return OpenFile(handle);
}

std::optional<std::uint64_t> OpenFile::size() const {
  LARGE_INTEGER bytes{};
  if (GetFileType(handle_of(*this)) != FILE_TYPE_DISK || !GetFileSizeEx(handle_of(*this), &bytes)) return {};
  return bytes.QuadPart;
}

std::size_t OpenFile::read(std::span<char> into, std::optional<std::uint64_t> offset) const {
  OVERLAPPED position{};
  position.Offset = static_cast<DWORD>(offset.value_or(0));
  position.OffsetHigh = static_cast<DWORD>(offset.value_or(0) >> 32);
  const auto length = static_cast<DWORD>(std::min(into.size(), kMaxTransfer));
  DWORD count = 0;
  if (ReadFile(handle_of(*this), into.data(), length, &count, offset ? &position : nullptr)) return count;
  const DWORD cause = GetLastError();
  if (cause == ERROR_HANDLE_EOF || cause == ERROR_BROKEN_PIPE) return 0;
  throw Error(reason_for(cause));
}

// MinGW's std::filesystem does not know of links.
fs::path resolved(const fs::path& path) {
  fs::path known = full_name(path), rest;
  if (known.empty()) fail("cannot find \"{}\": it is not a valid path", path.string());
  for (; known.has_relative_path(); known = known.parent_path()) {
    if (const fs::path found = final_path(known); !found.empty()) return rest.empty() ? found : found / rest;
    if (has_attribute(known, FILE_ATTRIBUTE_REPARSE_POINT))
      fail("cannot find \"{}\": the link {} leads nowhere", path.string(), known.string());
    rest = rest.empty() ? known.filename() : known.filename() / rest;
  }
  return known / rest;
}

std::vector<std::string> names_in(const fs::path& folder) {
  WIN32_FIND_DATAW entry;
  const HANDLE first = FindFirstFileW(system_name(folder / "*").c_str(), &entry);
  if (first == INVALID_HANDLE_VALUE) fail_system_call("list", folder);
  const std::unique_ptr<void, decltype(&FindClose)> search(first, FindClose);
  std::vector<std::string> names;
  do {
    names.push_back(fs::path(entry.cFileName).string());
  } while (FindNextFileW(first, &entry));
  return names;
}

std::string head_of(const fs::path& path, std::size_t max_bytes) {
  const OpenFile file(create_file(path, GENERIC_READ, kShareAll, OPEN_EXISTING));
  if (!file.is_open()) {
    if (GetLastError() == ERROR_FILE_NOT_FOUND || GetLastError() == ERROR_ACCESS_DENIED) return {};
    fail_system_call("read", path);
  }
  std::string head(max_bytes, '\0');
  head.resize(file.size() ? file.read(head) : 0);
  return head;
}

void remove_file(const fs::path& path) { DeleteFileW(system_name(path).c_str()); }

}  // namespace spool::detail
