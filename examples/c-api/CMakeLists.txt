# cmake -S . -B build -DCMAKE_PREFIX_PATH=/where/attn/is/installed
cmake_minimum_required(VERSION 3.20)
project(AttnExample C)

find_package(Attn 0.1 REQUIRED COMPONENTS Mlir)

add_executable(decode decode.c)
target_link_libraries(decode PRIVATE Attn::Attn)

add_executable(passes passes.c)
target_link_libraries(passes PRIVATE Attn::Attn)
