include(Lit.cmake)
