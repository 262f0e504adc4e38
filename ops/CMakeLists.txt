spool_layer(ops USES engine SOURCES
  core/shapes.cpp
  cpu/dispatch.cpp
  cpu/folds.cpp
  cpu/tile_program.cpp
  linalg/cofactors.cpp
  linalg/decompositions.cpp
  linalg/eigenvectors.cpp
  linalg/elimination.cpp
  linalg/matmul.cpp
  linalg/orthogonal_factors.cpp
  linalg/singular_values.cpp
  linalg/sparse_factors.cpp
  linalg/sparse_system.cpp
  movement/gathering.cpp
  movement/slicing.cpp
  movement/views.cpp
  narrow/product.cpp
  nn/channels_last.cpp
  nn/convolution_kernels.cpp
  nn/depthwise.cpp
  nn/pooling.cpp
  nn/row_kernel.cpp
  nn/taps.cpp
  nn/weight_gradient.cpp
  nn/winograd.cpp
  pointwise/family.cpp
  pointwise/logic_and_casts.cpp
  pointwise/special_functions.cpp
  random/random.cpp
  reduce/cumulative.cpp
  reduce/folding.cpp
  reduce/ordering.cpp
  signal/fourier.cpp
  signal/fourier_plan.cpp
  SMALL_SOURCES
  core/axis_labels.cpp
  core/batching.cpp
  core/builtins.cpp
  linalg/cofactors_emit.cpp
  linalg/einsum.cpp
  linalg/factorisations.cpp
  linalg/factorisations_emit.cpp
  linalg/orthogonal.cpp
  linalg/orthogonal_emit.cpp
  linalg/repeated_eigenvalues.cpp
  linalg/sparse_solve.cpp
  movement/arranging.cpp
  movement/indexing.cpp
  narrow/operators.cpp
  nn/convolution.cpp
  nn/moments.cpp
  nn/normalization.cpp
  nn/rows_emit.cpp
  nn/softmax.cpp
  nn/window.cpp
  nn/windows_emit.cpp
  pointwise/formulas.cpp
  pointwise/functions.cpp
  pointwise/scalar_operators.cpp
  pointwise/selecting.cpp
  pointwise/vector_operators.cpp
  random/philox_emit.cpp
  reduce/norm_at_zero.cpp
  reduce/reductions.cpp)
target_link_libraries(spool_ops PRIVATE Eigen3::Eigen)
spool_eigen_sources(linalg/decompositions.cpp linalg/eigenvectors.cpp linalg/orthogonal_factors.cpp
                    linalg/sparse_factors.cpp signal/fourier_plan.cpp)
spool_source_option(${spool_O3} cpu/folds.cpp movement/gathering.cpp pointwise/logic_and_casts.cpp)
# Casts have a loop for each pair of types, and GCC would unroll all that is left over after its vectors.
spool_source_option($<$<CXX_COMPILER_ID:GNU>:--param=max-completely-peel-times=2> pointwise/logic_and_casts.cpp)
# GCC 12 wrongly finds uninitialised reads inside Eigen's fixed-capacity solvers.
spool_source_option($<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized> linalg/eigenvectors.cpp
                    linalg/orthogonal_factors.cpp)
# Otherwise each complex product checks for NaN, to recover an infinity that a transform has no use for.
spool_source_option($<$<CXX_COMPILER_ID:GNU>:-fcx-limited-range> signal/fourier_plan.cpp)

# cpu/simd/ is compiled once for each instruction set. It is always optimised and never link-time optimised, so
# that it defines no symbol outside its own namespace: see cpu/kernel_table.hpp.
function(spool_instruction_set name level)
  spool_objects(spool_${name} cpu/simd/depthwise.cpp cpu/simd/folds.cpp cpu/simd/narrow.cpp cpu/simd/panels.cpp
                cpu/simd/pointwise.cpp cpu/simd/product.cpp cpu/simd/rows.cpp cpu/simd/table.cpp cpu/simd/windows.cpp
                cpu/simd/winograd.cpp)
  target_include_directories(spool_${name} PRIVATE ${CMAKE_CURRENT_SOURCE_DIR} include ${spool_SOURCE_DIR}/engine)
  target_compile_definitions(spool_${name} PRIVATE SPOOL_ISA=${name})
  target_compile_options(spool_${name} PRIVATE $<IF:$<BOOL:${spool_sanitized}>,-O1,${level}>
                         -ffp-contract=fast -fno-lto ${ARGN})
  if(MINGW)
    # There GCC does not align the stack for the vectors that it spills, and yet moves them as if it had.
    target_compile_options(spool_${name} PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wa,-muse-unaligned-vector-move>)
  endif()
endfunction()

if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  # Interleaves the long dependent chains of neighbouring registers, which GCC does not do for x86 unless asked.
  set_source_files_properties(cpu/simd/pointwise.cpp PROPERTIES COMPILE_OPTIONS
                              "$<$<CXX_COMPILER_ID:GNU>:-fschedule-insns;-fsched-pressure>")
  spool_instruction_set(baseline -O2)  # Few processors still need it, so it should be small.
  spool_instruction_set(avx2 -O3 -mavx2 -mfma -mf16c)  # No processor has the first two without the third.
  target_compile_definitions(spool_ops PRIVATE SPOOL_X86_KERNELS)
  if(SPOOL_AVX512)
    spool_instruction_set(avx512 -O3 -mavx512f -mavx512dq -mavx512bw -mavx512vl -mfma -mprefer-vector-width=512)
    target_compile_definitions(spool_ops PRIVATE SPOOL_AVX512_KERNELS)
  endif()
else()
  # On AArch64, whose baseline has NEON, GCC does that unasked, until a tile's sums no longer fit in the registers.
  spool_instruction_set(baseline -O3 $<$<CXX_COMPILER_ID:GNU>:-fno-schedule-insns>)
endif()
