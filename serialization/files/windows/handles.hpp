#pragma once

#include <windows.h>

#include "files/system.hpp"

namespace spool::detail {

inline constexpr DWORD kShareAll = FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE;
/// The most bytes to read or write in one call, which counts them in 32 bits.
inline constexpr std::size_t kMaxTransfer = std::size_t{1} << 30;

inline HANDLE handle_of(const OpenFile& file) { return reinterpret_cast<HANDLE>(file.handle()); }

/// The path as the system's functions need it. Only in its extended form may one be longer than MAX_PATH.
std::wstring system_name(const std::filesystem::path& path);

/// What CreateFileW gives, as the argument of an OpenFile.
std::intptr_t create_file(const std::filesystem::path& path, DWORD access, DWORD sharing, DWORD disposition,
                          DWORD flags = FILE_ATTRIBUTE_NORMAL, SECURITY_ATTRIBUTES* security = nullptr);

}  // namespace spool::detail
