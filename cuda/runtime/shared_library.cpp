#include "runtime/shared_library.hpp"

#include <dlfcn.h>
#include <link.h>

#include "runtime/text.hpp"
#include "toolkit.hpp"

namespace spool::detail::cuda {

SharedLibrary::SharedLibrary(const char* soname, const char* what)
    : handle_(dlopen(soname, RTLD_NOW | RTLD_LOCAL)), description_(text("{} ({})", what, soname)) {
  if (handle_) return;
  const char* error = dlerror();
  const std::string reason = error ? error : "the loader gives no reason";
  // If the loader found the library but could not load it, report that. Falling back to another copy would override the
  // user's choice.
  const bool absent = reason.starts_with(text("{}:", soname));
  const std::string_view folder = SPOOL_CUDA_LIBRARY_FOLDER;
  if (absent && folder.starts_with('/')) handle_ = dlopen(text("{}/{}", folder, soname).c_str(), RTLD_NOW | RTLD_LOCAL);
  if (!handle_) fail("cannot load {}: {}. Install it, or add its folder to LD_LIBRARY_PATH", what, reason);
}

std::filesystem::path SharedLibrary::find_beside(const std::string& soname) const {
  link_map* loaded = nullptr;
  if (dlinfo(handle_, RTLD_DI_LINKMAP, static_cast<void*>(&loaded)) != 0) return {};
  std::error_code ignored;
  // The loader may have reached the library through a link from another folder.
  for (std::filesystem::path path :
       {std::filesystem::path(loaded->l_name), std::filesystem::canonical(loaded->l_name, ignored)}) {
    if (path.has_parent_path() && std::filesystem::exists(path.replace_filename(soname), ignored)) return path;
  }
  return {};
}

void* SharedLibrary::address(const char* name) const {
  void* found = dlsym(handle_, name);
  if (!found) fail("{} has no function {}, so it is not a version that spool can use", description_, name);
  return found;
}

}  // namespace spool::detail::cuda
