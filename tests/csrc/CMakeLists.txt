# A project of its own, which knows the library only as an installed package.
cmake_minimum_required(VERSION 3.20)
project(pysleep_user LANGUAGES CXX)
find_package(pysleep 0.1 REQUIRED)

add_executable(read_night read_night.cpp)
target_link_libraries(read_night PRIVATE pysleep::core)

option(FUZZ "Build the libFuzzer harness (needs Clang)" OFF)
if(FUZZ)
  add_executable(fuzz_edf fuzz_edf.cpp)
  target_link_libraries(fuzz_edf PRIVATE pysleep::core)
  target_link_options(fuzz_edf PRIVATE -fsanitize=fuzzer)
endif()
