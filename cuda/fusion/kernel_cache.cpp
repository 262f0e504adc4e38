#include "fusion/kernel_cache.hpp"

#include <list>
#include <map>
#include <mutex>
#include <unordered_map>

#include "fusion/nvrtc.hpp"

namespace spool::detail::cuda {
namespace {

constexpr std::size_t kMaxCachedBytes = std::size_t{32} << 20;

class KernelCache {
 public:
  std::shared_ptr<CUfunc_st> kernel(Gpu& gpu, const std::string& source, const char* name) {
    // NVRTC changes the process's stack limit while it works, so it does one program at a time.
    const std::lock_guard lock(mutex_);
    Entry& entry = find_or_compile(source, traits(gpu));
    std::shared_ptr<CUfunc_st> function = entry.loaded[&gpu].lock();
    if (!function) entry.loaded[&gpu] = function = load_kernel(gpu, entry.image, name);
    return function;
  }

 private:
  struct Entry {
    /// The architecture, which decides the options, and then the source.
    std::string key;
    std::string image;
    std::map<Gpu*, std::weak_ptr<CUfunc_st>> loaded;

    std::size_t bytes() const { return key.size() + image.size(); }
  };

  Entry& find_or_compile(const std::string& source, const GpuTraits& gpu) {
    std::string key = text("{} {}", gpu.architecture, source);
    if (const auto known = by_key_.find(key); known != by_key_.end()) {
      entries_.splice(entries_.begin(), entries_, known->second);
      return entries_.front();
    }
    std::list<Entry> fresh;  // It joins the others once nothing more can throw.
    fresh.push_back({std::move(key), compile_with_nvrtc(source, gpu)});
    by_key_.emplace(fresh.front().key, fresh.begin());
    entries_.splice(entries_.begin(), fresh);
    for (bytes_ += entries_.front().bytes(); bytes_ > kMaxCachedBytes && entries_.size() > 1; entries_.pop_back()) {
      bytes_ -= entries_.back().bytes();
      by_key_.erase(entries_.back().key);
    }
    return entries_.front();
  }

  std::mutex mutex_;
  /// From the most recently used.
  std::list<Entry> entries_;
  std::unordered_map<std::string_view, std::list<Entry>::iterator> by_key_;
  std::size_t bytes_ = 0;
};

}  // namespace

std::shared_ptr<CUfunc_st> compiled_kernel(Gpu& gpu, const std::string& source, const char* name) {
  static KernelCache& cache = *new KernelCache;
  return cache.kernel(gpu, source, name);
}

}  // namespace spool::detail::cuda
