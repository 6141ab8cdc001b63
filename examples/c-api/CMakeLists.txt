# cmake -S . -B build -DCMAKE_PREFIX_PATH=/where/attn/is/installed
cmake_minimum_required(VERSION 3.20)
project(AttnExample C)

find_package(Attn 0.1 REQUIRED)

add_executable(decode decode.c)
target_link_libraries(decode PRIVATE Attn::Attn)
