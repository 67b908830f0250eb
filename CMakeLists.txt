cmake_minimum_required(VERSION 3.20)
project(railkern LANGUAGES NONE)

option(RAILKERN_PORTABLE "Build for every instruction set, and not just this machine's" OFF)
option(RAILKERN_WERROR "Treat warnings as errors" OFF)
option(RAILKERN_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)

# The kernels use C++20 and vector extensions. With no compiler for those, the package is installed
# without them and runs on its PyTorch references. One that should work and fails is still an error.
include(CheckLanguage)
check_language(CXX)
if(CMAKE_CXX_COMPILER)
  enable_language(CXX)
endif()
set(oldest_GNU 12)
set(oldest_Clang 16)
set(oldest_AppleClang 16)
set(oldest ${oldest_${CMAKE_CXX_COMPILER_ID}})
if(NOT oldest OR CMAKE_CXX_COMPILER_VERSION VERSION_LESS oldest OR WIN32)
  set(problem "railkern's CPU kernels need GCC 12+ or Clang 16+ on Linux or macOS")
  if(RAILKERN_PORTABLE OR RAILKERN_WERROR OR RAILKERN_SANITIZE)
    message(FATAL_ERROR ${problem})
  endif()
  message(WARNING "${problem}, so it will run on plain PyTorch")
  return()
endif()

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(PYBIND11_FINDPYTHON ON)
find_package(pybind11 CONFIG REQUIRED)
find_package(OpenMP)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS csrc/*.cpp)
# The bindings hold no arithmetic, and optimising them fully is the slowest part of a build.
set_source_files_properties(csrc/bindings.cpp PROPERTIES COMPILE_OPTIONS -O1
                                                         SKIP_PRECOMPILE_HEADERS ON)

# One module an instruction set. Linked into one, they would share template instances, and the
# linker could hand AVX-512 code to the baseline.
function(add_kernels name)
  set(target _cpu_${name})
  pybind11_add_module(${target} NO_EXTRAS ${sources})
  target_include_directories(${target} PRIVATE csrc)
  # The intrinsics take longer to read than most of the kernels take to compile.
  target_precompile_headers(${target} PRIVATE csrc/core/loops.h <memory> <vector>)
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

set(flags_avx2 -mavx2 -mfma)
set(flags_avx512 -mavx512f -mavx512dq -mavx512bw -mavx512vl -mfma)
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU)
  # Or it copies structs of vectors in halves, and each load of a whole one then stalls.
  list(APPEND flags_avx2 -mmove-max=256 -mstore-max=256)
  list(APPEND flags_avx512 -mmove-max=512 -mstore-max=512)
  # GCC 12 warns about the deliberately undefined vectors inside its own intrinsics.
  list(APPEND flags_avx512 -Wno-uninitialized -Wno-maybe-uninitialized)
endif()
set(sets baseline)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  if(RAILKERN_PORTABLE OR CMAKE_CROSSCOMPILING)
    list(APPEND sets avx2 avx512)
  else()
    try_run(widest is_compiled ${CMAKE_BINARY_DIR} ${CMAKE_SOURCE_DIR}/cmake/widest_set.cpp
            RUN_OUTPUT_VARIABLE sets)
    if(NOT is_compiled OR NOT widest EQUAL 0)
      message(FATAL_ERROR "could not compile and run a program to find this processor's features")
    endif()
  endif()
endif()
foreach(name ${sets})
  add_kernels(${name} ${flags_${name}})
endforeach()
