cmake_minimum_required(VERSION 3.18)
project(firstsight LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
option(EMULATE_X86 "Build the x86 kernels on SIMDe, to test them all on any x86-64" OFF)

# The kernels use GCC's vector extensions, which Clang has too.
if(CMAKE_CXX_COMPILER_ID STREQUAL "MSVC")
  message(FATAL_ERROR "On Windows, install Visual Studio's Clang tools and set CMAKE_GENERATOR_TOOLSET=ClangCL.")
endif()
set(PREFIX "$<$<BOOL:${MSVC}>:/clang:>")  # how clang-cl takes GCC's flags
function(gcc_flags result)
  list(TRANSFORM ARGN PREPEND "${PREFIX}")
  set(${result} "${ARGN}" PARENT_SCOPE)
endfunction()

add_library(kernels OBJECT
  native/instruction_set.cpp native/neighbors/search.cpp native/isa/portable.cpp native/images/align.cpp)
target_include_directories(kernels PUBLIC native)
gcc_flags(everywhere -Wall -Wextra -Wno-psabi -fopenmp-simd -fno-trapping-math -fno-math-errno -ffp-contract=fast)
target_compile_options(kernels PRIVATE ${everywhere})

function(compile_with file)
  gcc_flags(flags ${ARGN})
  target_sources(kernels PRIVATE native/${file})
  if(NOT (EMULATE_X86 AND file MATCHES "^isa/"))
    set_source_files_properties(native/${file} PROPERTIES COMPILE_OPTIONS "${flags}")
  endif()
endfunction()

# Exact distances must round alike on every machine.
compile_with(neighbors/grid.cpp -ffp-contract=off)

# Only these files get wider instructions, and they run only where the processor has them.
set(PROCESSOR "${CMAKE_SYSTEM_PROCESSOR}")
if(CMAKE_OSX_ARCHITECTURES)
  set(PROCESSOR "${CMAKE_OSX_ARCHITECTURES}")
endif()
if(PROCESSOR MATCHES "^(x86_64|AMD64|amd64)$")
  target_compile_definitions(kernels PRIVATE FIRSTSIGHT_X86 $<$<BOOL:${EMULATE_X86}>:FIRSTSIGHT_EMULATE>)
  set(AVX512 -mavx512f -mavx512bw -mavx512dq -mavx512vl -mfma -mprefer-vector-width=512)
  compile_with(isa/avx2.cpp -mavx2 -mfma)
  compile_with(isa/avx_vnni.cpp -mavx2 -mfma -mavxvnni)
  compile_with(isa/avx512.cpp ${AVX512})
  compile_with(isa/avx512_vnni.cpp ${AVX512} -mavx512vnni)
elseif(PROCESSOR MATCHES "^(aarch64|arm64|ARM64)$")
  target_compile_definitions(kernels PRIVATE FIRSTSIGHT_ARM)
  compile_with(isa/neon.cpp)
  set(ARM_DOT -march=armv8.2-a+dotprod CACHE STRING "The compiler's flag for dot products")
  set(ARM_I8MM -march=armv8.2-a+dotprod+i8mm CACHE STRING "And for matrix products as well")
  compile_with(isa/neon_dot.cpp ${ARM_DOT})
  compile_with(isa/neon_i8mm.cpp ${ARM_I8MM})
endif()

if(SKBUILD)
  find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module ${SKBUILD_SABI_COMPONENT})
  find_package(nanobind CONFIG REQUIRED)
  # With nanobind's own library in a package apart, one build serves every Python from 3.11.
  nanobind_add_module(_native BACKEND_MODULE nanobind_backend native/module.cpp native/backbone/binding.cpp)
  target_link_libraries(_native PRIVATE kernels)
  install(TARGETS _native LIBRARY DESTINATION firstsight)
else()
  add_executable(check_kernels native/tests/check_kernels.cpp)
  target_link_libraries(check_kernels PRIVATE kernels)
endif()
