# What results are checked against. Of the compiler it uses only the code that reads ops.
add_library(AttnReference STATIC
  Append.c
  Attention.c AttentionGradients.c Bindings.c BlockClasses.c Combine.c DrawClauses.c DrawForward.c
  DropoutMask.c Flavours.c InputOptions.c Inputs.c Operands.c Outputs.c PlainSoftmax.c Reference.c Row.c
  RowGradients.c Score.c Slopes.c Tally.c Validate.c WeightedMean.c Workers.c)
find_package(Threads REQUIRED)
target_link_libraries(AttnReference PUBLIC AttnTensor AttnCompiler Threads::Threads)
