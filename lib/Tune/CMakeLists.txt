add_library(AttnTune STATIC Search.c TuningFile.c)
target_link_libraries(AttnTune PUBLIC AttnDriver AttnSimModel)
