#include "tensor/captures.hpp"

#include <mutex>
#include <unordered_map>

#include "tensor/outside_writes.hpp"

namespace spool::detail {

constinit std::atomic<int> open_capture_logs{0};

namespace {

struct WatchedHandles {
  std::mutex mutex;
  std::unordered_multimap<const Tensor*, CaptureLog*> logs;
  std::vector<CaptureLog*> open;
};

// Never destroyed, because static Tensors may outlive any other static.
WatchedHandles& watched_handles() {
  static auto* const table = new WatchedHandles();
  return *table;
}

}  // namespace

void watch_handle(const Tensor& handle) noexcept {
  CaptureLog* log = context.captures;
  const Header* own = TensorAccess::header(handle);
  if (!log || (own && !own->data)) return;
  try {
    WatchedHandles& table = watched_handles();
    const std::lock_guard lock(table.mutex);
    if (log->handles_.contains(&handle)) return;
    const auto entry = table.logs.emplace(&handle, log);
    try {
      log->handles_.insert(&handle);
    } catch (const std::bad_alloc&) {
      table.logs.erase(entry);
      throw;
    }
    TensorAccess::watched(handle) = true;
  } catch (const std::bad_alloc&) {
    log->out_of_memory_ = true;
  }
}

void handle_changes(Tensor& handle) noexcept {
  WatchedHandles& table = watched_handles();
  const std::lock_guard lock(table.mutex);
  const auto [first, last] = table.logs.equal_range(&handle);
  for (auto entry = first; entry != last; ++entry) {
    CaptureLog& log = *entry->second;
    log.handles_.erase(&handle);
    if (log.finished_) log.rebound_ = true;
  }
  table.logs.erase(first, last);
  TensorAccess::watched(handle) = false;
}

CaptureLog::Open::Open(CaptureLog& log) : current_(context.captures, &log) {
  const std::lock_guard lock(watched_handles().mutex);
  watched_handles().open.push_back(&log);
  ++open_capture_logs;
}

CaptureLog::Open::~Open() {
  const std::lock_guard lock(watched_handles().mutex);
  std::erase(watched_handles().open, context.captures);
  --open_capture_logs;
}

void add_concurrent_read(const Tensor& parameter) {
  const std::lock_guard lock(watched_handles().mutex);
  for (CaptureLog* log : watched_handles().open)
    log->concurrent_reads_.try_emplace(&header(parameter), CaptureLog::Source{parameter, version(parameter)});
}

// Creates the table now, so that the destructor never has to allocate.
CaptureLog::CaptureLog() { watched_handles(); }

// This does not clear the handles' `watched` flags, because their threads read those without the lock.
CaptureLog::~CaptureLog() {
  WatchedHandles& table = watched_handles();
  const std::lock_guard lock(table.mutex);
  for (const Tensor* handle : handles_) {
    auto entry = table.logs.equal_range(handle).first;
    while (entry->second != this) ++entry;
    table.logs.erase(entry);
  }
}

void CaptureLog::add_elements(const Tensor& tensor) {
  if (is_abstract(tensor) || header(tensor).is_parameter) return;
  const NoCaptureScope no_capture;
  const Header& whole = owner(tensor);
  auto entry = sources_.find(&whole);
  if (entry == sources_.end()) entry = sources_.emplace(&whole, Source{storage_of(tensor), version(tensor)}).first;
  Source& source = entry->second;
  source.made_on_another_thread |= recorded_mark(tensor).is_from_another_thread();
  if (!may_change_externally(tensor)) return;

  const Tensor part = unbroadcast(tensor);
  const Layout layout{part.strides(), (header(part).data - whole.data) / std::int64_t(size_of(part.dtype()))};
  const auto is_same_part = [&](const Copy& copy) {
    return copy.layout.offset == layout.offset && copy.layout.strides == layout.strides &&
           copy.elements.shape() == part.shape();
  };
  if (std::none_of(source.copies.begin(), source.copies.end(), is_same_part))
    source.copies.push_back({layout, part.clone()});
}

void CaptureLog::add_edit(const Tensor& tensor) {
  const NoCaptureScope no_capture;
  sources_.try_emplace(&owner(tensor), Source{storage_of(tensor), version(tensor), true});
}

void CaptureLog::add_parameter(const Tensor& parameter) {
  const NoCaptureScope no_capture;
  sources_.try_emplace(&header(parameter), Source{parameter, version(parameter)});
}

void CaptureLog::finish() {
  if (out_of_memory_) throw std::bad_alloc();
  std::erase_if(sources_, [&](const auto& entry) {
    const Source& source = entry.second;
    if (!TensorAccess::unique(source.tensor)) return false;
    if (source.made_on_another_thread)
      mark_uncompilable("it uses a value that another thread computed while it was traced");
    if (has_keep_alive(source.tensor)) return false;
    // The memory may have been a local variable's, so it must not be read again.
    if (is_borrowed(source.tensor))
      mark_uncompilable(
          "it wraps memory that may change between calls: wrap that outside the function, or pass it as an argument");
    return true;
  });
  for (auto& entry : sources_) {
    if (entry.second.edited_first) entry.second.version = version(entry.second.tensor);
  }
  const std::lock_guard lock(watched_handles().mutex);
  finished_ = true;
}

bool CaptureLog::has_stale_concurrent_read() const {
  return std::any_of(concurrent_reads_.begin(), concurrent_reads_.end(),
                     [](const auto& entry) { return version(entry.second.tensor) != entry.second.version; });
}

bool CaptureLog::is_stale() const {
  // Check this first: if a handle has been destroyed, the memory that it wrapped may have been freed, and must not be
  // compared.
  if (rebound_ || has_stale_concurrent_read()) return true;
  for (const auto& entry : sources_) {
    const Source& source = entry.second;
    if (checked_version(source.tensor) != source.version) return true;
    for (const Copy& copy : source.copies) {
      if (!same_elements(make_view(source.tensor, copy.elements.shape(), copy.layout), copy.elements)) return true;
    }
  }
  return false;
}

}  // namespace spool::detail
