#include "boundary.hpp"

#include <cstdio>
#include <cstring>
#include <new>
#include <spool/plan.hpp>
#include <spool/saving.hpp>
#include <spool/trainer.hpp>

namespace spool::capi {
namespace {

// A fixed array, so that reporting out-of-memory needs no allocation, and so that it is still valid while the thread
// ends.
thread_local char last_error[4096];

spool_status report(spool_status status, const char* function, const char* message) noexcept {
  if (std::snprintf(last_error, sizeof last_error, "%s: %s", function, message) >= std::ssize(last_error)) {
    constexpr char kCut[] = "...";
    char* end = std::end(last_error) - sizeof kCut;
    while (end > last_error && (*end & 0xc0) == 0x80) --end;  // Not inside a UTF-8 character.
    std::memcpy(end, kCut, sizeof kCut);
  }
  return status;
}

}  // namespace

void invalid(const std::string& message) { throw Failure(SPOOL_INVALID_ARGUMENT, message); }

spool_status report_exception(const char* function) noexcept {
  try {
    throw;
  } catch (const Failure& failure) {
    return report(failure.status, function, failure.what());
  } catch (const OutOfMemory& error) {
    return report(SPOOL_OUT_OF_MEMORY, function, error.what());
  } catch (const std::bad_alloc&) {
    return report(SPOOL_OUT_OF_MEMORY, function, "out of memory");
  } catch (const NotCompilable& error) {
    return report(SPOOL_NOT_COMPILABLE, function, error.what());
  } catch (const Diverged& error) {
    return report(SPOOL_DIVERGED, function, error.what());
  } catch (const std::exception& error) {
    return report(SPOOL_ERROR, function, error.what());
  } catch (...) {
    return report(SPOOL_ERROR, function, "an exception of an unknown type was thrown");
  }
}

std::size_t checked_count(const void* first, std::int64_t count, const char* name) {
  if (count < 0) invalid("the length of " + std::string(name) + " is " + std::to_string(count));
  if (count > 0 && !first) invalid(std::string(name) + " is null");
  return static_cast<std::size_t>(count);
}

std::string_view bytes_at(const void* first, std::int64_t count, const char* name) {
  return {static_cast<const char*>(first), checked_count(first, count, name)};
}

std::string string_at(const char* characters, const char* name) { return &required(characters, name); }

std::vector<std::string> strings_at(const char* const* first, std::int64_t count, const char* name) {
  std::vector<std::string> strings;
  for (const char* characters : array_at(first, count, name)) {
    if (!characters) invalid("an item of " + std::string(name) + " is null");
    strings.emplace_back(characters);
  }
  return strings;
}

std::filesystem::path path_at(const char* characters, const char* name) {
  return utf8_path(string_at(characters, name));
}

void check_kind(const void* handle, const char* expected, const char* name) {
  const char* kind = nullptr;
  std::memcpy(&kind, handle, sizeof kind);
  if (kind != expected) invalid(std::string(name) + " is not a " + expected);
}

}  // namespace spool::capi

const char* spool_last_error() { return spool::capi::last_error; }
