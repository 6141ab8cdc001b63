add_library(AttnSimModel STATIC
  Accesses.c Costs.c Dispatch.c Issue.c Loops.c Machine.c Model.c Paths.c Profile.c Recording.c
  Report.c Sampling.c Slice.c Stats.c Summary.c Unit.c)
target_link_libraries(AttnSimModel PUBLIC AttnSim AttnBase)
