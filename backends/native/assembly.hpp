// The part of an Emitter that only handles asmjit.
#pragma once

#include <asmjit/core.h>

#include "native/emitter.hpp"

namespace spool::detail::native {

void throw_if_failed(asmjit::Error error);

template <class Assembler>
class AsmjitEmitter : public Emitter, private asmjit::ErrorHandler {
 public:
  explicit AsmjitEmitter(asmjit::Arch architecture) {
    throw_if_failed(holder_.init(asmjit::Environment(architecture)));
    holder_.setErrorHandler(this);
    throw_if_failed(holder_.attach(&as_));
  }

  std::span<const std::byte> code() override {
    throw_if_failed(error_);
    const asmjit::CodeBuffer& buffer = holder_.textSection()->buffer();
    return std::as_bytes(std::span(buffer.data(), buffer.size()));
  }

  Label new_label() override { return as_.newLabel().id(); }
  void bind(Label label) override { as_.bind(asmjit::Label(label)); }

 protected:
  /// Pads the code to the start of a function. Clang's sanitizer reads the bytes before a function, so there are some.
  std::size_t start_function() {
    constexpr std::uint32_t kCacheLine = 64;
    as_.embedUInt32(0, 2);
    as_.align(asmjit::AlignMode::kZero, kCacheLine);
    return as_.offset();
  }

 private:
  // asmjit may be built without exceptions, so the error waits for code().
  void handleError(asmjit::Error error, const char*, asmjit::BaseEmitter*) override {
    if (error_ == asmjit::kErrorOk) error_ = error;
  }

  asmjit::CodeHolder holder_;
  asmjit::Error error_ = asmjit::kErrorOk;

 protected:
  Assembler as_;
};

}  // namespace spool::detail::native
