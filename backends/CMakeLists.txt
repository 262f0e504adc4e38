spool_layer(backends USES ops SOURCES
  c/code.cpp
  c/expressions.cpp
  c/spelling.cpp
  c/statements.cpp
  c/unit.cpp
  vm/assembler.cpp
  vm/batches.cpp
  vm/machine.cpp)
# GCC would otherwise merge the jumps that end the machine's instructions, and the processor predicts one jump less well.
spool_source_option("$<$<CXX_COMPILER_ID:GNU>:-fno-crossjumping;-fno-gcse>" vm/machine.cpp)
