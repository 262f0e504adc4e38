#include "runtime/faults.hpp"

#include <tuple>

#include "runtime/state.hpp"

namespace spool::detail::cuda {
namespace {

constexpr unsigned kReportedByHost = ~0U;

/// The table of fault codes. Every eager call has a new Origin, so codes are keyed by an Origin's contents and not its
/// address. Otherwise the table would grow with each pass of a loop.
class FaultCodes {
 public:
  unsigned code_of(const char* pattern, const OriginPtr& origin) {
    const Origin nowhere;
    const Origin& from = origin ? *origin : nowhere;
    const Key key(pattern, from.op, from.node, origin ? std::string_view(from.output) : "", from.site.file,
                  from.site.line, from.at_site);
    const std::lock_guard lock(mutex_);
    if (const auto known = codes_.find(key); known != codes_.end()) return known->second;
    meanings_.push_back({pattern, origin});
    return codes_[key] = static_cast<unsigned>(meanings_.size());
  }

  Fault meaning_of(const FaultRecord& record) noexcept {
    const std::lock_guard lock(mutex_);
    if (record.code > meanings_.size()) return {"a kernel reported the unknown fault {}", record.code};
    const Meaning& meaning = meanings_[record.code - 1];
    return {meaning.pattern, record.first, record.second, meaning.origin.get()};
  }

 private:
  struct Meaning {
    const char* pattern;
    OriginPtr origin;
  };
  /// The output's name is a view of the Origin in `meanings_`.
  using Key = std::tuple<std::string_view, const OpDef*, std::int64_t, std::string_view, const char*, int, bool>;

  std::mutex mutex_;
  std::map<Key, unsigned> codes_;
  /// Element i is for code i + 1, since code 0 means no fault.
  std::vector<Meaning> meanings_;
};

FaultCodes& fault_codes() {
  static FaultCodes& codes = *new FaultCodes;
  return codes;
}

}  // namespace

unsigned fault_code(const char* pattern, const OriginPtr& origin) { return fault_codes().code_of(pattern, origin); }

FaultSlot::FaultSlot(Gpu& gpu)
    : gpu_(gpu),
      on_host_(gpu.pinned.allocate(sizeof(FaultRecord))),
      on_device_(reinterpret_cast<FaultRecord*>(gpu.pool.allocate(sizeof(FaultRecord)))) {
  const CUresult cleared = clear();
  if (cleared != CUDA_SUCCESS) gpu.pool.release(on_device_);
  gpu.check(cleared, "clear memory");
}

FaultSlot::~FaultSlot() { gpu_.pool.release(on_device_); }

CUresult FaultSlot::clear() const noexcept {
  const ContextGuard context_guard(gpu_);
  return gpu_.api.cuMemsetD8Async(device_address(on_device_), 0, sizeof(FaultRecord), gpu_.queue);
}

CUresult FaultSlot::fetch(CUstream stream) const noexcept {
  return gpu_.api.cuMemcpyDtoHAsync(&copy(), device_address(on_device_), sizeof(FaultRecord), stream);
}

CUresult FaultSlot::send(CUstream stream) const noexcept {
  return gpu_.api.cuMemcpyHtoDAsync(device_address(on_device_), &copy(), sizeof(FaultRecord), stream);
}

void FaultSlot::report(const Fault& fault) noexcept {
  reported_ = fault;
  copy().code = kReportedByHost;
}

Fault FaultSlot::take() noexcept {
  if (!has_fault()) return {};
  if (const Fault failure = gpu_.as_fault(clear(), "clear memory")) return failure;
  return copy().code == kReportedByHost ? reported_ : fault_codes().meaning_of(copy());
}

}  // namespace spool::detail::cuda
