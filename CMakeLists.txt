cmake_minimum_required(VERSION 3.18)
project(firstsight LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
option(EMULATE_AVX512 "Build the AVX-512 kernels on SIMDe, to test them on any x86-64" OFF)

add_library(kernels STATIC
  native/instruction_set.cpp native/neighbors/search.cpp native/neighbors/grid.cpp native/isa/portable.cpp
  native/images/align.cpp)
target_include_directories(kernels PUBLIC native)
target_compile_options(kernels PRIVATE -Wall -Wextra -Wno-psabi -fopenmp-simd -fno-trapping-math -ffp-contract=fast)
# Exact distances must round alike on every machine.
set_source_files_properties(native/neighbors/grid.cpp PROPERTIES COMPILE_OPTIONS -ffp-contract=off)

# Only these files get wider instructions, and they run only where the processor has them.
function(instruction_set file)
  target_sources(kernels PRIVATE native/isa/${file})
  set_source_files_properties(native/isa/${file} PROPERTIES COMPILE_OPTIONS "${ARGN}")
endfunction()

if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64|amd64)$")
  target_compile_definitions(kernels PRIVATE FIRSTSIGHT_X86)
  instruction_set(avx2.cpp -mavx2 -mfma)
  if(EMULATE_AVX512)
    target_compile_definitions(kernels PRIVATE FIRSTSIGHT_EMULATE_AVX512)
    instruction_set(avx512.cpp)
  else()
    instruction_set(avx512.cpp -mavx512f -mavx512bw -mavx512vnni -mfma -mprefer-vector-width=512)
  endif()
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "^(aarch64|arm64)$")
  target_compile_definitions(kernels PRIVATE FIRSTSIGHT_ARM)
  instruction_set(neon.cpp)
  instruction_set(neon_dot.cpp -march=armv8.2-a+dotprod)
endif()

if(SKBUILD)
  find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
  find_package(nanobind CONFIG REQUIRED)
  nanobind_add_module(_native native/module.cpp)
  target_link_libraries(_native PRIVATE kernels)
  install(TARGETS _native LIBRARY DESTINATION firstsight)
else()
  add_executable(check_kernels native/tests/check_kernels.cpp)
  target_link_libraries(check_kernels PRIVATE kernels)
endif()
