# Finds the libraries. With ULPWISE_FETCH, one that the system lacks is downloaded and linked in.
include(FetchContent)
if(POLICY CMP0135)
  cmake_policy(SET CMP0135 NEW)
endif()
if(NOT ULPWISE_FETCH)
  set(required REQUIRED)
endif()

# Sets `source` to the unpacked archive. Its own CMake files are not run.
macro(ulpwise_fetch name url sha256)
  message(STATUS "The system has no ${name}, so it is fetched")
  FetchContent_Declare(${name} URL ${url} URL_HASH SHA256=${sha256} SOURCE_SUBDIR none)
  FetchContent_MakeAvailable(${name})
  set(source ${${name}_SOURCE_DIR})
endmacro()

# ulpwise_fetched(TARGET HEADERS [SOURCE...])
function(ulpwise_fetched target headers)
  add_library(${target} INTERFACE IMPORTED)
  target_include_directories(${target} INTERFACE ${headers})
  if(ARGN)
    string(MAKE_C_IDENTIFIER fetched_${target} library)
    add_library(${library} STATIC ${ARGN})
    set_target_properties(${library} PROPERTIES POSITION_INDEPENDENT_CODE ON)
    target_include_directories(${library} PRIVATE ${headers})
    target_link_libraries(${target} INTERFACE ${library})
  endif()
endfunction()

find_package(fmt QUIET ${required})
if(NOT fmt_FOUND)
  ulpwise_fetch(fmt https://github.com/fmtlib/fmt/archive/9.1.0.tar.gz
                5dea48d1fcddc3ec571ce2058e13910a0d4a6bab4cc09a809d8b1dd1c88ae6f2)
  ulpwise_fetched(fmt::fmt ${source}/include ${source}/src/format.cc)
endif()

find_package(nlohmann_json QUIET ${required})
if(NOT nlohmann_json_FOUND)
  ulpwise_fetch(json https://github.com/nlohmann/json/archive/v3.11.2.tar.gz
                d69f9deb6a75e2580465c6c4c5111b89c4dc2fa94e3a85fcd2ffcd9a143d9273)
  ulpwise_fetched(nlohmann_json::nlohmann_json ${source}/include)
endif()

find_package(Eigen3 3.4 QUIET ${required} NO_MODULE)
if(NOT Eigen3_FOUND)
  ulpwise_fetch(eigen https://gitlab.com/libeigen/eigen/-/archive/3.4.0/eigen-3.4.0.tar.gz
                8586084f71f9bde545ee7fa6d00288b264a2b7ac3607b974e54d13e7162c1c72)
  ulpwise_fetched(Eigen3::Eigen ${source})
endif()

find_package(MPFR QUIET ${required})
if(NOT MPFR_FOUND)
  include(ExternalProject)
  set(prefix ${PROJECT_BINARY_DIR}/gnu)
  macro(ulpwise_build_gnu name)
    ExternalProject_Add(fetched_${name} SOURCE_DIR ${source}
      CONFIGURE_COMMAND ${source}/configure --prefix=${prefix} --libdir=${prefix}/lib
                        --disable-shared --with-pic --quiet ${ARGN}
      BUILD_COMMAND make -s -j4 MAKEINFO=true
      INSTALL_COMMAND make -s install MAKEINFO=true
      BUILD_BYPRODUCTS ${prefix}/lib/lib${name}.a)
  endmacro()
  ulpwise_fetch(gmp https://ftp.gnu.org/gnu/gmp/gmp-6.3.0.tar.xz
                a3c2b80201b89e68616f4ad30bc66aee4927c3ce50e33929ca819d5c43538898)
  # It asks for m4, which only its assembly needs, and its tests are no C23.
  ulpwise_build_gnu(gmp --disable-assembly M4=true "CFLAGS=-O2 -std=gnu17")
  ulpwise_fetch(mpfr https://ftp.gnu.org/gnu/mpfr/mpfr-4.2.1.tar.gz
                116715552bd966c85b417c424db1bbdf639f53836eb361549d1f8d6ded5cb4c6)
  ulpwise_build_gnu(mpfr --with-gmp=${prefix} --disable-maintainer-mode)
  add_dependencies(fetched_mpfr fetched_gmp)
  file(MAKE_DIRECTORY ${prefix}/include)
  ulpwise_fetched(MPFR::MPFR ${prefix}/include)
  target_link_libraries(MPFR::MPFR INTERFACE ${prefix}/lib/libmpfr.a ${prefix}/lib/libgmp.a)
  add_dependencies(MPFR::MPFR fetched_mpfr)
endif()

if(ULPWISE_ORACLE_ONLY)
  return()
endif()

find_package(CLI11 QUIET ${required})
if(NOT CLI11_FOUND)
  ulpwise_fetch(cli11 https://github.com/CLIUtils/CLI11/archive/v2.3.2.tar.gz
                aac0ab42108131ac5d3344a9db0fdf25c4db652296641955720a4fbe52334e22)
  ulpwise_fetched(CLI11::CLI11 ${source}/include)
endif()

find_package(yaml-cpp QUIET ${required})
if(NOT yaml-cpp_FOUND)
  ulpwise_fetch(yaml https://github.com/jbeder/yaml-cpp/archive/refs/tags/0.8.0.tar.gz
                fbe74bbdcee21d656715688706da3c8becfd946d92cd44705cc6098bb23b3a16)
  file(GLOB sources ${source}/src/*.cpp)
  ulpwise_fetched(yaml-cpp ${source}/include ${sources})
  target_compile_options(fetched_yaml_cpp PRIVATE -include cstdint)  # GCC 15 no longer does.
endif()

find_path(DLPACK_INCLUDE_DIR dlpack/dlpack.h ${required})
if(NOT DLPACK_INCLUDE_DIR)
  ulpwise_fetch(dlpack https://github.com/dmlc/dlpack/archive/v0.8.tar.gz
                cf965c26a5430ba4cc53d61963f288edddcd77443aa4c85ce722aaf1e2f29513)
  set(DLPACK_INCLUDE_DIR ${source}/include)
endif()

find_package(Boost QUIET ${required} COMPONENTS context)
if(NOT Boost_FOUND)
  ulpwise_fetch(boost https://archives.boost.io/release/1.82.0/source/boost_1_82_0.tar.bz2
                a6e1ab9b0860e6a2881dd7b21fe9f737a095e5f33a3a874afc6a345228597ee6)
  enable_language(ASM)
  set(abi x86_64_sysv)
  if(CMAKE_SYSTEM_PROCESSOR STREQUAL "aarch64")
    set(abi arm64_aapcs)
  endif()
  file(GLOB sources ${source}/libs/context/src/asm/*_${abi}_elf_gas.S)
  ulpwise_fetched(Boost::context ${source} ${sources} ${source}/libs/context/src/posix/stack_traits.cpp)
endif()
