// Prints the verdict on pairs of small tensors, for compare.test to check.
#include "Tensor/Compare.h"

#include <math.h>
#include <stdio.h>

static Tensor view(float *values) {
  return (Tensor){
      .element = ATTN_F32, .rank = 2, .shape = {2, 2}, .strides = {2, 1}, .data = values};
}

static void show(const char *name, float *got, float *expected, Thresholds thresholds) {
  Tensor left = view(got), right = view(expected);
  Comparison comparison;
  AttnError error;
  if (compareTensors(&left, &right, &thresholds, &comparison, &error))
    printf("%s: %s %s\n", name, comparison.passed ? "pass" : "FAIL",
           comparisonText(&comparison).text);
  else
    printf("%s: %s\n", name, error.message);
}

#define VALUES(...) ((float[4]){__VA_ARGS__})

int main(void) {
  const Thresholds f16 = {.precision = ATTN_F16}, bf16 = {.precision = ATTN_BF16};
  const Thresholds anything = {.isGiven = {true, true, true},
                               .given = {INFINITY, INFINITY, INFINITY}};
  show("zeros", VALUES(0), VALUES(0), f16);
  show("specials", VALUES(-INFINITY, NAN, 1), VALUES(-INFINITY, NAN, 1), f16);
  show("figures", VALUES(2, 2, 4, 2), VALUES(2, 2, 2, 2), f16);
  show("nan", VALUES(1, NAN, 1, NAN), VALUES(1, 1, 1, 1), anything);
  show("hidden nan", VALUES(1, 1, 1, 0), VALUES(1, 1, 1, NAN), anything);
  show("lowest", VALUES(-3.4e38F), VALUES(-INFINITY), anything);
  show("not quite zero", VALUES(0, 1e-30F), VALUES(0), f16);

  float *near = VALUES(1, 1, 1, 1 + 0x1p-8F), *ones = VALUES(1, 1, 1, 1);
  show("f16", near, ones, f16);
  show("bf16", near, ones, bf16);
  for (int metric = 0; metric < METRIC_COUNT; ++metric) {
    Thresholds strict = bf16;
    strict.isGiven[metric] = true;
    show("strict", near, ones, strict);
  }

  Allowance allowance = {.bounds = view(VALUES(0, INFINITY, 0, 0.5F)), .squares = 0.1};
  const Thresholds allowed = {.precision = ATTN_F16, .allowance = &allowance};
  show("allowed", VALUES(1, NAN, 1, 1.25F), ones, allowed);
  show("exact element", VALUES(1, 1, 1 + 0x1p-23F, 1), ones, allowed);
  show("all squares", VALUES(1, 1, 1, 1.5F), ones, allowed);
  return 0;
}
