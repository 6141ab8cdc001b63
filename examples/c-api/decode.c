// Compiles a decode step once, and runs it at several lengths. The device is the first argument.
#include <attn/Compiler.h>

#include <stdio.h>

enum { D_HEAD = 16, MAX_KEYS = 200 };

static const char source[] =
    "func.func @decode(%q: tensor<1x1x16xf32>, %k: tensor<1x?x16xf32>, %v: tensor<1x?x16xf32>)\n"
    "    -> tensor<1x1x16xf32> {\n"
    "  %out = attn.attention %q, %k, %v\n"
    "      : tensor<1x1x16xf32>, tensor<1x?x16xf32>, tensor<1x?x16xf32> -> tensor<1x1x16xf32>\n"
    "  return %out : tensor<1x1x16xf32>\n"
    "}\n";

static bool decode(const AttnProgram *program, int64_t keys, float *first, AttnError *error) {
  static float q[D_HEAD], k[MAX_KEYS][D_HEAD], v[MAX_KEYS][D_HEAD];
  for (int j = 0; j < keys; j++)
    v[j][0] = (float)j;
  AttnTensor arguments[] = {attnTensorView(q, ATTN_F32, 3, (int64_t[]){1, 1, D_HEAD}),
                            attnTensorView(k, ATTN_F32, 3, (int64_t[]){1, keys, D_HEAD}),
                            attnTensorView(v, ATTN_F32, 3, (int64_t[]){1, keys, D_HEAD})};
  AttnTensor out = {0};
  if (!attnProgramRun(program, &(AttnCall){arguments, 3, &out, 1}, NULL, error))
    return false;
  *first = *(float *)out.data;
  attnTensorFree(&out);
  return true;
}

int main(int argc, char **argv) {
  AttnError error;
  AttnRequest request = {.source = source,
                         .sourceSize = sizeof source - 1,
                         .device = argc > 1 ? argv[1] : "sim:gfx942"};
  AttnProgram *program = attnCompile(&request, &error);
  bool ran = program != NULL, isRight = true;
  for (int keys = 2; ran && keys <= MAX_KEYS; keys *= 10) {
    // All scores are equal, so the output is the mean of the values.
    float out = 0, mean = (float)(keys - 1) / 2;
    ran = decode(program, keys, &out, &error);
    if (ran)
      printf("%3d keys: out %g, expected %g\n", keys, out, mean);
    isRight &= out > mean - 1e-3f && out < mean + 1e-3f;
  }
  attnProgramFree(program);
  if (!ran)
    fprintf(stderr, "%s\n", error.message);
  return !ran || !isRight;
}
