spool_layer(backends USES ops SOURCES
  native/aarch64.cpp
  native/addresses.cpp
  native/allocator.cpp
  native/assembly.cpp
  native/executable_memory.cpp
  native/generator.cpp
  native/lifetimes.cpp
  native/loop_forms.cpp
  native/native.cpp
  native/operations.cpp
  native/x86.cpp
  passes/batches.cpp
  passes/order.cpp
  passes/relax.cpp
  vm/assembler.cpp
  vm/machine.cpp
  SMALL_SOURCES
  c/code.cpp
  c/expressions.cpp
  c/spelling.cpp
  c/statements.cpp
  c/unit.cpp)
target_link_libraries(spool_backends PRIVATE spool::asmjit)
# Both emitters are compiled on every machine, but a program links only the one for its own.
spool_compile_alone(native/aarch64.cpp native/assembly.cpp native/x86.cpp)
# GCC would otherwise merge the jumps that end the machine's instructions, and the processor predicts one jump less well.
spool_source_option("$<$<CXX_COMPILER_ID:GNU>:-fno-crossjumping;-fno-gcse>" vm/machine.cpp)
