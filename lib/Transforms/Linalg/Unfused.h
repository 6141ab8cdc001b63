// attn-to-linalg writes the formula out step by step. Its loops are b (batch), h (head), i (row),
// j (key, or split), d (feature) and s (split of a partial result). A layout with no batch or no
// head has no such loop.
#ifndef ATTN_TRANSFORMS_LINALG_UNFUSED_H
#define ATTN_TRANSFORMS_LINALG_UNFUSED_H

#include "Dialect/BuildOps.h"
#include "Dialect/Cache.h"
#include "Ir/Arithmetic.h"
#include "Ir/Generic.h"

/// The coordinates of an element, as indices.
typedef struct Point {
  MlirValue batch, head, position, feature;
} Point;

typedef struct Unfused {
  Dimensions dims;    ///< Of the output.
  const char *rows;   ///< "bhi", "bi" or "hi".
  const char *scored; ///< Those and j.
  Values rowSizes;
  MlirValue keyCount, valueSize;
  MlirValue sequences; ///< With `thd`, the sequence that each token belongs to.
  bool keysAreTokens;  ///< With `thd`, j counts from the start of k, and not of the sequence.
} Unfused;

/// The loop of each dimension.
const char *loopsFor(const Builder *b, Dimensions dims);
Values sizesOfOutput(Builder *b, MlirOperation op, int output, int rank);
/// Replaces a result with `tensor`, or copies that into one of `outs`.
void deliverOutput(Builder *b, MlirValue tensor, MlirValue output);

MlirValue indexOrZero(Generic *generic, char loop);
/// The body's b, h, i and d; 0 for those that it lacks.
Point pointOf(Generic *generic);
Values indicesAt(const Builder *b, Dimensions dims, Point point);

/// Reads a tensor or a memref. Where `condition` is false it gives 0 and reads nothing.
MlirValue readElement(Builder *b, MlirValue array, Values indices);
MlirValue readElementIf(Builder *b, MlirValue condition, MlirValue array, Values indices);

/// Indices into `array` as broadcast to `indices` by NumPy's rules.
Values indicesIn(Builder *b, MlirValue array, Values indices);
/// Into the factors for each token and head of `array`, which is q, k or v.
Values factorIndicesAt(Builder *b, MlirValue factors, TensorLayout layout, MlirValue array,
                       Point point);

MlirValue findSequences(Builder *b, const Problem *problem);

/// A tensor of i1 over `scored`. For a block map, a bias of -inf hides too.
MlirValue computeVisible(Builder *b, const Unfused *unfused, const Problem *problem);

/// Tensors of f32 over `scored`. A key that is not visible scores -inf.
typedef struct UnfusedScores {
  MlirValue dots, scores;
} UnfusedScores;
UnfusedScores computeScores(Builder *b, const Unfused *unfused, const Problem *problem);
/// A tensor over `scored`, with dropout's zeros and its scale.
MlirValue applyDropout(Builder *b, const Unfused *unfused, const Problem *problem,
                       MlirValue weights);
/// Clamps the indices as a score region's reads do. Returns whether the table has elements.
MlirValue clampToTable(Builder *b, MlirValue table, MlirValue *indices);
/// Whether a score is not -inf.
MlirValue countsAtAll(Builder *b, MlirValue score);

// These are of the row, key and feature of the generic's body, which has loops as `scored` does.

MlirValue isWithinLength(Generic *generic, const Unfused *unfused, const Problem *problem);
/// The element of q, k or v, scaled, in f32.
MlirValue readScaled(Generic *generic, const Unfused *unfused, const Problem *problem,
                     MlirValue isWanted, ClauseId clause);
/// `x` times the factor of q, k or v.
MlirValue applyFactorOf(Generic *generic, const Unfused *unfused, const Problem *problem,
                        MlirValue isWanted, ClauseId clause, MlirValue x);

/// The scaled dot product, or what an op of the score region reads; with neither, the bias.
typedef struct ScoreInput {
  bool isDot;
  MlirOperation read;
} ScoreInput;

/// The derivative of a visible key's score.
MlirValue differentiateScore(Generic *generic, const Unfused *unfused, const Problem *problem,
                             MlirValue isWanted, MlirValue dot, ScoreInput input);
/// A value that the score region uses, at a visible key.
MlirValue traceScore(Generic *generic, const Unfused *unfused, const Problem *problem,
                     MlirValue isWanted, MlirValue dot, MlirValue value);

void lowerUnfusedAppend(Builder *b, MlirOperation op);
void lowerUnfusedBackward(Builder *b, MlirOperation op);
void lowerUnfusedBlockMap(Builder *b, MlirOperation op);

#endif
