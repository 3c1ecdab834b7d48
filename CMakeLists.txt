cmake_minimum_required(VERSION 3.18)
project(feedline LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)

find_package(Threads REQUIRED)
find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND "${Python_EXECUTABLE}" -m nanobind --cmake_dir
                OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

function(feedline_configure target)
  target_include_directories(${target} PUBLIC "${PROJECT_SOURCE_DIR}/native")
  target_compile_options(${target} PRIVATE -Wall -Wextra)
endfunction()

# feedline_part(NAME sources...) makes the library NAME_core, which knows nothing of Python, and
# the extension feedline._native.NAME from it and native/bindings/NAME.cpp.
function(feedline_part name)
  add_library(${name}_core STATIC ${ARGN})
  feedline_configure(${name}_core)
  target_link_libraries(${name}_core PUBLIC Threads::Threads)
  nanobind_add_module(${name} NB_STATIC NB_SUPPRESS_WARNINGS FREE_THREADED NB_DOMAIN feedline
                      "${PROJECT_SOURCE_DIR}/native/bindings/${name}.cpp")
  feedline_configure(${name})
  target_link_libraries(${name} PRIVATE ${name}_core)
  install(TARGETS ${name} LIBRARY DESTINATION feedline/_native)
endfunction()

file(GLOB parts CONFIGURE_DEPENDS native/*/CMakeLists.txt)
foreach(part ${parts})
  get_filename_component(folder "${part}" DIRECTORY)
  get_filename_component(name "${folder}" NAME)
  add_subdirectory("${folder}" "parts/${name}")
endforeach()
