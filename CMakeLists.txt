cmake_minimum_required(VERSION 3.20)
project(railkern LANGUAGES CXX)

option(RAILKERN_WERROR "Treat warnings as errors" OFF)
option(RAILKERN_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)

if(MSVC)
  message(FATAL_ERROR "railkern's kernels use vector extensions: build with GCC 12+ or Clang 16+")
endif()

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(PYBIND11_FINDPYTHON ON)
find_package(pybind11 CONFIG REQUIRED)
find_package(OpenMP)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS csrc/*.cpp)

# One module an instruction set. Linked into one, they would share template instances, and the
# linker could hand AVX-512 code to the baseline.
function(add_kernels name)
  set(target _cpu_${name})
  pybind11_add_module(${target} NO_EXTRAS ${sources})
  target_include_directories(${target} PRIVATE csrc)
  target_compile_definitions(${target} PRIVATE RAILKERN_MODULE=${target})
  # Not -ffast-math, which would drop NaN handling.
  target_compile_options(
    ${target} PRIVATE ${ARGN} -ffp-contract=fast -fno-math-errno -fno-trapping-math
    -Wall -Wextra -Wpedantic $<$<BOOL:${RAILKERN_WERROR}>:-Werror>)
  if(OpenMP_CXX_FOUND)
    target_link_libraries(${target} PRIVATE OpenMP::OpenMP_CXX)
  endif()
  if(RAILKERN_SANITIZE)
    set(sanitizers -fsanitize=address,undefined -fno-sanitize-recover=all)
    # The last flag brings back fused multiply-adds, on which the accuracy tests depend.
    target_compile_options(${target} PRIVATE ${sanitizers} -O1 -g1 -fexpensive-optimizations)
    target_link_options(${target} PRIVATE ${sanitizers})
  endif()
  install(TARGETS ${target} LIBRARY DESTINATION railkern)
endfunction()

add_kernels(baseline)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  add_kernels(avx2 -mavx2 -mfma)
  add_kernels(avx512 -mavx512f -mavx512dq -mavx512bw -mavx512vl -mfma)
endif()
