#include "native/assembly.hpp"

#include <cstdlib>

#include "runtime/text.hpp"

// Debian builds asmjit for programs only: the object that defines these two reads `stderr` in a way that no shared
// library may. With them defined here, the linker never takes that object. A copy of asmjit that is linked whole
// overrides them.
[[gnu::weak]] const char* asmjit::DebugUtils::errorAsString(asmjit::Error) noexcept { return "an error in asmjit"; }
[[gnu::weak]] void asmjit::DebugUtils::assertionFailed(const char*, int, const char*) noexcept { std::abort(); }

namespace spool::detail::native {

void throw_if_failed(asmjit::Error error) {
  if (error == asmjit::kErrorOutOfMemory) throw std::bad_alloc();
  if (error != asmjit::kErrorOk)
    fail("native code: asmjit failed with error {}. SPOOL_NATIVE=0 does without it", error);
}

}  // namespace spool::detail::native
