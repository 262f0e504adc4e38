// NVIDIA's libraries, which are loaded at their first use so that a program starts without them.
#pragma once

#include <filesystem>
#include <string>

/// The function `name` of a SharedLibrary, with the type that its header declares. The headers rename many functions by
/// macros, and this looks up the new name: the old one is often there too, with other parameters.
#define SPOOL_SYMBOL(library, name) (library).symbol<decltype(name)>(SPOOL_SYMBOL_TEXT(name))
#define SPOOL_SYMBOL_TEXT(name) #name

namespace spool::detail::cuda {

/// It is never unloaded.
class SharedLibrary {
 public:
  /// Looks where the dynamic loader does, and then in the toolkit that spool was built with. Throws if `soname` is in
  /// neither. `what` names the library in messages, such as "cuBLAS".
  SharedLibrary(const char* soname, const char* what);

  /// Throws if there is none of that name.
  template <class Function>
  Function* symbol(const char* name) const {
    return reinterpret_cast<Function*>(address(name));
  }

  /// The path of the file `soname` in this library's own folder, or an empty one if it is not there.
  std::filesystem::path find_beside(const std::string& soname) const;

 private:
  void* address(const char* name) const;

  void* handle_;
  std::string description_;
};

}  // namespace spool::detail::cuda
